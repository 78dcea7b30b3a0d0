// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/* Snapshot buffers, and samples that carry the newest trace. */
#include <sys/ioctl.h>
#include <sys/ptrace.h>

#include "lib/selftest.h"
#include "lib/workloads.h"

#define SAMPLE_SIZE KIB(6)

ENGINE_FIXTURE(snapshot);

static long marked_turns(void *count)
{
	mark(0);
	turns(count);
	mark(1);
	return one_syscall(NULL);
}

TEST_F(snapshot, holds_everything_before_a_wrap) {
	struct run run;

	trace_function(&run, OPTIONS(.snapshot = true, .aux_size = KIB(16)), marked_turns,
		       TIMES(1000));
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_EQ(1, path_visits(&run.flow.path, ADDR(MARK(0))));
	EXPECT_EQ(1000, path_visits(&run.flow.path, ADDR(turn)));
	EXPECT_EQ(1, path_visits(&run.flow.path, ADDR(MARK(1))));
}

TEST_F(snapshot, holds_the_newest_trace_after_a_wrap) {
	struct run run;

	trace_function(&run, OPTIONS(.snapshot = true, .aux_size = KIB(16), .terms = "compact"),
		       marked_turns, TIMES(12000));
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_EQ(0, run.rec.truncations);
	EXPECT_EQ(0, path_visits(&run.flow.path, ADDR(MARK(0))));
	EXPECT_LT(3000, path_visits(&run.flow.path, ADDR(turn)));
	EXPECT_EQ(1, path_visits(&run.flow.path, ADDR(MARK(1))));
}

TEST_F(snapshot, smallest_buffer_decodes_with_the_longest_psb_period) {
	struct run run;

	trace_function(&run, OPTIONS(.snapshot = true, .aux_size = KIB(4), .terms = "psb_period=5"),
		       marked_turns, TIMES(5000));
	EXPECT_EQ(0, run.flow.errors);
	EXPECT_EQ(1, path_visits(&run.flow.path, ADDR(MARK(1))));
}

/* This is how gdb reads: it never disables the event. */
TEST_F(snapshot, is_complete_whenever_the_thread_is_stopped) {
	struct recorder rec;
	struct child child;
	struct flow flow;

	child_start(&child, turns, TIMES(7));
	recorder_open(&rec, OPTIONS(.snapshot = true, .aux_size = KIB(16)), child.pid);
	event_enable(rec.fd);
	for (int calls = 1; calls <= 3; calls++) {
		child_run(&child, 1);

		/* A ptrace request returns only once the tracee is off its CPU. */
		MUST(ptrace(PTRACE_ATTACH, child.pid, NULL, NULL));
		MUST(waitpid(child.pid, NULL, 0));
		MUST(ptrace(PTRACE_GETSIGINFO, child.pid, NULL, &(siginfo_t) {}));
		recorder_drain(&rec);
		MUST(ptrace(PTRACE_DETACH, child.pid, NULL, NULL));

		decode_flow(&flow, &rec.trace, child.pid);
		EXPECT_EQ(0, flow.errors);
		EXPECT_EQ(7 * calls, path_visits(&flow.path, ADDR(turn)));
	}
}

FIXTURE(sample) {
	struct recorder rec;
	struct child child;
	int leader;
};

ENGINE_VARIANTS(sample);

FIXTURE_SETUP(sample) {
	struct perf_event_attr attr = trace_attr(variant->engine, "compact");

	child_start(&self->child, marked_turns, TIMES(3000));
	self->leader = MUST(event_open(&attr, self->child.pid, -1, -1));
}

FIXTURE_TEARDOWN(sample) {
	EXPECT_EQ(0, child_finish(&self->child));
}

/* Adds to the group an event that samples the trace at each getppid(). */
static int open_sampler(pid_t pid, int leader)
{
	struct perf_event_attr attr = syscall_attr("getppid");

	attr.sample_type = PERF_SAMPLE_AUX;
	attr.aux_sample_size = SAMPLE_SIZE;
	return MUST(event_open(&attr, pid, -1, leader));
}

static bool next_sample(struct ring *ring, struct bytes *trace)
{
	static union record record;

	while (ring_next(ring, &record)) {
		if (record.header.type != PERF_RECORD_SAMPLE)
			continue;
		trace->count = record.body.words[0];
		trace->at = (__u8 *)&record.body.words[1];
		return true;
	}
	return false;
}

TEST_F(sample, carries_the_newest_trace) {
	int sampler = open_sampler(self->child.pid, self->leader);
	struct bytes trace = {};
	struct flow flow;

	ASSERT_EQ(0, recorder_map(&self->rec, self->leader,
				  OPTIONS(.snapshot = true, .aux_size = KIB(16))));
	ASSERT_EQ(0, ioctl(sampler, PERF_EVENT_IOC_SET_OUTPUT, self->leader));
	event_enable(self->leader);

	/* Enough for samples to cross the end of both the AUX area and the data ring. */
	for (int i = 0; i < 12; i++) {
		child_run(&self->child, 1);
		ASSERT_TRUE(next_sample(&self->rec.ring, &trace));
		EXPECT_EQ(SAMPLE_SIZE, trace.count);
		decode_flow(&flow, &trace, self->child.pid);
		EXPECT_EQ(0, flow.errors);
		EXPECT_EQ(1, path_visits(&flow.path, ADDR(MARK(1))));
		/* 4 KiB follow the first PSB: a byte an instruction, less the interrupts. */
		ASSERT_LT(2000, flow.path.count);
		EXPECT_EQ(ADDR(after_syscall) - 2, flow.path.at[flow.path.count - 1]);
	}
}

TEST_F(sample, full_trace_buffer_is_refused) {
	open_sampler(self->child.pid, self->leader);
	EXPECT_EQ(-ENOMEM, recorder_map(&self->rec, self->leader, OPTIONS()));
}

/* The core does not ask the driver about a sampler that joins later. */
TEST_F(sample, late_sampler_leaves_a_full_trace_intact) {
	ASSERT_EQ(0, recorder_map(&self->rec, self->leader, OPTIONS()));
	ASSERT_EQ(0, ioctl(open_sampler(self->child.pid, self->leader), PERF_EVENT_IOC_SET_OUTPUT,
			   self->leader));
	event_enable(self->leader);
	child_run(&self->child, 2);
	EXPECT_EQ(6000, recorded_visits(&self->rec, turn));
}

TEST_HARNESS_MAIN
