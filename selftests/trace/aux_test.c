// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate) per-kernel(translate)
/* Full-trace mode: aux_head, aux_tail, wake-ups, wrapping, loss, and the statistics. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

#define AUX_SIZE	KIB(32)

/* One call of the child's function writes 3 to 5 KiB if compact, and else up to 16 KiB. */
#define TURNS		1000
#define CALLS_TO_FILL	12

FIXTURE(aux) {
	struct child child;
	struct recorder rec;
};

ENGINE_VARIANTS(aux);

FIXTURE_SETUP(aux) {
	child_start(&self->child, turns, TIMES(TURNS));
}

FIXTURE_TEARDOWN(aux) {
	recorder_free(&self->rec);
	EXPECT_EQ(0, child_finish(&self->child));
}

#define START(...) ({									\
	recorder_open(&self->rec, OPTIONS(.aux_size = AUX_SIZE, __VA_ARGS__), self->child.pid); \
	event_enable(self->rec.fd);							\
})

TEST_F(aux, records_account_for_every_byte) {
	START(.aux_size = 4 * AUX_SIZE);
	child_run(&self->child, 2);
	recorder_stop(&self->rec);
	EXPECT_EQ(self->rec.trace.count, self->rec.reported_bytes);
	EXPECT_EQ(0, self->rec.truncations);
	EXPECT_EQ(1, self->rec.itrace_starts);
	EXPECT_EQ(2 * TURNS, recorded_visits(&self->rec, turn));
}

static long turn_then_hang(void *state)
{
	turns(TIMES(10));
	((volatile struct spin *)state)->turns = 1;
	/* Neither a system call nor any trace that would fill the buffer. */
	for (;;)
		;
	return 0;
}

TEST_F(aux, a_read_shows_the_trace_of_a_running_thread) {
	volatile struct spin *state = shared_memory(sizeof(*state));
	struct child child;
	struct flow flow;
	__u64 count;

	child_start(&child, turn_then_hang, (void *)state);
	recorder_open(&self->rec, OPTIONS(), child.pid);
	event_enable(self->rec.fd);
	child_go(&child);
	WAIT_UNTIL(state->turns);
	EXPECT_EQ(sizeof(count), read(self->rec.fd, &count, sizeof(count)));
	recorder_drain(&self->rec);
	decode_flow(&flow, &self->rec.trace, child.pid);
	EXPECT_EQ(10, path_visits(&flow.path, ADDR(turn)));
	flow_free(&flow);
	kill(child.pid, SIGKILL);
	child_finish(&child);
}

static long load_from(void *address)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	signal(SIGSEGV, SIG_DFL);
	return *(volatile long *)address;
}

TEST_F(aux, a_crash_is_announced_with_its_address) {
	static union record record;
	__u64 flags[3] = {};
	struct child child;
	size_t count = 0;

	child_start(&child, load_from, (void *)0x123456789ab8);
	recorder_open(&self->rec, OPTIONS(), child.pid);
	event_enable(self->rec.fd);
	child_go(&child);
	EXPECT_FALSE(child_wait(&child));
	EXPECT_EQ(SIGSEGV, WTERMSIG(child_finish(&child)));
	while (count < 3 && ring_next(&self->rec.ring, &record))
		if (record.header.type == PERF_RECORD_AUX && record.aux.flags)
			flags[count++] = record.aux.flags;
	EXPECT_EQ(0x56789ab80b000000, flags[0]);
	EXPECT_EQ(0x000012348b000000, flags[1]);
	EXPECT_EQ(0, flags[2]);
}

TEST_F(aux, nothing_is_traced_while_disabled) {
	START(.aux_size = 4 * AUX_SIZE);
	child_run(&self->child, 1);
	event_disable(self->rec.fd);
	child_run(&self->child, 4);
	event_enable(self->rec.fd);
	child_run(&self->child, 1);
	EXPECT_EQ(2 * TURNS, recorded_visits(&self->rec, turn));
}

TEST_F(aux, wraps_while_the_reader_keeps_up) {
	const int calls = 4 * CALLS_TO_FILL;

	START();
	for (int i = 0; i < calls; i++) {
		child_run(&self->child, 1);
		recorder_drain(&self->rec);
	}
	EXPECT_EQ(calls * TURNS, recorded_visits(&self->rec, turn));
	EXPECT_LT(4 * AUX_SIZE, self->rec.trace.count);
	EXPECT_EQ(0, self->rec.truncations);
}

TEST_F(aux, full_buffer_is_flagged_and_keeps_the_oldest_data) {
	START(.terms = "compact");
	child_run(&self->child, 2 * CALLS_TO_FILL);
	EXPECT_TRUE(recorder_poll(&self->rec, 10000));
	EXPECT_TRUE(recorder_drain(&self->rec));
	EXPECT_LE(AUX_SIZE - KIB(1), self->rec.trace.count);

	/* The first PSB is where it was written, so the whole buffer decodes. */
	EXPECT_LE(3 * TURNS, recorded_visits(&self->rec, turn));
	EXPECT_EQ(0, memcmp(self->rec.trace.at, "\x02\x82\x02\x82", 4));
}

TEST_F(aux, enabling_after_a_loss_starts_with_an_overflow_packet) {
	struct packets packets;

	START();
	child_run(&self->child, 2 * CALLS_TO_FILL);
	recorder_stop(&self->rec);
	event_enable(self->rec.fd);
	self->rec.trace.count = 0;

	child_run(&self->child, 1);
	EXPECT_EQ(TURNS, recorded_visits(&self->rec, turn));
	decode_packets(&packets, &self->rec.trace);
	EXPECT_EQ(1, packets_of_type(&packets, ppt_ovf));
}

TEST_F(aux, tracing_resumes_by_itself_once_there_is_room) {
	struct flow flow;

	START();
	child_run(&self->child, 2 * CALLS_TO_FILL);
	recorder_drain(&self->rec);
	child_run(&self->child, 1);
	recorder_finish(&self->rec, &flow, 0);

	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(1, self->rec.truncations);
	ASSERT_EQ(1, flow_events_of_type(&flow, ptev_overflow));
	flow.path.count -= flow_event(&flow, ptev_overflow, 0)->position;
	flow.path.at += flow_event(&flow, ptev_overflow, 0)->position;
	EXPECT_EQ(TURNS, path_visits(&flow.path, ADDR(turn)));
}

TEST_F(aux, reader_wakes_at_the_watermark) {
	struct perf_event_attr attr = trace_attr(variant->engine, "compact");

	attr.aux_watermark = KIB(8);
	recorder_open_attr(&self->rec, &attr, OPTIONS(), self->child.pid, -1);
	event_enable(self->rec.fd);
	child_run(&self->child, 1);
	EXPECT_FALSE(recorder_poll(&self->rec, 50));
	child_run(&self->child, 2);
	EXPECT_TRUE(recorder_poll(&self->rec, 10000));
	EXPECT_LE(KIB(8), self->rec.ring.page->aux_head);
}

TEST_F(aux, reader_wakes_while_the_thread_stays_on_its_cpu) {
	struct perf_event_attr attr = trace_attr(variant->engine, "noretcomp");
	struct spin *state = shared_memory(sizeof(*state));
	struct child spinner;

	child_start(&spinner, spin, state);
	attr.aux_watermark = KIB(4);
	recorder_open_attr(&self->rec, &attr, OPTIONS(), spinner.pid, -1);
	event_enable(self->rec.fd);
	child_go(&spinner);
	EXPECT_TRUE(recorder_poll(&self->rec, 60000));
	EXPECT_LE(KIB(4), self->rec.ring.page->aux_head);
	spin_stop(state);
	EXPECT_EQ(0, child_finish(&spinner));
}

TEST_F(aux, event_without_a_buffer_is_harmless) {
	struct perf_event_attr attr = trace_attr(variant->engine, NULL);
	int fd = MUST(event_open(&attr, self->child.pid, -1, -1));

	event_enable(fd);
	child_run(&self->child, 1);
	EXPECT_EQ(TURNS, self->child.result);
	EXPECT_EQ(0, event_count(fd));

	event_disable(fd);
	ASSERT_EQ(0, recorder_map(&self->rec, fd, OPTIONS()));
	event_enable(fd);
	child_run(&self->child, 1);
	EXPECT_EQ(TURNS, recorded_visits(&self->rec, turn));
}

TEST_F(aux, statistics_count_bytes_and_work) {
	__u64 bytes = statistic("bytes"), losses = statistic("losses");
	__u64 steps = statistic("steps"), blocks = statistic("blocks");

	START();
	child_run(&self->child, 1);
	recorder_stop(&self->rec);
	EXPECT_EQ(self->rec.trace.count, statistic("bytes") - bytes);
	EXPECT_EQ(losses, statistic("losses"));
	if (!strcmp(variant->engine, "step")) {
		EXPECT_LE(4 * TURNS, statistic("steps") - steps);
		EXPECT_EQ(blocks, statistic("blocks"));
	} else {
		EXPECT_GT(TURNS, statistic("steps") - steps);
		EXPECT_LT(blocks, statistic("blocks"));
	}
}

TEST_F(aux, statistics_count_losses) {
	__u64 losses = statistic("losses"), stalls = statistic("stalls");

	START();
	child_run(&self->child, 2 * CALLS_TO_FILL);
	EXPECT_LT(losses, statistic("losses"));
	EXPECT_EQ(stalls, statistic("stalls"));
}

TEST_F(aux, statistics_count_stalls) {
	__u64 losses = statistic("losses"), stalls = statistic("stalls");

	START(.terms = "lossless");
	for (int i = 0; i < 2 * CALLS_TO_FILL; i++)
		child_go(&self->child);
	while (statistic("stalls") == stalls)
		usleep(1000);
	EXPECT_EQ(losses, statistic("losses"));
}

TEST_HARNESS_MAIN
