// SPDX-License-Identifier: GPL-2.0
// tags: default debug per-kernel
/* The threads of a process run one copy of its code, and the program sees no trace of timing. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "lib/counter.h"
#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/watch.h"
#include "lib/work.h"

#define THREADS		16
#define BLOCKS		3000
#define ROUNDS		4
#define FILE_NAME	"/var/tmp/threads-test-code"
#define CODE_SIZE	((BLOCKS * JIT_CHAIN_BLOCK_BYTES / PAGE_BYTES + 1) * PAGE_BYTES)

FIXTURE(threads) { };

/* A chain of blocks in a private mapping of a file, as a library's code is. */
FIXTURE_SETUP(threads)
{
	int file = MUST(open(FILE_NAME, O_WRONLY | O_CREAT | O_TRUNC, 0755));

	jit_chain(BLOCKS);
	REQUIRE(write(file, JIT_AREA, CODE_SIZE) == CODE_SIZE);
	close(file);
	file = MUST(open(FILE_NAME, O_RDONLY));
	REQUIRE(mmap(JIT_AREA, CODE_SIZE, PROT_RX, MAP_PRIVATE | MAP_FIXED, file, 0) == JIT_AREA);
	close(file);
	WAIT_UNTIL(!statistic("cache_bytes"));
}

FIXTURE_TEARDOWN(threads)
{
	unlink(FILE_NAME);
}

static long run_chain(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

static pthread_barrier_t start;

/* Two kinds of count, so that the code keeps a log. Returns how often both were exact. */
static void *count_chain(void *unused)
{
	int instructions = counter_open("translate", INSTRUCTIONS, -1);
	int conditionals = counter_open("translate", CONDITIONAL_BRANCHES, instructions);
	long exact = 0;

	pthread_barrier_wait(&start);
	for (int round = 0; round < ROUNDS; round++) {
		MUST(ioctl(instructions, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP));
		region_count(instructions, PERF_IOC_FLAG_GROUP, (child_fn)JIT_AREA, 0);
		exact += event_count(instructions) == REGION_COST + 3 * BLOCKS + 2 &&
			 event_count(conditionals) == BLOCKS;
	}
	/* The cache goes with the event that has made it. */
	pthread_barrier_wait(&start);
	return (void *)exact;
}

struct cost {
	__u64 blocks, bytes;
};

static long measure_threads(void *cost)
{
	struct cost *result = cost;
	int nr = result->blocks;
	pthread_t threads[nr];
	long exact = 0;
	void *each;

	result->blocks = statistic("blocks");
	REQUIRE(!pthread_barrier_init(&start, NULL, nr));
	for (int i = 0; i < nr; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, count_chain, NULL));
	for (int i = 0; i < nr; i++) {
		REQUIRE(!pthread_join(threads[i], &each));
		exact += (long)each;
	}
	result->blocks = statistic("blocks") - result->blocks;
	result->bytes = statistic("cache_bytes") - statistic("log_bytes");
	return exact;
}

static struct cost cost_of(int nr_threads)
{
	struct cost *cost = shared_memory(sizeof(*cost));
	struct child child;

	WAIT_UNTIL(!statistic("cache_bytes"));
	cost->blocks = nr_threads;
	child_start(&child, measure_threads, cost);
	child_run(&child, 1);
	REQUIRE(child.result == nr_threads * ROUNDS);
	REQUIRE(!child_finish(&child));
	return *cost;
}

TEST_F(threads, that_miss_the_same_code_at_once_translate_it_once_and_count_exactly)
{
	struct cost one, many;

	/* Each can start before the process has a cache. None is stepped for another's sake. */
	may_step("cold", 2 * (THREADS + 1));
	one = cost_of(1);
	many = cost_of(THREADS);
	EXPECT_GT(one.blocks * 5 / 4, many.blocks);
	EXPECT_GT(one.bytes * 3 / 2, many.bytes);
}

TEST_F(threads, one_thread_has_one_log_on_any_number_of_cpus)
{
	__u64 log_bytes;

	watch(0, "translate", "instructions");
	log_bytes = statistic("log_bytes");
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
		pin_to_cpu(0, cpu);
		run_chain(NULL);
	}
	EXPECT_LT(0, log_bytes);
	EXPECT_EQ(log_bytes, statistic("log_bytes"));
}

static void *run_chain_in_thread(void *unused)
{
	return (void *)run_chain(NULL);
}

static void run_two_threads(void)
{
	pthread_t threads[2];

	for (int i = 0; i < 2; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, run_chain_in_thread, NULL));
	for (int i = 0; i < 2; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
}

TEST_F(threads, the_maps_file_has_two_lines_of_ours_that_never_change)
{
	struct perf_event_attr attr = counter_attr("translate", INSTRUCTIONS);
	static char before[KIB(16)], after[KIB(16)];
	struct mapping parts[3];

	/* The C library keeps their stacks for the next two. */
	run_two_threads();
	cache_mappings(getpid(), parts, 3);
	attr.inherit = 1;
	event_enable(MUST(event_open(&attr, 0, -1, -1)));
	MUST(read_text("/proc/self/maps", before, sizeof(before)));
	run_two_threads();
	MUST(read_text("/proc/self/maps", after, sizeof(after)));
	EXPECT_STREQ(before, after);
	EXPECT_EQ(2, cache_mappings(getpid(), parts, 3));
}

/* @event calls the MMU notifier for the chain's pages, and changes none of their bytes. */
#define KEEPS_THE_CODE(name, event)						\
	TEST_F(threads, code_is_not_translated_again_after_##name)		\
	{									\
		__u64 cold = statistic("blocks"), again;			\
										\
		watch(0, "translate", "instructions");				\
		run_chain(NULL);						\
		cold = statistic("blocks") - cold;				\
		event;								\
		again = statistic("blocks");					\
		EXPECT_EQ(BLOCKS, run_chain(NULL));				\
		EXPECT_GT(cold / 10, statistic("blocks") - again);		\
	}									\
	struct takes_a_semicolon

static void fork_a_child(void)
{
	pid_t pid = MUST(fork());

	if (!pid)
		_exit(0);
	wait_for(pid);
}

static void unmap_the_cache(void)
{
	struct mapping part;

	REQUIRE(cache_mappings(getpid(), &part, 1));
	MUST(munmap(part.start, part.size));
}

KEEPS_THE_CODE(clearing_soft_dirty_bits, MUST(write_text("/proc/self/clear_refs", "4")));
KEEPS_THE_CODE(its_pages_are_unmapped, MUST(madvise(JIT_AREA, CODE_SIZE, MADV_DONTNEED)));
KEEPS_THE_CODE(a_fork, fork_a_child());
KEEPS_THE_CODE(the_cache_is_unmapped, unmap_the_cache());

TEST_HARNESS_MAIN
