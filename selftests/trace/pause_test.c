// SPDX-License-Identifier: GPL-2.0
// tags: quick long latest
/* AUX pause and resume: other events of the group switch the trace off and on. */
#include "lib/selftest.h"
#include "lib/workloads.h"

/* attr.aux_action follows aux_sample_size; older headers have no name for it. */
#define AUX_START_PAUSED	1
#define AUX_PAUSE		2
#define AUX_RESUME		4

static struct perf_event_attr with_action(struct perf_event_attr attr, __u32 action)
{
	memcpy((char *)&attr + offsetof(struct perf_event_attr, aux_sample_size) + sizeof(__u32),
	       &action, sizeof(action));
	return attr;
}

/* A kernel that knows the field refuses it for this event with another errno. */
static bool kernel_has_pause(void)
{
	struct perf_event_attr attr = with_action(syscall_attr("getppid"), AUX_START_PAUSED);

	return event_open_errno(&attr, 0, -1) == EOPNOTSUPP;
}

static long pause_and_resume(void *unused)
{
	turns(TIMES(1));
	getppid();
	turns(TIMES(10));
	getpgrp();
	turns(TIMES(100));
	getppid();
	turns(TIMES(1000));
	return getpgrp();
}

/* getppid() resumes and getpgrp() pauses. */
static size_t traced_turns(const struct trace_options *options, __u32 action, int calls)
{
	struct perf_event_attr trace = with_action(trace_attr(options->engine, NULL), action);
	struct perf_event_attr resume = with_action(syscall_attr("getppid"), AUX_RESUME);
	struct perf_event_attr pause = with_action(syscall_attr("getpgrp"), AUX_PAUSE);
	struct recorder rec;
	struct child child;

	child_start(&child, pause_and_resume, NULL);
	recorder_open_attr(&rec, &trace, options, child.pid, -1);
	MUST(event_open(&resume, child.pid, -1, rec.fd));
	MUST(event_open(&pause, child.pid, -1, rec.fd));
	event_enable(rec.fd);
	child_run(&child, calls);
	return recorded_visits(&rec, turn);
}

FIXTURE(pause) {
};

ENGINE_VARIANTS(pause);

FIXTURE_SETUP(pause) {
	if (!kernel_has_pause())
		SKIP(return, "[linux<6.12] the kernel has no AUX pause and resume");
}

FIXTURE_TEARDOWN(pause) {
}

TEST_F(pause, starts_paused) {
	EXPECT_EQ(1010, traced_turns(OPTIONS(), AUX_START_PAUSED, 1));
}

TEST_F(pause, starts_running) {
	EXPECT_EQ(1011, traced_turns(OPTIONS(), 0, 1));
}

TEST_F(pause, stays_paused_across_context_switches) {
	EXPECT_EQ(1011 + 2 * 1010, traced_turns(OPTIONS(), 0, 3));
}

TEST_F(pause, works_with_a_snapshot_buffer) {
	EXPECT_EQ(1010, traced_turns(OPTIONS(.snapshot = true, .aux_size = KIB(16)),
				     AUX_START_PAUSED, 1));
}

TEST_HARNESS_MAIN
