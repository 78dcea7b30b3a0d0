// SPDX-License-Identifier: GPL-2.0
/* A cache stays exact when it moves, and when it is handed to a process with another layout. */
#include <sys/mman.h>

#include "more_ops.h"
#include "stepped_run.h"
#include "unit.h"

/* Below 2 GiB, near the libraries, anywhere, or across a multiple of 4 GiB. */
static u64 any_address(void)
{
	u64 high = HOST_FAR + (random_below(1 << 12) << 32);
	const u64 choices[] = {
		LOW_ADDRESS + random_below(1 << 16) * HOST_PAGE, 0,
		high + random_below(1 << 20) * HOST_PAGE, high - (1 + random_below(2)) * HOST_PAGE,
	};

	return random_of(choices);
}

/* As for a new process, which has recorded no run yet. */
static void move_cache(void)
{
	host_thread_stop(&thread);
	host_relocate(&host, any_address(), host.cache.size - random_below(4) * SPT_CACHE_ALIGN);
	host_thread_start(&thread, &host);
	reference_free(&reference);
	reference_record(&reference, &program);
}

static void a_relocated_cache_keeps_its_code(void)
{
	static const unsigned int features[] = {
		TRACE | COLD, ONE_COUNT | SAMPLED | COLD, TRACE | HOT, COUNTS | CHECKED,
	};
	struct randprog random;

	more_ops = GS_OPS;
	for (size_t i = 0; i < ARRAY_SIZE(features) && !unit_failed(); i++) {
		u64 nr_blocks;

		create_program(&random, random_u64(), any_address());
		start_host(features[i], NULL);
		run_once();
		nr_blocks = host.cache.nr_translated;
		move_cache();
		run_once();
		/* Hot code is made anew, and an interrupt in checked code makes a block. */
		expect(!(features[i] & COLD) || host.cache.nr_translated < nr_blocks * 3 / 2,
		       "%llu blocks became %llu", nr_blocks, host.cache.nr_translated);
		stop_host();
		randprog_destroy(&random);
	}
}

/* Returns the percentage of the first process's blocks that the second had to make again. */
static u64 run_in_two_processes(unsigned int features, bool moves)
{
	u64 seed = random_u64(), nr_blocks, old;
	struct randprog random;

	create_program(&random, seed, any_address());
	start_host(features, NULL);
	run_once();
	nr_blocks = host.cache.nr_translated;

	/* Some processes in between may not map the file at all. */
	do
		spt_cache_detach(&host.cache);
	while (one_in(3));
	old = (u64)random.code;
	expect(!spt_cache_knows(&host.cache, program.entry, &thread.position), "a block is left");
	randprog_destroy(&random);
	create_program(&random, seed, moves ? any_address() : old);
	move_cache();
	spt_cache_attach(&host.cache, 1, (u64)random.code - old);
	run_once();

	nr_blocks = (host.cache.nr_translated - nr_blocks) * 100 / nr_blocks;
	stop_host();
	randprog_destroy(&random);
	return nr_blocks;
}

static void a_segment_is_exact_at_any_new_address(void)
{
	static const unsigned int features[] = {
		TRACE | HOT, TRACE | COLD, ONE_COUNT, TRACE | COMPACT | COUNTS | ANY_BRANCH,
		CALL_STACK | ONE_COUNT | SAMPLED,
	};

	more_ops = USUAL_OPS;
	for (unsigned long i = 0; i < unit_rounds(ARRAY_SIZE(features)) && !unit_failed(); i++)
		run_in_two_processes(features[i % ARRAY_SIZE(features)], true);
}

static void a_segment_that_stays_in_place_keeps_its_code(void)
{
	u64 share;

	more_ops = USUAL_OPS;
	share = run_in_two_processes(TRACE | COLD, false);
	expect(share < 50, "%llu%% of the blocks were made again", share);
}

/* The same bytes then lead to another place, directly or through a pointer. */
static void segments_can_move_apart(void)
{
	static const u8 caller[] = {
		0xe8, 0xfb, 0x2f, 0, 0,			/* call 0x3000 */
		0x89, 0xc3,				/* mov %eax, %ebx */
		0xff, 0x15, 0xf3, 0x0f, 0, 0,		/* call *0x1000 */
		0x03, 0x1d, 0xee, 0x2f, 0, 0, 0xc3,	/* add 0x3001, %ebx; ret */
	};
	static const unsigned int features[] = { TRACE | HOT, TRACE | COLD, ONE_COUNT | HOT };
	const size_t size = 6 * HOST_PAGE;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		u8 *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		memcpy(code, caller, sizeof(caller));
		program = (struct program){ code, size, (u64)code };
		for (int shift = 0; shift < 2; shift++) {
			u8 *second = code + (2 + shift) * HOST_PAGE;

			memcpy(second, "\xb8\x01\0\0\0\xc3", 6);	/* mov $1, %eax; ret */
			memcpy(second + HOST_PAGE, "\xb8\x02\0\0\0\xc3", 6);
			memcpy(code + HOST_PAGE, &second, sizeof(second));
			second_segment = (u64)second;
			if (shift) {
				spt_cache_detach(&host.cache);
				move_cache();
				spt_cache_attach(&host.cache, 1, 0);
				spt_cache_attach(&host.cache, 2, HOST_PAGE);
			} else {
				start_host(features[i], NULL);
			}
			run_once();
			run_once();
		}
		second_segment = 0;
		stop_host();
		munmap(code, size);
	}
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_relocated_cache_keeps_its_code),
		UNIT_TEST(a_segment_is_exact_at_any_new_address),
		UNIT_TEST(a_segment_that_stays_in_place_keeps_its_code),
		UNIT_TEST(segments_can_move_apart),
	};

	tracee_share_cpu();
	return unit_run(tests, ARRAY_SIZE(tests));
}
