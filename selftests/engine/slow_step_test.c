// SPDX-License-Identifier: GPL-2.0
// tags: default debug(code_that_another_thread_maps_meanwhile_is_counted)
/* What can happen in the time that a step takes. */
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <x86intrin.h>

#include "lib/region.h"
#include "lib/sampler.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"

ENGINE_FIXTURE(slow_step);

#define ROUNDS		120
#define DELAYS		20

/* Each starts a page of its own, and returns the flags that its first instruction saved, if any. */
ASM_FUNCTION(cold_pages,
	     ".balign 4096; starts_with_branch: jmp 1f; ud2; 1: xor %eax, %eax; ret\n"
	     ".balign 4096; starts_with_pushf: pushf; pop %rax; ret\n"
	     ".balign 4096; starts_with_syscall: syscall; mov %r11, %rax; ret\n"
	     ".balign 4096");
ASM_LABEL(starts_with_branch);
ASM_LABEL(starts_with_pushf);
ASM_LABEL(starts_with_syscall);

struct race {
	const char *page;	/* set just before the call, for the mapper */
	const char *target;
	__u64 flags;
	__u64 delay;		/* in TSC ticks, before the mapper touches @page */
	bool over;
};

ASM_FUNCTION(announce_and_call,
	     "mov $39, %eax; mov 8(%rdi), %rsi; mov %rsi, (%rdi)\n"
	     "call *%rsi; mov %rax, 16(%rdi); ret");
_Static_assert(SYS_getpid == 39, "for starts_with_syscall");

static void *map_pages(void *arg)
{
	struct race *race = arg;

	pin_to_cpu(0, 1);
	while (!__atomic_load_n(&race->over, __ATOMIC_ACQUIRE)) {
		const char *page = __atomic_load_n(&race->page, __ATOMIC_ACQUIRE);

		if (!page) {
			_mm_pause();
			continue;
		}
		for (__u64 start = __rdtsc(); __rdtsc() - start < race->delay;)
			;
		__atomic_load_n(page, __ATOMIC_RELAXED);
		__atomic_store_n(&race->page, NULL, __ATOMIC_RELEASE);
	}
	return NULL;
}

/* The mapper's delay sweeps the whole call, so some rounds fall between our read and the CPU's. */
TEST_F(slow_step, code_that_another_thread_maps_meanwhile_is_counted)
{
	const char *const pages[] = { starts_with_branch, starts_with_pushf, starts_with_syscall };
	__u64 shortest = ~0ULL;
	struct race race = {};
	pthread_t mapper;
	int counter, gaps;

	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "[one-cpu] needs two CPUs");
	may_step_racy("cold", 10 * ROUNDS);
	may_step_racy("unreadable", 10 * ROUNDS);
	pin_to_cpu(0, 0);
	REQUIRE(!pthread_create(&mapper, NULL, map_pages, &race));
	counter = counter_open(variant->engine, INSTRUCTIONS, -1);
	gaps = watch(0, NULL, "gaps");
	for (int i = 0; i < ROUNDS; i++) {
		__u64 start, took;

		race.target = pages[i % ARRAY_SIZE(pages)];
		race.delay = i ? shortest / DELAYS * (i % DELAYS) : 0;
		MUST(madvise((void *)race.target, PAGE_BYTES, MADV_DONTNEED));
		start = __rdtsc();
		region_count(counter, 0, (child_fn)announce_and_call, ADDR(&race));
		took = __rdtsc() - start;
		shortest = took < shortest ? took : shortest;
		EXPECT_EQ(0, race.flags & TRAP_FLAG);
		while (__atomic_load_n(&race.page, __ATOMIC_ACQUIRE))
			_mm_pause();
	}
	__atomic_store_n(&race.over, true, __ATOMIC_RELEASE);
	REQUIRE(!pthread_join(mapper, NULL));
	EXPECT_EQ(0, event_count(gaps));
	EXPECT_EQ(ROUNDS * (REGION_COST + 6 + 3), event_count(counter));
}

static long read_clock(void *time)
{
	*(__u64 *)time = now_ns();
	return 0;
}

/* Takes the CPU for a tick whenever the sampler wakes it. */
static void *delay_steps(void *sampler)
{
	struct pollfd poller = { .fd = ((struct sampler *)sampler)->fd, .events = POLLIN };

	for (;;) {
		struct timespec start, now;

		MUST(poll(&poller, 1, -1));
		MUST(clock_gettime(CLOCK_MONOTONIC_COARSE, &start));
		do {
			MUST(clock_gettime(CLOCK_MONOTONIC_COARSE, &now));
		} while (now.tv_nsec == start.tv_nsec);
	}
	return NULL;
}

/* The vDSO's loop starts again at each tick, and has more than eight instructions. */
TEST_F(slow_step, a_clock_read_ends_although_each_try_meets_a_tick)
{
	struct perf_event_attr attr = sampler_attr(variant->engine, INSTRUCTIONS, 1);
	int gaps = watch(0, NULL, "gaps");
	__u64 before = now_ns(), seen;
	struct sampler sampler;
	pthread_t delayer;

	may_step_racy("sample", 4000);
	attr.wakeup_events = 8;
	sampler_open(&sampler, &attr, 0, -1, 4000);
	pin_to_cpu(0, 0);
	REQUIRE(!pthread_create(&delayer, NULL, delay_steps, &sampler));
	REQUIRE(!pthread_setschedparam(delayer, SCHED_FIFO, &(struct sched_param) { 1 }));
	region_count(sampler.fd, 0, read_clock, ADDR(&seen));
	EXPECT_LE(before, seen);
	EXPECT_LE(seen, now_ns());
	EXPECT_LE(1, event_count(gaps));
}

TEST_HARNESS_MAIN
