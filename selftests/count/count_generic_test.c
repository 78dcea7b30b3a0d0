// SPDX-License-Identifier: GPL-2.0
/* With generic=1, the generic and architectural event codes open on the counting PMU. */
#include "lib/selftest.h"
#include "lib/counter.h"
#include "lib/work.h"

#define TURNS 100

struct code {
	__u32 type;
	__u64 config;
	__u64 count;	/* of a region around work_loop(TURNS) */
};

static const struct code supported[] = {
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, LOOP_COST(TURNS) },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, TURNS + 2 },
	{ PERF_TYPE_RAW, 0xc0, LOOP_COST(TURNS) },
	{ PERF_TYPE_RAW, 0xc4, TURNS + 2 },
};

static const struct code unsupported[] = {
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ PERF_TYPE_HARDWARE, 0xc0 },
	{ PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1D },
	{ PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1I },
	{ PERF_TYPE_RAW, 0x01 },
	{ PERF_TYPE_RAW, 0x3c },	/* cycles */
	{ PERF_TYPE_RAW, 0xc5 },	/* mispredictions */
	{ PERF_TYPE_RAW, 0x01c4 },	/* a unit mask selects some of the branches */
};

FIXTURE(generic) {
	char *old_generic, *old_engine;
};

ENGINE_VARIANTS(generic);

/* These codes have no room for the engine, so the module parameter chooses it. */
FIXTURE_SETUP(generic)
{
	char type[16];

	if (!pmu_read("cpu", "type", type, sizeof(type)) ||
	    !pmu_read("cpu_core", "type", type, sizeof(type)))
		SKIP(return, "the CPU's own PMU serves the generic events");
	self->old_generic = param_get("generic");
	self->old_engine = param_get("engine");
	MUST(param_set("generic", "1"));
	MUST(param_set("engine", variant->engine));
}

FIXTURE_TEARDOWN(generic)
{
	if (!self->old_generic)
		return;
	MUST(param_set("generic", self->old_generic));
	MUST(param_set("engine", self->old_engine));
}

static int open_code(const struct code *code, bool inherit)
{
	struct perf_event_attr attr = counter_attr(NULL, INSTRUCTIONS);

	attr.type = code->type;
	attr.config = code->config;
	attr.inherit = inherit;
	return event_open(&attr, 0, -1, -1);
}

TEST_F(generic, instructions_and_branches_count)
{
	for (size_t i = 0; i < ARRAY_SIZE(supported); i++) {
		int fd = open_code(&supported[i], false);

		ASSERT_LE(0, fd) TH_LOG("code %zu", i);
		region_count(fd, 0, work_loop, TURNS);
		EXPECT_EQ(supported[i].count, event_count(fd));
	}
}

TEST_F(generic, nothing_else_is_invented)
{
	for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++) {
		EXPECT_EQ(-ENOENT, open_code(&unsupported[i], false))
			TH_LOG("code %zu", i);
	}
}

TEST_F(generic, nothing_opens_without_the_parameter)
{
	MUST(param_set("generic", "0"));
	for (size_t i = 0; i < ARRAY_SIZE(supported); i++) {
		EXPECT_EQ(-ENOENT, open_code(&supported[i], false))
			TH_LOG("code %zu", i);
	}
}

/* A child's copy of the event is opened anew, and a refusal would fail the fork. */
TEST_F(generic, an_open_event_is_inherited_after_the_parameter_is_cleared)
{
	int fd = MUST(open_code(&supported[0], true));

	MUST(param_set("generic", "0"));
	region_count(fd, 0, work_spawn, SIGCHLD);
	EXPECT_EQ(SPAWN_PARENT_COST + SPAWN_CHILD_COST, event_count(fd));
}

TEST_HARNESS_MAIN
