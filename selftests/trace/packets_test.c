// SPDX-License-Identifier: GPL-2.0
/* Which packets the stream holds, for each setting that selects them. */
#include <sys/mman.h>

#include "lib/branches.h"
#include "lib/selftest.h"
#include "lib/workloads.h"

FIXTURE(packets) {
	struct run run;
	struct packets list;
};

ENGINE_VARIANTS(packets);

FIXTURE_SETUP(packets) {
}

FIXTURE_TEARDOWN(packets) {
	packets_free(&self->list);
	run_free(&self->run);
}

#define RECORD(fn, arg, ...) ({								\
	trace_function(&self->run, OPTIONS(__VA_ARGS__), fn, arg);			\
	decode_packets(&self->list, &self->run.rec.trace);				\
})

#define COUNT(type) packets_of_type(&self->list, type)

/* The TNT bits in order, as 'T' and 'N'. */
static char *tnt_bits(const struct packets *list)
{
	struct bytes bits = {};

	for (size_t i = 0; i < list->count; i++) {
		const struct pt_packet_tnt *tnt = &list->at[i].payload.tnt;

		if (list->at[i].type != ppt_tnt_8 && list->at[i].type != ppt_tnt_64)
			continue;
		for (int bit = tnt->bit_size - 1; bit >= 0; bit--)
			APPEND(&bits, tnt->payload >> bit & 1 ? 'T' : 'N');
	}
	APPEND(&bits, '\0');
	return (char *)bits.at;
}

/* The event of a type that directly follows the first visit to @ip. */
static const struct pt_event *event_after(const struct flow *flow, __u64 ip, enum pt_event_type type)
{
	size_t position = path_find(&flow->path, 0, ip) + 1;
	const struct flow_event *found;

	for (size_t i = 0; (found = flow_event(flow, type, i)); i++) {
		if (found->position == position)
			return &found->event;
	}
	return NULL;
}

TEST_F(packets, stream_starts_with_a_psb) {
	RECORD(turns, TIMES(1));
	ASSERT_LT(16, self->run.rec.trace.count);
	EXPECT_EQ(0, memcmp(self->run.rec.trace.at, "\x02\x82\x02\x82\x02\x82\x02\x82", 8));
	EXPECT_EQ(COUNT(ppt_psb), COUNT(ppt_psbend));
	EXPECT_LT(0, COUNT(ppt_mode));
	EXPECT_EQ(COUNT(ppt_tip_pge), COUNT(ppt_tip_pgd));
}

TEST_F(packets, timing_packets_are_off_by_default) {
	RECORD(turns, TIMES(100));
	EXPECT_EQ(0, COUNT(ppt_tsc) + COUNT(ppt_mtc) + COUNT(ppt_tma) + COUNT(ppt_cyc));
}

TEST_F(packets, jcc_to_the_next_instruction_shows_its_condition) {
	RECORD(jcc_to_next, NULL, .terms = "noretcomp",
	       .filter = filter_for("filter", jcc_to_next, jcc_to_next_end));
	EXPECT_STREQ("TNNTTN", tnt_bits(&self->list));
}

TEST_F(packets, returns_are_compressed) {
	RECORD(turns, TIMES(200), .terms = "compact,psb_period=5");
	EXPECT_LE(200, COUNT(ppt_tip));
	EXPECT_GT(250, COUNT(ppt_tip));
}

TEST_F(packets, noretcomp_gives_each_return_a_tip) {
	RECORD(turns, TIMES(200), .terms = "noretcomp");
	EXPECT_LE(400, COUNT(ppt_tip));
}

TEST_F(packets, nearby_targets_take_16_bits) {
	size_t compressed = 0;

	RECORD(turns, TIMES(200), .terms = "compact,psb_period=5");
	for (size_t i = 0; i < self->list.count; i++) {
		compressed += self->list.at[i].type == ppt_tip &&
			      self->list.at[i].payload.ip.ipc == pt_ipc_update_16;
	}
	EXPECT_LE(199, compressed);
}

/* Even below 4 GiB, where it could be shorter: perf would combine it with an earlier address. */
TEST_F(packets, address_in_a_psb_is_not_compressed) {
	char *const argv[] = { prog_path("fib_static"), "17", NULL };
	size_t addresses = 0;
	bool in_psb = false;

	trace_program(&self->run, OPTIONS(.terms = "noretcomp"), argv);
	decode_packets(&self->list, &self->run.rec.trace);
	for (size_t i = 0; i < self->list.count; i++) {
		const struct pt_packet *packet = &self->list.at[i];

		in_psb = packet->type == ppt_psb || (in_psb && packet->type != ppt_psbend);
		if (in_psb && packet->type == ppt_fup) {
			ASSERT_EQ(pt_ipc_sext_48, packet->payload.ip.ipc);
			addresses++;
		}
	}
	EXPECT_LT(0, addresses);
}

TEST_F(packets, system_call_is_a_bare_pgd) {
	const struct pt_event *stop;

	RECORD(one_syscall, NULL);
	stop = event_after(&self->run.flow, ADDR(after_syscall) - 2, ptev_disabled);
	ASSERT_NE(NULL, stop);
	EXPECT_TRUE(!!stop->ip_suppressed);
}

TEST_F(packets, page_fault_is_a_fup_at_the_instruction) {
	struct spin *untouched = shared_memory(sizeof(*untouched));
	const struct flow_event *stop;
	size_t at_store = 0;

	/* Shared pages are not mapped into a child until it touches them. */
	spin_stop(untouched);
	RECORD(spin, untouched);
	for (size_t i = 0; (stop = flow_event(&self->run.flow, ptev_async_disabled, i)); i++)
		at_store += stop->event.variant.async_disabled.at == ADDR(spin_store);
	EXPECT_LE(1, at_store);
}

/* A PSB is due every 2 KiB << psb_period, and may come earlier. */
TEST_F(packets, psb_period_bounds_the_distance_between_psbs) {
	const size_t slack = 128;
	size_t longest[3] = {};

	for (int period = 0; period < 3; period++) {
		size_t distance = 0;
		char terms[32];

		snprintf(terms, sizeof(terms), "noretcomp,psb_period=%d", period);
		RECORD(turns, TIMES(6000), .terms = terms);
		for (size_t i = 0; i < self->list.count; i++) {
			distance = self->list.at[i].type == ppt_psb ? 0 :
				   distance + self->list.at[i].size;
			if (distance > longest[period])
				longest[period] = distance;
		}
		EXPECT_GE((KIB(2) << period) + slack, longest[period]);
	}
	EXPECT_LT(KIB(2) + slack, longest[2]);
}

TEST_F(packets, pt_alone_turns_branches_off) {
	RECORD(turns, TIMES(100), .terms = "pt,tsc");
	EXPECT_LT(0, COUNT(ppt_tsc));
	EXPECT_EQ(0, COUNT(ppt_tnt_8) + COUNT(ppt_tnt_64) + COUNT(ppt_tip) + COUNT(ppt_fup));
	EXPECT_EQ(0, COUNT(ppt_tip_pge) + COUNT(ppt_tip_pgd));
}

TEST_F(packets, pt_with_branch_keeps_branches) {
	EXPECT_TRUE(traces_as_stepped(OPTIONS(.terms = "pt,branch"), calls, NULL));
}

TEST_HARNESS_MAIN
