// SPDX-License-Identifier: GPL-2.0
// tags: default per-kernel(translate)
/* A reader that sets aux_head to 0, as honggfuzz does after each input, gets only new trace. */
#include "lib/selftest.h"
#include "lib/workloads.h"

#define TURNS	20
#define INPUTS	50

FIXTURE(rewind) {
	struct recorder rec;
	struct child child;
};

ENGINE_VARIANTS(rewind);

FIXTURE_SETUP(rewind) {
	child_start(&self->child, turns, TIMES(TURNS));
}

FIXTURE_TEARDOWN(rewind) {
	EXPECT_EQ(0, child_finish(&self->child));
}

static void run_input(struct recorder *rec, struct child *child)
{
	event_enable(rec->fd);
	child_run(child, 1);
	event_disable(rec->fd);
}

/* The turns from the start of the area up to aux_head, which is what honggfuzz decodes. */
static size_t turns_up_to_head(const struct recorder *rec, const struct child *child)
{
	struct bytes trace = { .at = rec->aux, .count = rec->ring.page->aux_head };
	struct flow flow;
	size_t count;

	decode_flow(&flow, &trace, child->pid);
	REQUIRE(!flow.errors && !flow_events_of_type(&flow, ptev_overflow));
	count = path_visits(&flow.path, ADDR(turn));
	flow_free(&flow);
	return count;
}

TEST_F(rewind, each_input_is_decoded_once) {
	recorder_open(&self->rec, OPTIONS(.snapshot = true, .terms = "noretcomp"), self->child.pid);
	for (int i = 0; i < INPUTS; i++) {
		run_input(&self->rec, &self->child);
		ASSERT_EQ(TURNS, turns_up_to_head(&self->rec, &self->child));
		self->rec.ring.page->aux_head = 0;
	}
}

TEST_F(rewind, the_new_stream_goes_on_until_the_next_rewind) {
	recorder_open(&self->rec, OPTIONS(.snapshot = true, .terms = "tsc"), self->child.pid);
	for (int i = 0; i < 9; i++) {
		if (i % 3 == 0)
			self->rec.ring.page->aux_head = 0;
		run_input(&self->rec, &self->child);
		ASSERT_EQ((i % 3 + 1) * TURNS, turns_up_to_head(&self->rec, &self->child));
	}
}

TEST_F(rewind, any_other_head_is_ignored) {
	static const __u64 heads[] = { 1, MIB(1), 1ULL << 32, 1ULL << 63, ~0ULL };

	recorder_open(&self->rec, OPTIONS(.snapshot = true), self->child.pid);
	for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
		run_input(&self->rec, &self->child);
		self->rec.ring.page->aux_head = heads[i];
	}
	run_input(&self->rec, &self->child);
	EXPECT_EQ((ARRAY_SIZE(heads) + 1) * TURNS, turns_up_to_head(&self->rec, &self->child));
}

TEST_F(rewind, a_queue_loses_nothing) {
	recorder_open(&self->rec, OPTIONS(), self->child.pid);
	run_input(&self->rec, &self->child);
	self->rec.ring.page->aux_head = 0;
	run_input(&self->rec, &self->child);
	EXPECT_EQ(2 * TURNS, turns_up_to_head(&self->rec, &self->child));
}

TEST_HARNESS_MAIN
