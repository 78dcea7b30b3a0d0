// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel
/* After a system call, a thread goes straight back into its cache, unless the call forbids it. */
#include <linux/hw_breakpoint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "lib/counter.h"
#include "lib/proc.h"
#include "lib/scenario.h"
#include "lib/selftest.h"
#include "lib/unprivileged.h"
#include "lib/watch.h"
#include "lib/work.h"
#include "lib/workloads.h"

#define CALLS		200
#define TSC_MASK	((1ULL << 56) - 1)

/* Calls getppid() from two places, with a branch that alternates: 14 instructions in two turns. */
ASM_FUNCTION(many_calls,
	     "1: mov $110, %eax; test $1, %dil; jz 2f\n"
	     "syscall; nop; jmp 3f\n"
	     "2: syscall\n"
	     "3: dec %edi; jnz 1b; xor %eax, %eax; ret");

#define MANY_CALLS_COST	(REGION_COST + CALLS / 2 * 14 + 2)

/* Interrupts, and the bound on calls in a row, make some of them take the long way. */
#define MOST_WENT_STRAIGHT_BACK(before) (statistic("shortcuts") - (before) > CALLS / 2)

FIXTURE(trace) { };

FIXTURE_VARIANT(trace) {
	const char *terms;
	bool filtered;
};

FIXTURE_VARIANT_ADD(trace, plain) { NULL };
FIXTURE_VARIANT_ADD(trace, timed) { "tsc,mtc,mtc_period=3" };
FIXTURE_VARIANT_ADD(trace, compact) { "compact" };
FIXTURE_VARIANT_ADD(trace, cyc) { "tsc,cyc" };
FIXTURE_VARIANT_ADD(trace, filtered) { "tsc", true };

FIXTURE_SETUP(trace) { }
FIXTURE_TEARDOWN(trace) { }

TEST_F(trace, is_exact)
{
	struct trace_options options = { "translate", variant->terms };
	__u64 shortcuts = statistic("shortcuts");

	if (variant->filtered)
		options.filter = filter_for("filter", many_calls, many_calls_end);
	EXPECT_TRUE(traces_as_stepped(&options, (child_fn)many_calls, TIMES(CALLS)));
	EXPECT_TRUE(MOST_WENT_STRAIGHT_BACK(shortcuts));
}

TEST(one_count_is_exact)
{
	int counter = counter_open("translate", INSTRUCTIONS, -1);
	__u64 shortcuts = statistic("shortcuts");

	region_count(counter, 0, (child_fn)many_calls, CALLS);
	EXPECT_EQ(MANY_CALLS_COST, event_count(counter));
	EXPECT_TRUE(MOST_WENT_STRAIGHT_BACK(shortcuts));
}

/* The kernel leaves a bit of DR7 set. */
TEST(a_breakpoint_that_has_gone_prevents_no_shortcut)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .size = sizeof(attr), .exclude_kernel = 1,
		.bp_type = HW_BREAKPOINT_X, .bp_addr = ADDR(turn), .bp_len = sizeof(long),
	};
	__u64 shortcuts = statistic("shortcuts");

	pin_to_cpu(0, 0);
	close(MUST(event_open(&attr, 0, -1, -1)));
	region_count(counter_open("translate", INSTRUCTIONS, -1), 0, (child_fn)many_calls, CALLS);
	EXPECT_TRUE(MOST_WENT_STRAIGHT_BACK(shortcuts));
}

TEST(all_counts_are_exact)
{
	__u64 shortcuts = statistic("shortcuts");
	struct counters counters;
	struct counts counts;

	counters_open(&counters, "translate", 0, false);
	region_count(counters.fds[0], 0, (child_fn)many_calls, CALLS);
	counts = counters_take(&counters);
	EXPECT_EQ(MANY_CALLS_COST, counts.of[INSTRUCTIONS]);
	EXPECT_EQ(2 * CALLS, counts.of[CONDITIONAL_BRANCHES]);
	EXPECT_TRUE(MOST_WENT_STRAIGHT_BACK(shortcuts));
}

static long timed_calls(void *readings)
{
	for (int i = 0; i < CALLS; i++) {
		((__u64 *)readings)[i] = __rdtsc() & TSC_MASK;
		one_syscall(NULL);
	}
	((__u64 *)readings)[CALLS] = __rdtsc() & TSC_MASK;
	return 0;
}

TEST(each_call_returns_between_the_readings_around_it)
{
	__u64 *readings = shared_memory((CALLS + 1) * sizeof(*readings));
	__u64 shortcuts = statistic("shortcuts");
	const struct flow_event *enable;
	struct run run;
	int calls = 0;

	trace_function(&run, &(struct trace_options) { "translate", "tsc" }, timed_calls, readings);
	EXPECT_EQ(0, run.flow.errors);
	for (size_t i = 0, last = -1; (enable = flow_event(&run.flow, ptev_enabled, i)); i++) {
		/* An interrupt there enables the trace a second time. */
		if (enable->event.variant.enabled.ip != ADDR(after_syscall) || enable->position == last)
			continue;
		last = enable->position;
		ASSERT_GT(CALLS, calls);
		EXPECT_LE(readings[calls], enable->event.tsc);
		EXPECT_GE(readings[++calls], enable->event.tsc);
	}
	EXPECT_EQ(CALLS, calls);
	EXPECT_TRUE(MOST_WENT_STRAIGHT_BACK(shortcuts));
}

/* syscall() has one SYSCALL for all, so the code after it is in the cache for the last call. */
static __attribute__((__noinline__)) void call_then_loop(long number, long first, long second, long turns)
{
	MUST(syscall(number, first, second, -1));
	work_loop(TIMES(turns));
}

static void warm_up(void)
{
	for (int i = 0; i < 3; i++)
		call_then_loop(SYS_getppid, 0, 0, 10);
}

TEST(counting_ends_with_the_call_that_changes_credentials)
{
	int counter;

	drop_privileges(1ULL << CAP_SETUID | 1ULL << CAP_SYS_ADMIN);
	counter = watch(0, "translate", "instructions");
	warm_up();
	call_then_loop(SYS_setresuid, -1, NOBODY - 1, 100000);
	EXPECT_LT(0, event_count(counter));
	EXPECT_GT(10000, event_count(counter));
}

/* Generated code reads the TSC before a system call, which would now raise SIGSEGV. */
TEST(a_call_that_disables_the_tsc_ends_the_stay_in_the_cache)
{
	__u64 stepped = statistic("fallback_reasons/notsc");
	struct recorder rec;

	may_step("notsc", 200);
	recorder_open(&rec, &(struct trace_options) { "translate", "tsc" }, 0);
	event_enable(rec.fd);
	warm_up();
	call_then_loop(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 10);
	call_then_loop(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE, 10);
	recorder_free(&rec);
	EXPECT_LE(20, statistic("fallback_reasons/notsc") - stepped);
}

TEST_HARNESS_MAIN
