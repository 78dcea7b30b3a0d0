// SPDX-License-Identifier: GPL-2.0
/* PTWRITE, which the driver emulates for events that ask for it. */
#include <signal.h>

#include "lib/cpu.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

static const struct {
	__u64 value;
	int size;
} payloads[] = {
	{ 0x1122334455667788, 8 }, { 0x55667788, 4 }, { 0x1122334455667788, 8 },
	{ 0x11223344, 4 }, { 0xfeedface0badf00d, 8 }, { 0xfeedface0badf00d, 8 },
};

static __u64 in_data = 0xfeedface0badf00d;
static __thread __u64 in_tls = 0xfeedface0badf00d;

static long write_payloads(void *unused)
{
	register __u64 value asm("r9") = payloads[0].value;
	__u64 on_stack = value;

	asm volatile("ptwrite %0; ptwrite %k0" :: "r"(value));
	asm volatile("ptwriteq %0" :: "m"(on_stack));
	asm volatile("ptwritel -4(%0, %1, 4)" :: "r"(&on_stack), "r"(2L), "m"(on_stack));
	asm volatile("ptwriteq %0" :: "m"(in_data));
	asm volatile("ptwriteq %0" :: "m"(in_tls));
	return 0;
}

static long write_from(void *address)
{
	asm volatile("ptwriteq (%0)" :: "r"(address));
	return 0;
}

static bool has_payloads(const struct bytes *trace, bool with_fup)
{
	struct packets packets;
	size_t seen = 0;

	decode_packets(&packets, trace);
	for (size_t i = 0; i < packets.count; i++) {
		const struct pt_packet_ptw *ptw = &packets.at[i].payload.ptw;

		if (packets.at[i].type != ppt_ptw)
			continue;
		if (seen == ARRAY_SIZE(payloads) || ptw->payload != payloads[seen].value ||
		    4 << ptw->plc != payloads[seen].size || ptw->ip != with_fup) {
			fprintf(stderr, "# PTW packet %zu has payload %#lx\n", seen, ptw->payload);
			return false;
		}
		seen++;
	}
	return seen == ARRAY_SIZE(payloads);
}

/* The signal that ends write_payloads() without softpt, or 0. */
static int native_signal(void)
{
	return cpu_executes_ptwrite() ? 0 : SIGILL;
}

FIXTURE(ptwrite) {
	struct run run;
};

ENGINE_VARIANTS(ptwrite);

FIXTURE_SETUP(ptwrite) { }

FIXTURE_TEARDOWN(ptwrite) {
	run_free(&self->run);
}

TEST_F(ptwrite, every_operand_form_gives_its_payload) {
	trace_function(&self->run, OPTIONS(.terms = "ptw"), write_payloads, NULL);
	EXPECT_EQ(0, self->run.status);
	EXPECT_EQ(0, self->run.flow.errors);
	EXPECT_TRUE(has_payloads(&self->run.rec.trace, false));
	EXPECT_EQ(ARRAY_SIZE(payloads), self->run.flow.classes[ptic_ptwrite]);
}

TEST_F(ptwrite, fup_on_ptw_gives_the_address) {
	const struct flow *flow = &self->run.flow;

	trace_function(&self->run, OPTIONS(.terms = "ptw,fup_on_ptw"), write_payloads, NULL);
	EXPECT_EQ(0, flow->errors);
	EXPECT_TRUE(has_payloads(&self->run.rec.trace, true));
	for (size_t i = 0; i < ARRAY_SIZE(payloads); i++) {
		const struct flow_event *write = flow_event(flow, ptev_ptwrite, i);

		ASSERT_NE(NULL, write);
		EXPECT_EQ(flow->path.at[write->position - 1], write->event.variant.ptwrite.ip);
	}
}

TEST_F(ptwrite, works_without_branches) {
	trace_function(&self->run, OPTIONS(.terms = "pt,ptw"), write_payloads, NULL);
	EXPECT_EQ(0, self->run.status);
	EXPECT_TRUE(has_payloads(&self->run.rec.trace, false));
}

TEST_F(ptwrite, outside_the_filter_it_runs_but_writes_nothing) {
	trace_function(&self->run, OPTIONS(.terms = "ptw",
					   .filter = filter_for("filter", turn, turn_end)),
		       write_payloads, NULL);
	EXPECT_EQ(0, self->run.status);
	EXPECT_EQ(0, flow_events_of_type(&self->run.flow, ptev_ptwrite));
}

TEST_F(ptwrite, operand_is_paged_in) {
	struct spin *untouched = shared_memory(sizeof(*untouched));
	const struct flow_event *write;

	untouched->stop = 42;
	trace_function(&self->run, OPTIONS(.terms = "ptw"), write_from, untouched);
	write = flow_event(&self->run.flow, ptev_ptwrite, 0);
	ASSERT_NE(NULL, write);
	EXPECT_EQ(42, write->event.variant.ptwrite.payload);
}

TEST_F(ptwrite, bad_operand_is_a_segmentation_fault) {
	trace_function(&self->run, OPTIONS(.terms = "ptw"), write_from, NULL);
	EXPECT_EQ(SIGSEGV, WTERMSIG(self->run.status));
}

TEST_F(ptwrite, is_left_to_the_cpu_if_the_event_lacks_ptw) {
	trace_function(&self->run, OPTIONS(), write_payloads, NULL);
	EXPECT_EQ(native_signal(), WTERMSIG(self->run.status));
	EXPECT_EQ(0, flow_events_of_type(&self->run.flow, ptev_ptwrite));
}

TEST_F(ptwrite, is_left_to_the_cpu_in_an_untraced_thread) {
	struct child child;

	child_start(&child, write_payloads, NULL);
	recorder_open(&self->run.rec, OPTIONS(.terms = "ptw"), 0);
	event_enable(self->run.rec.fd);
	child_go(&child);
	EXPECT_EQ(native_signal(), WTERMSIG(child_finish(&child)));
}

TEST_HARNESS_MAIN
