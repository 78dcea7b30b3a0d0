// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/* With "lossless" a thread waits for its reader; without, every loss is flagged. */
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "../driver/uapi/softpt.h"
#include "lib/proc.h"
#include "lib/rng.h"
#include "lib/scenario.h"
#include "lib/selftest.h"

static struct child child;
static struct recorder rec;

FIXTURE(loss) {
	char *parameter;
};
ENGINE_VARIANTS(loss);

FIXTURE_SETUP(loss)
{
	self->parameter = param_get("lossless");
}

FIXTURE_TEARDOWN(loss)
{
	param_set("lossless", self->parameter);
	recorder_free(&rec);
}

#define SMALL		.aux_size = KIB(16)
#define TAPS		0x80200003
/* Each turn takes five instructions or six, and four bytes of trace. */
#define TURNS_TO_FILL	10000

/* A shift register picks each turn's branch, so that no stretch of trace repeats another. */
#define SHUFFLE(padding)								\
	"mov $1, %eax; lea 2f(%rip), %rdx\n"						\
	"1: .fill " #padding ", 1, 0x90; shr %eax; jnc 3f; xor $0x80200003, %eax\n"	\
	"3: jmp *%rdx\n"								\
	"2: dec %rdi; jnz 1b; ret"

ASM_FUNCTION(shuffle, SHUFFLE(0));
/* At least a hundred instructions a turn. */
ASM_FUNCTION(long_shuffle, SHUFFLE(95));

static long run_shuffle(void *turns)
{
	return shuffle((long)turns);
}

static long run_long_shuffle(void *turns)
{
	return long_shuffle((long)turns);
}

/* Lists the TNT bits: an emulator takes too long to follow millions of instructions. */
static struct bytes outcomes_of(const struct bytes *trace)
{
	struct bytes outcomes = {};
	struct packets packets;

	decode_packets(&packets, trace);
	for (struct pt_packet *p = packets.at; p < packets.at + packets.count; p++) {
		if (p->type != ppt_tnt_8 && p->type != ppt_tnt_64)
			continue;
		for (int bit = p->payload.tnt.bit_size; bit--;)
			APPEND(&outcomes, p->payload.tnt.payload >> bit & 1);
	}
	packets_free(&packets);
	return outcomes;
}

/* Whether a trace, filtered to a shuffle, has both branches of each of @turns turns. */
static bool is_whole_shuffle(const struct bytes *trace, size_t turns)
{
	struct bytes outcomes = outcomes_of(trace);
	bool whole = outcomes.count == 2 * turns;
	__u32 state = 1;

	for (size_t i = 0; whole && i < turns; i++) {
		whole = outcomes.at[2 * i] == !(state & 1) &&
			outcomes.at[2 * i + 1] == (i + 1 < turns);
		state = state >> 1 ^ (state & 1 ? TAPS : 0);
	}
	free(outcomes.at);
	return whole;
}

#define ONLY(function) .filter = filter_for("filter", function, function##_end)

static void start_function(const struct trace_options *options, child_fn fn, size_t turns)
{
	child_start(&child, fn, (void *)turns);
	recorder_open(&rec, options, child.pid);
	event_enable(rec.fd);
	child_go(&child);
}

static void start(const struct trace_options *options, size_t turns)
{
	start_function(options, run_shuffle, turns);
}

static void start_and_stall(const char *engine)
{
	__u64 stalls = statistic("stalls");

	start(&(struct trace_options) { .engine = engine, .terms = "lossless", SMALL },
	      2 * TURNS_TO_FILL);
	WAIT_UNTIL(statistic("stalls") > stalls && task_state(child.pid) != 'R');
}

static bool has_returned(void)
{
	return poll(&(struct pollfd) { .fd = child.socket, .events = POLLIN }, 1, 0);
}

/* Reads only once the thread has stopped for want of room. */
static void read_slowly(struct __test_metadata *_metadata, const struct trace_options *options,
			child_fn fn, size_t turns)
{
	__u64 stalls = statistic("stalls"), losses = statistic("losses");

	start_function(options, fn, turns);
	while (!has_returned()) {
		WAIT_UNTIL(task_state(child.pid) != 'R');
		recorder_drain(&rec);
	}
	recorder_stop(&rec);
	EXPECT_EQ(0, rec.truncations);
	EXPECT_TRUE(is_whole_shuffle(&rec.trace, turns));
	EXPECT_GT(statistic("stalls"), stalls);
	EXPECT_EQ(losses, statistic("losses"));
	EXPECT_EQ(0, child_finish(&child));
}

/* Stepping that many takes half a minute in an emulator, so it is left to LONG=1. */
TEST_F_TIMEOUT(loss, small_buffer_holds_ten_million_instructions_exactly, 1200)
{
	bool shorten = !strcmp(variant->engine, "step") && !getenv("LONG");

	read_slowly(_metadata, OPTIONS(.terms = "lossless", SMALL, ONLY(long_shuffle)),
		    run_long_shuffle, shorten ? 6000 : 100000);
}

TEST_F(loss, module_parameter_makes_new_events_lossless)
{
	struct flow flow;

	MUST(param_set("lossless", "1"));
	read_slowly(_metadata, OPTIONS(SMALL, ONLY(shuffle)), run_shuffle, TURNS_TO_FILL);
	decode_flow(&flow, &rec.trace, 0);
	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(0, flow_events_of_type(&flow, ptev_overflow));
	flow_free(&flow);
}

/* The buffer counts as full before such a watermark is reached. */
TEST_F(loss, each_wait_wakes_a_reader_whose_watermark_is_the_whole_buffer)
{
	struct perf_event_attr attr = trace_attr(variant->engine, "lossless");
	struct pollfd fds[2];

	attr.aux_watermark = KIB(16);
	child_start(&child, run_shuffle, (void *)(4 * TURNS_TO_FILL));
	recorder_open_attr(&rec, &attr, OPTIONS(SMALL), child.pid, -1);
	fds[0] = (struct pollfd) { .fd = rec.fd, .events = POLLIN };
	fds[1] = (struct pollfd) { .fd = child.socket, .events = POLLIN };
	event_enable(rec.fd);
	child_go(&child);
	while (!has_returned()) {
		ASSERT_LT(0, poll(fds, ARRAY_SIZE(fds), 60000));
		EXPECT_FALSE(recorder_drain(&rec));
	}
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(loss, wait_is_killable)
{
	start_and_stall(variant->engine);
	kill(child.pid, SIGKILL);
	EXPECT_EQ(SIGKILL, child_finish(&child));
}

static void expect_shuffle_to_finish(struct __test_metadata *_metadata, size_t turns)
{
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(shuffle(turns), child.result);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(loss, wait_ends_when_the_event_is_disabled)
{
	start_and_stall(variant->engine);
	EXPECT_FALSE(has_returned());
	event_disable(rec.fd);
	expect_shuffle_to_finish(_metadata, 2 * TURNS_TO_FILL);
}

TEST_F(loss, wait_ends_when_the_event_is_closed)
{
	start_and_stall(variant->engine);
	recorder_close(&rec);
	expect_shuffle_to_finish(_metadata, 2 * TURNS_TO_FILL);
}

TEST_F(loss, wait_ends_when_the_buffer_is_unmapped)
{
	start_and_stall(variant->engine);
	MUST(munmap(rec.aux, rec.aux_size));
	expect_shuffle_to_finish(_metadata, 2 * TURNS_TO_FILL);
}

#define MAX_WAIT_MS(ms)	((__u64)(ms) << SOFTPT_MAX_WAIT_MS_SHIFT)

static void start_with_fields(const char *engine, __u64 config1, const struct trace_options *options,
			      child_fn fn, size_t turns)
{
	struct perf_event_attr attr = trace_attr(engine, "lossless");

	attr.config1 = config1;
	attr.comm = 1;
	child_start(&child, fn, (void *)turns);
	recorder_open_attr(&rec, &attr, options, child.pid, -1);
	event_enable(rec.fd);
	child_go(&child);
}

TEST_F(loss, bounded_wait_ends_in_a_flagged_loss_and_begins_again_once_the_reader_moves)
{
	__u64 stalls = statistic("stalls");

	start_with_fields(variant->engine, MAX_WAIT_MS(100), OPTIONS(SMALL, ONLY(shuffle)),
			  run_shuffle, TURNS_TO_FILL);
	for (int call = 1; call <= 2; call++) {
		ASSERT_TRUE(child_wait(&child));
		wait_for_state(child.pid, 'S');
		EXPECT_LT(stalls, statistic("stalls"));
		EXPECT_TRUE(recorder_drain(&rec));
		stalls = statistic("stalls");
		if (call < 2)
			child_go(&child);
	}
	EXPECT_EQ(2, rec.truncations);
	EXPECT_EQ(0, child_finish(&child));
}

#define COMM_BYTES	24

/* Each turn writes a PERF_RECORD_COMM. Returns how often the thread slept meanwhile. */
static long rename_often(void *turns)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	for (long i = 0; i < (long)turns; i++)
		prctl(PR_SET_NAME, "renamed");
	getrusage(RUSAGE_THREAD, &after);
	return after.ru_nvcsw - before.ru_nvcsw;
}

static __u64 unread_records(void)
{
	return __atomic_load_n(&rec.ring.page->data_head, __ATOMIC_ACQUIRE) - rec.ring.page->data_tail;
}

/* The turns would fill three quarters of the data ring, of 64 KiB. */
static void start_renaming(__u64 config1)
{
	start_with_fields("translate", config1, &(struct trace_options) { ONLY(shuffle) },
			  rename_often, KIB(48) / COMM_BYTES);
}

static void wait_for_half_a_ring(void)
{
	WAIT_UNTIL(unread_records() > rec.ring.page->data_size / 2 && task_state(child.pid) != 'R');
}

/* A thread that polled would fill the ring with its context switches. */
TEST(thread_sleeps_until_the_data_ring_is_read)
{
	__u64 unread;

	start_renaming(SOFTPT_WAIT_RECORDS);
	wait_for_half_a_ring();
	unread = unread_records();
	usleep(500000);
	EXPECT_EQ(unread, unread_records());
	/* The driver looks at the ring between runs, and a run can make 65 system calls. */
	EXPECT_GT(rec.ring.page->data_size / 2 + 65 * COMM_BYTES + 256, unread);
	recorder_drain(&rec);
	ASSERT_TRUE(child_wait(&child));
	EXPECT_GT(15, child.result);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

TEST(wait_for_the_data_ring_ends_when_the_event_is_closed)
{
	start_renaming(SOFTPT_WAIT_RECORDS);
	wait_for_half_a_ring();
	recorder_free(&rec);
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(0, child_finish(&child));
}

TEST(wait_for_the_data_ring_is_bounded)
{
	start_renaming(SOFTPT_WAIT_RECORDS | MAX_WAIT_MS(100));
	ASSERT_TRUE(child_wait(&child));
	EXPECT_LT(0, child.result);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

TEST_F(loss, snapshot_buffer_never_makes_a_thread_wait)
{
	start(OPTIONS(.terms = "lossless", .snapshot = true, SMALL), TURNS_TO_FILL);
	expect_shuffle_to_finish(_metadata, TURNS_TO_FILL);
}

static long trace_self(void *options)
{
	recorder_open(&rec, options, 0);
	event_enable(rec.fd);
	shuffle(TURNS_TO_FILL);
	recorder_stop(&rec);
	return rec.truncations;
}

TEST_F(loss, thread_that_reads_its_own_trace_loses_data_and_does_not_wait)
{
	child_start(&child, trace_self, OPTIONS(.terms = "lossless", SMALL));
	child_go(&child);
	ASSERT_TRUE(child_wait(&child));
	EXPECT_EQ(1, child.result);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(loss, each_loss_is_flagged_and_decoding_resumes_after_it)
{
	__u64 losses = statistic("losses");
	struct flow flow;

	/* Three calls overflow the buffer, each after the reader has caught up. */
	start(OPTIONS(SMALL), TURNS_TO_FILL);
	for (int call = 1; call <= 3; call++) {
		ASSERT_TRUE(child_wait(&child));
		wait_for_state(child.pid, 'S');
		EXPECT_TRUE(recorder_drain(&rec));
		if (call < 3)
			child_go(&child);
	}
	decode_flow(&flow, &rec.trace, child.pid);
	EXPECT_EQ(3, rec.truncations);
	EXPECT_EQ(losses + 3, statistic("losses"));
	EXPECT_EQ(0, flow.errors);
	EXPECT_EQ(2, flow_events_of_type(&flow, ptev_overflow));
	EXPECT_EQ(3, path_visits(&flow.path, ADDR(shuffle)));
	EXPECT_EQ(0, child_finish(&child));
	flow_free(&flow);
}

TEST_F(loss, tight_loop_is_whole_or_flagged)
{
	const size_t turns = 5 * TURNS_TO_FILL;

	/* perf's default size for an unprivileged user. */
	child_start(&child, run_shuffle, (void *)turns);
	recorder_open(&rec, OPTIONS(.aux_size = KIB(128), ONLY(shuffle)), child.pid);
	event_enable(rec.fd);
	ASSERT_TRUE(record_call(&rec, &child));
	recorder_stop(&rec);
	EXPECT_EQ(shuffle(turns), child.result);
	EXPECT_TRUE(rec.truncations || is_whole_shuffle(&rec.trace, turns));
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(loss, any_aux_tail_is_harmless)
{
	uint64_t seed = rng_seed(), rng = seed;

	TH_LOG("SEED=%lu", seed);
	start(OPTIONS(.terms = "lossless", SMALL), TURNS_TO_FILL);
	for (int i = 0; i < 300 && !has_returned(); i++) {
		struct perf_event_mmap_page *page = rec.ring.page;

		page->aux_tail = page->aux_head + ((__s64)rng_next(&rng) >> rng_below(&rng, 64));
		usleep(500);
	}
	/* The last value may well have said that the buffer is full. */
	event_disable(rec.fd);
	expect_shuffle_to_finish(_metadata, TURNS_TO_FILL);
}

#define LONG_TURN	1024
#define LONG_TURNS	((1UL << 32) / LONG_TURN + 1000)

ASM_FUNCTION(long_run, "1: .fill 1022, 1, 0x90; dec %rdi; jnz 1b; ret");

static long run_long(void *turns)
{
	return long_run((long)turns);
}

TEST(run_of_more_than_2_to_the_32_instructions_does_not_wrap)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, "translate", "instructions");
	struct trace_options options = {
		.engine = "translate", .terms = "lossless", ONLY(long_run),
	};
	int counter;

	child_start(&child, run_long, (void *)LONG_TURNS);
	recorder_open(&rec, &options, child.pid);
	counter = MUST(event_open(&attr, child.pid, -1, -1));
	event_enable(rec.fd);
	event_enable(counter);
	ASSERT_TRUE(record_call(&rec, &child));
	recorder_stop(&rec);
	EXPECT_EQ(LONG_TURNS, outcomes_of(&rec.trace).count);
	/* The rest is the child's way from its socket to the function and back. */
	EXPECT_EQ(LONG_TURNS / 100, event_count(counter) / LONG_TURN / 100);
	EXPECT_EQ(0, child_finish(&child));
	recorder_free(&rec);
}

TEST_HARNESS_MAIN
