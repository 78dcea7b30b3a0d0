// SPDX-License-Identifier: GPL-2.0
// tags: slow
// tags: quick(translate running_into_the_bound_costs_no_correctness
// tags:     plain_code_is_translated_and_not_stepped garbage_in_it_harms_only_that_process)
/* The translate engine's code cache: its bound, its fallbacks, and a program that meddles. */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "lib/jit.h"
#include "lib/proc.h"
#include "lib/rng.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/watch.h"
#include "lib/work.h"

#define TRANSLATE(...)	(&(struct trace_options) { .engine = "translate", __VA_ARGS__ })
#define MAX_MAPPINGS	64
/* Their translations need more than a megabyte. */
#define MANY_BLOCKS	30000

FIXTURE(cache) {
	char *bound;
};

FIXTURE_SETUP(cache)
{
	self->bound = param_get("cache_mb");
}

FIXTURE_TEARDOWN(cache)
{
	param_set("cache_mb", self->bound);
}

static long call_jit_area(void *unused)
{
	return jit_call(JIT_AREA, 0);
}

static void start_traced(struct child *child, struct recorder *rec, child_fn fn, void *arg)
{
	child_start(child, fn, arg);
	recorder_open(rec, TRANSLATE(.snapshot = true, .aux_size = KIB(32)), child->pid);
	event_enable(rec->fd);
}

static long call(struct child *child)
{
	child_go(child);
	REQUIRE(child_wait(child));
	return child->result;
}

TEST_F(cache, is_mapped_only_while_the_process_is_traced)
{
	struct mapping mapping;
	struct recorder rec;
	struct child child;

	jit_chain(10);
	start_traced(&child, &rec, call_jit_area, NULL);
	EXPECT_EQ(10, call(&child));
	EXPECT_EQ(1, cache_mappings(child.pid, &mapping, 1));
	EXPECT_NE(0, statistic("cache_bytes"));
	recorder_free(&rec);
	WAIT_UNTIL(call(&child) == 10 && !cache_mappings(child.pid, &mapping, 1));
	WAIT_UNTIL(!statistic("cache_bytes"));
	EXPECT_EQ(0, child_finish(&child));
}

static void fork_and_look(void)
{
	struct mapping mapping;
	pid_t pid = MUST(fork());

	if (!pid)
		_exit(cache_mappings(getpid(), &mapping, 1));
	REQUIRE(wait_for(pid) == 0);
}

static long run_scenario(void *scenario)
{
	((void (*)(void))scenario)();
	return 0;
}

TEST_F(cache, is_not_left_in_an_untraced_child)
{
	struct run run;

	trace_function(&run, TRANSLATE(), run_scenario, fork_and_look);
	EXPECT_EQ(0, run.status);
	run_free(&run);
}

static long call_jit_area_twice(void *unused)
{
	return jit_call(JIT_AREA, 0) + jit_call(JIT_AREA, 0);
}

TEST_F(cache, running_into_the_bound_costs_no_correctness)
{
	__u64 flushes = statistic("full_flushes");
	struct run run;

	MUST(param_set("cache_mb", "1"));
	jit_chain(MANY_BLOCKS);
	trace_function(&run, TRANSLATE(.terms = "lossless"), call_jit_area_twice, NULL);
	EXPECT_EQ(2 * MANY_BLOCKS, run.result);
	EXPECT_EQ(0, run.flow.errors);
	path_keep_range(&run.flow.path, ADDR(JIT_AREA), ADDR(JIT_AREA) + MIB(1));
	EXPECT_EQ(2 * (3 * MANY_BLOCKS + 2), run.flow.path.count);
	EXPECT_GT(statistic("full_flushes"), flushes);
	run_free(&run);
}

TEST_F(cache, a_process_can_count_how_often_it_was_full)
{
	int flushes = watch(0, NULL, "cache-flushes");

	jit_chain(MANY_BLOCKS);
	MUST(param_set("cache_mb", "1"));
	watch(0, "translate", "instructions");
	EXPECT_EQ(0, event_count(flushes));
	EXPECT_EQ(MANY_BLOCKS, jit_call(JIT_AREA, 0));
	EXPECT_LT(0, event_count(flushes));
}

/* The harness has loaded the module with no such parameter. */
TEST_F(cache, its_default_bound_is_an_eighth_of_the_memory)
{
	__u64 mb = keyed_number("/proc/meminfo", "MemTotal:") / 1024 / 8;

	EXPECT_EQ(mb < 64 ? 64 : mb > 1024 ? 1024 : mb, atoi(self->bound));
}

/* New code each time, as from a JIT that never settles. */
static long run_fresh_code(void *unused)
{
	jit_chain(MANY_BLOCKS / 4);
	return jit_call(JIT_AREA, 0);
}

TEST_F(cache, stays_within_its_bound_however_long_the_run)
{
	struct recorder rec;
	struct child child;
	char status[32];
	__u64 resident = 0;

	WAIT_UNTIL(!statistic("cache_bytes"));
	MUST(param_set("cache_mb", "1"));
	start_traced(&child, &rec, run_fresh_code, NULL);
	snprintf(status, sizeof(status), "/proc/%d/status", child.pid);
	for (int round = 0; round < 12; round++) {
		ASSERT_EQ(MANY_BLOCKS / 4, call(&child));
		ASSERT_LE(statistic("cache_bytes"), MIB(1));
		resident = resident ?: keyed_number(status, "VmRSS:");
	}
	EXPECT_LE(keyed_number(status, "VmRSS:"), resident + 1024);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

ASM_FUNCTION(count_down32, ".code32; mov $1000, %ecx; 1: loop 1b; lret; .code64");

static void run_plain_code(void)
{
	work_loop((void *)100000);
}

static void run_32_bit_code(void)
{
	jit_call32(count_down32, count_down32_end);
}

static __u64 growth_of(const char *name, void (*scenario)(void))
{
	__u64 before = statistic(name);
	struct run run;

	trace_function(&run, TRANSLATE(), run_scenario, scenario);
	REQUIRE(!run.status && !run.flow.errors);
	run_free(&run);
	return statistic(name) - before;
}

TEST_F(cache, plain_code_is_translated_and_not_stepped)
{
	EXPECT_GT(growth_of("blocks", run_plain_code), 0);
	/* Of 200,000 instructions. The first is stepped while there is no cache yet. */
	EXPECT_LT(growth_of("fallbacks", run_plain_code), 10);
	EXPECT_LT(growth_of("steps", run_plain_code), 10);
}

TEST_F(cache, what_cannot_be_translated_is_stepped_and_counted)
{
	/* Twice a far call, and a loop of 1000 in 32-bit code. */
	may_step("instruction", 2);
	may_step("compat", 2 * 1002);
	EXPECT_GE(growth_of("fallbacks", run_32_bit_code), 1000);
	EXPECT_GE(growth_of("steps", run_32_bit_code), 1000);
}

TEST_F(cache, no_address_space_for_it_means_stepping)
{
	struct recorder rec;
	struct child child;
	struct flow flow;

	/* The chain's 302 instructions, and the child's way to it and back. */
	may_step("memory", 400);
	jit_chain(100);
	child_start(&child, call_jit_area, NULL);
	MUST(prlimit(child.pid, RLIMIT_AS, &(struct rlimit) { PAGE_BYTES, PAGE_BYTES }, NULL));
	recorder_open(&rec, TRANSLATE(), child.pid);
	event_enable(rec.fd);
	EXPECT_EQ(100, call(&child));
	recorder_stop(&rec);
	decode_flow(&flow, &rec.trace, child.pid);
	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(1, path_visits(&flow.path, ADDR(JIT_AREA) + 2 + 100 * JIT_CHAIN_BLOCK_BYTES));
	EXPECT_EQ(0, child_finish(&child));
	flow_free(&flow);
	recorder_free(&rec);
}

static size_t own_cache(struct mapping parts[MAX_MAPPINGS])
{
	size_t count = cache_mappings(getpid(), parts, MAX_MAPPINGS);

	REQUIRE(count < MAX_MAPPINGS && !!count == scenario_is_traced());
	return count;
}

/* Applies @meddle to each part of the cache, with code to run before and after. */
static void meddle_with_cache(void (*meddle)(const struct mapping *))
{
	struct mapping parts[MAX_MAPPINGS];

	jit_chain(100);
	for (int round = 0; round < 3; round++) {
		/* The driver may replace all parts when one is touched, so look each time. */
		for (size_t i = 0; i < own_cache(parts); i++) {
			REQUIRE(jit_call(JIT_AREA, 0) == 100);
			meddle(&parts[i]);
		}
		OBSERVE(jit_call(JIT_AREA, 0));
	}
}

#define MEDDLING(name)								\
	static void name(const struct mapping *part);				\
	static void name##_scenario(void)					\
	{									\
		meddle_with_cache(name);					\
	}									\
	TEST_F(cache, name)							\
	{									\
		EXPECT_TRUE(behaves_as_untraced("translate", name##_scenario));	\
	}									\
	static void name(const struct mapping *part)

MEDDLING(may_be_unmapped)
{
	MUST(munmap(part->start, part->size));
}

MEDDLING(may_be_unmapped_in_part)
{
	MUST(munmap(part->start + part->size - PAGE_BYTES, PAGE_BYTES));
	MUST(munmap(part->start, PAGE_BYTES));
}

/* What takes its place belongs to the program: nothing may write to it, or unmap it. */
MEDDLING(may_be_mapped_over)
{
	unsigned char resident[MIB(1) / PAGE_BYTES];
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
	size_t size = part->size < MIB(1) ? part->size : MIB(1);

	REQUIRE(mmap(part->start, part->size, PROT_RWX, flags, -1, 0) == part->start);
	REQUIRE(jit_call(JIT_AREA, 0) == 100);
	MUST(mincore(part->start, size, resident));
	for (size_t page = 0; page < size / PAGE_BYTES; page++)
		REQUIRE(!(resident[page] & 1));
}

MEDDLING(may_be_protected)
{
	MUST(mprotect(part->start, part->size, PROT_NONE));
}

MEDDLING(may_be_discarded)
{
	MUST(madvise(part->start, part->size, MADV_DONTNEED));
}

MEDDLING(may_be_moved)
{
	void *to = mmap(NULL, part->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(to != MAP_FAILED);
	REQUIRE(mremap(part->start, part->size, part->size, MREMAP_MAYMOVE | MREMAP_FIXED,
		       to) == to);
}

static void *scribble(void *seed)
{
	struct mapping contexts, parts[MAX_MAPPINGS];
	uint64_t rng = ADDR(seed);

	WAIT_UNTIL(cache_mappings(getpid(), &contexts, 1));
	REQUIRE(contexts.writable);
	for (int burst = 0; burst < 50; burst++) {
		size_t count = mapped_runs(&contexts, parts, MAX_MAPPINGS);

		for (size_t i = 0; i < count; i++) {
			__u64 *words = (__u64 *)parts[i].start;

			REQUIRE(parts[i].size >= KIB(64));
			/* Small numbers look like offsets. */
			for (int n = 0; n < 1 << burst / 5; n++)
				words[rng_below(&rng, KIB(64) / 8 >> rng_below(&rng, 10))] =
					rng_next(&rng) >> rng_below(&rng, 64);
		}
		usleep(500);
	}
	_exit(0);
}

static long run_while_a_thread_scribbles(void *seed)
{
	pthread_t thread;

	/* Whatever the garbage makes the process do, it does without privileges. */
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit) {}));
	MUST(setresuid(NOBODY, NOBODY, NOBODY));
	MUST(prctl(PR_SET_DUMPABLE, 1));
	REQUIRE(!pthread_create(&thread, NULL, scribble, seed));
	while (jit_call(JIT_AREA, 0) == 100)
		getppid();
	return 0;
}

/* The process may crash, but its trace stays well formed and the next one is traced as ever. */
TEST_F(cache, garbage_in_it_harms_only_that_process)
{
	uint64_t first = rng_seed();

	/* Garbage can send a process anywhere. */
	may_step("any", UNBOUNDED);
	TH_LOG("SEED=%lu", first);
	jit_chain(100);
	for (uint64_t seed = first; seed < first + (getenv("LONG") ? 500 : 10); seed++) {
		struct packets packets;
		struct recorder rec;
		struct child child;

		start_traced(&child, &rec, run_while_a_thread_scribbles, (void *)seed);
		child_go(&child);
		child_finish(&child);
		recorder_drain(&rec);
		decode_packets(&packets, &rec.trace);
		EXPECT_NE(0, packets_of_type(&packets, ppt_psb));
		packets_free(&packets);
		recorder_free(&rec);
	}
	EXPECT_TRUE(traces_as_stepped(TRANSLATE(), call_jit_area, NULL));
}

TEST_HARNESS_MAIN
