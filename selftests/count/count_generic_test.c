// SPDX-License-Identifier: GPL-2.0
// tags: default cloud(translate)
/* With generic=1, the generic and architectural event codes open on the counting PMU. */
#include "lib/generic.h"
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
	{ PERF_TYPE_RAW, 0x5300c0, LOOP_COST(TURNS) },	/* with USR, OS, INT and EN */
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
	{ PERF_TYPE_RAW, 0x40c4 },	/* far branches */
	{ PERF_TYPE_RAW, 0x0400c0 },	/* edge */
	{ PERF_TYPE_RAW, 0x2000c0 },	/* any thread */
	{ PERF_TYPE_RAW, 0x8000c0 },	/* invert */
	{ PERF_TYPE_RAW, 0x10000c0 },	/* counter mask */
	{ PERF_TYPE_RAW, 0x1000000c0 },	/* Intel's in_tx, and bit 8 of AMD's event */
	{ PERF_TYPE_RAW, 0xc0 | 1ULL << 60 },
};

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

TEST_F(generic, a_code_means_what_the_vendor_says)
{
	int fd = MUST(open_code(&(struct code) { PERF_TYPE_RAW, 0xc4 }, false));

	/* AMD's are the taken branches, and the loop's last is not one. */
	region_count(fd, 0, work_loop, TURNS);
	EXPECT_EQ(__builtin_cpu_is("amd") ? TURNS + 1 : TURNS + 2, event_count(fd));
}

TEST_F(generic, derived_counts_have_no_number_of_their_own)
{
	struct perf_event_attr attr = counter_attr(NULL, INSTRUCTIONS);

	for (attr.config = NR_COUNTED; attr.config < NR_COUNTED + 2; attr.config++)
		EXPECT_EQ(-EINVAL, event_open(&attr, 0, -1, -1));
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
