// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/* Timing packets, against readings that the traced thread takes itself. */
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

/* TSC packets hold 56 bits. */
#define TSC_MASK ((1ULL << 56) - 1)

struct readings {
	__u64 before, after;
};

FIXTURE(time) {
	struct readings *tsc;
	struct packets packets;
	struct run run;
};

ENGINE_VARIANTS(time);

FIXTURE_SETUP(time) {
	self->tsc = shared_memory(sizeof(*self->tsc));
}

FIXTURE_TEARDOWN(time) {
	run_free(&self->run);
}

#define RECORD(fn, arg, with_terms) ({							\
	trace_function(&self->run, OPTIONS(.terms = with_terms), fn, arg);		\
	decode_packets(&self->packets, &self->run.rec.trace);				\
	EXPECT_EQ(0, self->run.flow.errors);						\
})

#define COUNT(type) packets_of_type(&self->packets, type)

static long timed_syscall(void *readings)
{
	struct readings *tsc = readings;

	turns(TIMES(200));
	tsc->before = __rdtsc() & TSC_MASK;
	one_syscall(NULL);
	tsc->after = __rdtsc() & TSC_MASK;
	return turns(TIMES(200));
}

/* The decoder's time when tracing resumed after one_syscall()'s system call. */
static __u64 time_of_return(const struct flow *flow)
{
	const struct flow_event *enable;

	for (size_t i = 0; (enable = flow_event(flow, ptev_enabled, i)); i++) {
		if (enable->event.variant.enabled.ip == ADDR(after_syscall))
			return enable->event.tsc;
	}
	return 0;
}

TEST_F(time, system_call_lies_between_readings_around_it) {
	RECORD(timed_syscall, self->tsc, "tsc");
	EXPECT_LE(self->tsc->before, time_of_return(&self->run.flow));
	EXPECT_GE(self->tsc->after, time_of_return(&self->run.flow));
}

TEST_F(time, only_translating_repeats_a_tsc) {
	size_t repeats = 0;

	RECORD(turns, TIMES(2000), "tsc");
	for (size_t i = 1; i < self->packets.count; i++) {
		const struct pt_packet *packet = &self->packets.at[i];

		repeats += packet->type == ppt_tsc && packet[-1].type == ppt_tsc &&
			   packet->payload.tsc.tsc == packet[-1].payload.tsc.tsc;
	}
	EXPECT_EQ(!strcmp(variant->engine, "translate"), repeats > 0);
	/* Not for each turn, once the loop is translated. */
	EXPECT_GT(200, repeats);
}

/* The sum of what MNT packets say. */
static __u64 ticks_held(const struct packets *packets)
{
	__u64 ticks = 0;

	for (const struct pt_packet *p = packets->at; p < packets->at + packets->count; p++)
		if (p->type == ppt_mnt && p->payload.mnt.payload >> 48 == 0x5350)
			ticks += p->payload.mnt.payload << 16 >> 16;
	return ticks;
}

static long fill_then_sleep(void *readings)
{
	struct readings *tsc = readings;

	turns(TIMES(3000));
	tsc->before = __rdtsc();
	usleep(300000);
	tsc->after = __rdtsc();
	return 0;
}

TEST_F(time, a_wait_for_room_is_the_drivers_and_a_sleep_is_not) {
	__u64 stalls = statistic("stalls"), start = __rdtsc(), waited;
	struct recorder *rec = &self->run.rec;
	struct child child;

	child_start(&child, fill_then_sleep, self->tsc);
	recorder_open(rec, OPTIONS(.terms = "tsc,lossless,noretcomp", .aux_size = KIB(8)), child.pid);
	event_enable(rec->fd);
	child_go(&child);
	WAIT_UNTIL(statistic("stalls") > stalls);
	waited = __rdtsc();
	usleep(200000);
	waited = __rdtsc() - waited;
	while (!self->tsc->after) {
		recorder_drain(rec);
		usleep(1000);
	}
	recorder_stop(rec);
	decode_packets(&self->packets, &rec->trace);
	EXPECT_LE(waited, ticks_held(&self->packets));
	EXPECT_GE(__rdtsc() - start - (self->tsc->after - self->tsc->before) / 2,
		  ticks_held(&self->packets));
	decode_flow(&self->run.flow, &rec->trace, child.pid);
	EXPECT_EQ(0, self->run.flow.errors);
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(time, tsc_never_goes_back) {
	__u64 last = __rdtsc() & TSC_MASK;

	RECORD(timed_syscall, self->tsc, "tsc");
	EXPECT_LE(3, COUNT(ppt_tsc));
	for (size_t i = 0; i < self->packets.count; i++) {
		if (self->packets.at[i].type != ppt_tsc)
			continue;
		ASSERT_LE(last, self->packets.at[i].payload.tsc.tsc);
		last = self->packets.at[i].payload.tsc.tsc;
	}
	EXPECT_GE(__rdtsc() & TSC_MASK, last);
}

/* Renaming a thread makes a record, and so takes a reading of perf's clock. */
static long syscall_between_renames(void *unused)
{
	prctl(PR_SET_NAME, "before");
	one_syscall(NULL);
	return prctl(PR_SET_NAME, "after");
}

static __u64 time_of_next_rename(struct ring *ring)
{
	union record record;

	while (ring_next(ring, &record)) {
		if (record.header.type == PERF_RECORD_COMM)
			return record.body.words[record.header.size / sizeof(__u64) - 2];
	}
	die("a PERF_RECORD_COMM is missing");
}

TEST_F(time, converted_time_lies_between_readings_of_perfs_clock) {
	struct perf_event_attr attr = trace_attr(variant->engine, "tsc");
	struct recorder *rec = &self->run.rec;
	__u64 before, after, converted;
	struct child child;

	attr.comm = 1;
	attr.sample_id_all = 1;
	attr.sample_type = PERF_SAMPLE_TIME;
	child_start(&child, syscall_between_renames, NULL);
	recorder_open_attr(rec, &attr, OPTIONS(), child.pid, -1);
	if (!rec->ring.page->cap_user_time_zero)
		SKIP(return, "[kvm-clock] this machine's clock gives perf no TSC conversion");
	event_enable(rec->fd);
	child_run(&child, 1);
	before = time_of_next_rename(&rec->ring);
	after = time_of_next_rename(&rec->ring);
	recorder_stop(rec);

	decode_flow(&self->run.flow, &rec->trace, child.pid);
	converted = ring_tsc_to_ns(&rec->ring, time_of_return(&self->run.flow));
	EXPECT_LT(before, converted);
	EXPECT_GT(after, converted);
}

TEST_F(time, cyc_times_each_taken_branch) {
	RECORD(turns, TIMES(200), "tsc,cyc,noretcomp");
	EXPECT_LE(400, COUNT(ppt_cyc));
	EXPECT_LE(1, COUNT(ppt_cbr));
}

/* One CYC is one TSC tick, so the CYCs up to a TSC packet never overtake it. */
TEST_F(time, cyc_adds_up_to_the_tsc) {
	__u64 now = 0;

	RECORD(timed_syscall, self->tsc, "tsc,cyc");
	for (size_t i = 0; i < self->packets.count; i++) {
		const struct pt_packet *packet = &self->packets.at[i];

		if (packet->type == ppt_cyc && now)
			now += packet->payload.cyc.value;
		if (packet->type == ppt_tsc) {
			ASSERT_LE(now, packet->payload.tsc.tsc);
			now = packet->payload.tsc.tsc;
		}
	}
	EXPECT_LT(self->tsc->after, now);
}

TEST_F(time, cyc_thresh_spaces_cyc_packets) {
	size_t early = 0;

	RECORD(turns, TIMES(2000), "tsc,cyc,cyc_thresh=13");
	for (size_t i = 0; i < self->packets.count; i++) {
		early += self->packets.at[i].type == ppt_cyc &&
			 self->packets.at[i].payload.cyc.value < 1 << 12;
	}
	EXPECT_LT(0, COUNT(ppt_cyc));

	/* Only a TSC packet, which must be placed exactly, may bring one forward. */
	EXPECT_GE(COUNT(ppt_tsc), early);
}

static long watch_the_tsc(void *unused)
{
	__u64 start = __rdtsc();

	for (int i = 0; i < 200 || __rdtsc() - start < 1 << 20; i++)
		turns(TIMES(1 + (__rdtsc() & 1)));
	return 0;
}

/* An MTC holds eight bits of the crystal clock, from bit mtc_period up; a TMA, the low 16. */
TEST_F(time, mtc_agrees_with_the_crystal_clock) {
	for (int period = 6; period <= 9; period += 3) {
		size_t pairs = 0, agreeing = 0;
		char terms[32];

		snprintf(terms, sizeof(terms), "tsc,mtc,mtc_period=%d", period);
		RECORD(watch_the_tsc, NULL, terms);
		EXPECT_EQ(COUNT(ppt_tsc), COUNT(ppt_tma));
		for (size_t i = 2; i < self->packets.count; i++) {
			const struct pt_packet *mtc = &self->packets.at[i - 2], *tma = mtc + 2;

			if (mtc->type != ppt_mtc || tma->type != ppt_tma)
				continue;
			pairs++;
			agreeing += !((mtc->payload.mtc.ctc ^ tma->payload.tma.ctc >> period) & 0x7f);
		}

		/* A long interrupt can come between the two. */
		EXPECT_LE(10, pairs);
		EXPECT_LE(pairs * 9 / 10, agreeing);
	}
}

TEST_HARNESS_MAIN
