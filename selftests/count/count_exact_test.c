// SPDX-License-Identifier: GPL-2.0
/* Counts are exact: they agree with the source, a single-stepper and the PT trace. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/selftest.h"
#include "lib/census.h"
#include "lib/work.h"

static int compare_bytes(const void *a, const void *b)
{
	return *(const char *)a - *(const char *)b;
}

static long work_libc(void *number)
{
	char text[32];

	qsort(text, snprintf(text, sizeof(text), "%ld %p", (long)number, number), 1, compare_bytes);
	return text[0];
}

static const struct workload {
	const char *name;
	child_fn work;
	long arg;
} workloads[] = {
	{ "branches", work_branches, 4 },
	{ "far branches", work_far_branches, 2 },
	{ "memory", work_memory, 2 },
	{ "strings", work_strings, 4 },
	{ "kernel entries", work_kernel_entries, 3 },
	{ "libc", work_libc, 42 },
};

#define for_each_workload(w) \
	for (const struct workload *w = workloads; w < workloads + ARRAY_SIZE(workloads); w++)

FIXTURE(exact) {
	struct counters counters;
};

ENGINE_VARIANTS(exact);

FIXTURE_SETUP(exact)
{
	/* Lazy binding would make the first call longer than the rest. */
	work_libc(NULL);
	counters_open(&self->counters, variant->engine, 0, false);
}

FIXTURE_TEARDOWN(exact)
{
	counters_close(&self->counters);
}

static struct counts counted(struct counters *counters, child_fn work, long arg)
{
	region_count(counters->fds[0], 0, work, arg);
	return counters_take(counters);
}

static struct counts stepped(child_fn work, long arg)
{
	struct counts counts;
	struct path path;

	region_step(&path, work, arg);
	counts = census(&path);
	path_free(&path);
	return counts;
}

TEST(sysfs_lists_the_events)
{
	for (int event = 0; event < NR_COUNTED; event++)
		EXPECT_EQ(event, pmu_config(COUNT_PMU, counted_names[event]));
}

TEST_F(exact, a_million_instructions_read_a_million_and_the_second_ioctl)
{
	int fd = counter_open(variant->engine, INSTRUCTIONS, -1);

	asm volatile("	syscall\n"
		     "	mov $499999, %%ecx\n"
		     "	nop\n"
		     "1:	dec %%ecx\n"
		     "	jnz 1b\n"
		     "	mov %[ioctl], %%eax\n"
		     "	mov %[disable], %%esi\n"
		     "	syscall\n"
		     : "+a" ((long){ SYS_ioctl }), "+S" ((long){ PERF_EVENT_IOC_ENABLE })
		     : "D" (fd), "d" (0), [ioctl] "i" (SYS_ioctl),
		       [disable] "i" (PERF_EVENT_IOC_DISABLE)
		     : "rcx", "r11", "memory");
	EXPECT_EQ(1000000 + 3, event_count(fd));
}

TEST_F(exact, counts_equal_the_single_steppers_run_after_run)
{
	/* Each run of the far branches has four. */
	may_step("instruction", 3 * 4);
	for_each_workload(w) {
		struct counts expected = stepped(w->work, w->arg);

		for (int run = 0; run < 3; run++)
			EXPECT_TRUE(counts_equal(w->name, expected,
						 counted(&self->counters, w->work, w->arg)));
	}
}

/* The compiled code of a lone counter differs from a group's. */
TEST_F(exact, each_event_counts_the_same_alone)
{
	/* Each new counter starts cold, and each run of the far branches has four. */
	may_step("cold", ARRAY_SIZE(workloads) * (NR_COUNTED + 1));
	may_step("instruction", (NR_COUNTED + 1) * 4);
	for_each_workload(w) {
		struct counts alone;

		for (int event = 0; event < NR_COUNTED; event++) {
			int fd = counter_open(variant->engine, event, -1);

			region_count(fd, 0, w->work, w->arg);
			alone.of[event] = event_count(fd);
			close(fd);
		}
		EXPECT_TRUE(counts_equal(w->name, counted(&self->counters, w->work, w->arg), alone));
	}
}

TEST_F(exact, counts_equal_the_trace_of_the_same_run)
{
	/* Each new trace starts cold, and the far branches are four. */
	may_step("cold", ARRAY_SIZE(workloads));
	may_step("instruction", 4);
	for_each_workload(w) {
		struct region all_events = {
			.begin = { SYS_prctl, { PR_TASK_PERF_EVENTS_ENABLE } },
			.end = { SYS_prctl, { PR_TASK_PERF_EVENTS_DISABLE } },
			.work = w->work,
			.arg = (void *)w->arg,
		};
		struct recorder rec;
		struct flow flow;

		recorder_open(&rec, OPTIONS(.aux_size = KIB(64)), 0);
		MUST(region_run(&all_events));
		recorder_stop(&rec);
		decode_flow(&flow, &rec.trace, 0);

		EXPECT_EQ(0, flow.errors);
		EXPECT_LT(REGION_COST, flow.path.count);
		EXPECT_TRUE(counts_equal(w->name, census(&flow.path),
					 counters_take(&self->counters)));
		flow_free(&flow);
		recorder_close(&rec);
		recorder_free(&rec);
	}
}

TEST_F(exact, a_branch_to_the_next_instruction_is_taken_if_its_condition_holds)
{
	struct counts counts = counted(&self->counters, work_branch_to_next, 0);

	EXPECT_EQ(3, counts.of[CONDITIONAL_BRANCHES]);
	EXPECT_EQ(2 + counts.of[CALLS] + counts.of[RETURNS], counts.of[BRANCHES_TAKEN]);
}

TEST_F(exact, a_faulting_store_counts_once_and_its_handler_counts_too)
{
	struct sigaction action = { .sa_sigaction = work_unprotect, .sa_flags = SA_SIGINFO };
	void *page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct counts expected, seen;

	ASSERT_NE(MAP_FAILED, page);
	MUST(sigaction(SIGSEGV, &action, NULL));
	expected = stepped(work_store, (long)page);
	seen = counted(&self->counters, work_store, (long)page);

	EXPECT_TRUE(counts_equal("fault", expected, seen));
	EXPECT_EQ(2, seen.of[STORES]);	/* the other is the region's call */
}

static long yield_forever(void *unused)
{
	for (;;)
		sched_yield();
	return 0;
}

TEST_F(exact, preemption_changes_no_count)
{
	const long turns = strcmp(variant->engine, "step") ? 5000000 : 20000;
	struct counts counts;
	struct child rival;

	pin_to_cpu(0, sched_getcpu());
	child_start(&rival, yield_forever, NULL);
	child_go(&rival);
	counts = counted(&self->counters, work_loop, turns);
	kill(rival.pid, SIGKILL);
	child_finish(&rival);

	EXPECT_EQ(LOOP_COST(turns), counts.of[INSTRUCTIONS]);
	EXPECT_EQ(turns, counts.of[CONDITIONAL_BRANCHES]);
	EXPECT_EQ(turns + 1, counts.of[BRANCHES_TAKEN]);
}

static long exec_program(void *path)
{
	return execl(path, path, NULL);
}

TEST_F(exact, enable_on_exec_counts_a_program_from_first_instruction_to_exit)
{
	static const char *const programs[] = { "counted", "counted32" };
	static const struct counts expected = { {
		[INSTRUCTIONS] = 10005, [BRANCHES] = 5000, [BRANCHES_TAKEN] = 4999,
		[CONDITIONAL_BRANCHES] = 1000, [CALLS] = 2000, [RETURNS] = 2000,
		[INDIRECT_BRANCHES] = 1000, [LOADS] = 3000, [STORES] = 3000,
	} };

	/* All of counted32, and none of counted. */
	may_step("compat", expected.of[INSTRUCTIONS]);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		struct counters counters;
		struct child child;

		child_start(&child, exec_program, prog_path(programs[i]));
		counters_open(&counters, variant->engine, child.pid, true);
		child_go(&child);
		EXPECT_FALSE(child_wait(&child));
		EXPECT_EQ(0, child_finish(&child));
		EXPECT_TRUE(counts_equal(programs[i], expected, counters_take(&counters)));
		counters_close(&counters);
	}
}

/* Stepping this would take hours. */
TEST(a_count_passes_32_bits)
{
	const long turns = (1L << 32) / WORK_STRAIGHT_TURN + 1;
	int fd = counter_open("translate", INSTRUCTIONS, -1);

	region_count(fd, 0, work_straight, turns);
	EXPECT_EQ(REGION_COST + turns * WORK_STRAIGHT_TURN + 1, event_count(fd));
}

TEST_HARNESS_MAIN
