// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(each_run_has_its_cache_somewhere_else)
/* A program that is executed starts warm, with its cache at a new address. */
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define RUNS	3

static void watch_children(void)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, "translate", "instructions");

	/* Each program starts cold. */
	may_step("cold", 20);
	attr.inherit = 1;
	attr.enable_on_exec = 1;
	MUST(event_open(&attr, 0, -1, -1));
	/* Or perf may swap contexts, and an exec clears the original's enable_on_exec. */
	watch(0, NULL, "gaps");
}

/* Runs progs/cache_place, which prints where its cache is, and that of each child of its own. */
static int run_cache_place(const char *name, const char *children, __u64 *place)
{
	FILE *output;
	int ends[2];
	pid_t pid;

	MUST(pipe(ends));
	pid = MUST(fork());
	if (!pid) {
		MUST(dup2(ends[1], STDOUT_FILENO));
		_exit(execl(prog_path(name), name, children, NULL));
	}
	close(ends[1]);
	output = fdopen(ends[0], "r");
	while (fscanf(output, "%llx", place) == 1)
		place++;
	fclose(output);
	return wait_for(pid);
}

TEST(each_run_has_its_cache_somewhere_else)
{
	__u64 places[RUNS] = {}, blocks[RUNS], reuses = statistic("reuses");

	watch_children();
	for (int i = 0; i < RUNS; i++) {
		blocks[i] = statistic("blocks");
		ASSERT_EQ(0, run_cache_place("cache_place", "0", &places[i]));
		blocks[i] = statistic("blocks") - blocks[i];
		EXPECT_NE(0, places[i]);
		for (int j = 0; j < i; j++)
			EXPECT_NE(places[j], places[i]);
	}
	EXPECT_EQ(RUNS - 1, statistic("reuses") - reuses);
	EXPECT_GT(blocks[0] / 5, blocks[RUNS - 1]);
}

TEST(each_child_has_its_cache_somewhere_else)
{
	__u64 places[3] = {}, reuses = statistic("reuses");

	watch_children();
	ASSERT_EQ(0, run_cache_place("cache_place", "2", places));
	EXPECT_EQ(1, statistic("reuses") - reuses);
	EXPECT_NE(places[0], places[1]);
	EXPECT_NE(places[1], places[2]);
}

TEST(without_aslr_each_run_has_its_cache_in_the_same_place)
{
	__u64 places[2] = {};

	MUST(personality(ADDR_NO_RANDOMIZE));
	watch_children();
	ASSERT_EQ(0, run_cache_place("cache_place", "0", &places[0]));
	ASSERT_EQ(0, run_cache_place("cache_place", "0", &places[1]));
	EXPECT_NE(0, places[0]);
	EXPECT_EQ(places[0], places[1]);
}

/* How many caches pass among three runs, and among two children of one run. */
static void expect_reuses(struct __test_metadata *_metadata, int among_runs, int among_children)
{
	__u64 places[3], reuses = statistic("reuses");

	watch_children();
	for (int i = 0; i < RUNS; i++)
		ASSERT_EQ(0, run_cache_place("cache_place", "0", places));
	EXPECT_EQ(among_runs, statistic("reuses") - reuses);
	reuses = statistic("reuses");
	ASSERT_EQ(0, run_cache_place("cache_place", "2", places));
	EXPECT_EQ(among_children, statistic("reuses") - reuses);
}

TEST(in_a_sandbox_a_cache_passes_only_among_the_children_of_one_exec)
{
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	expect_reuses(_metadata, 0, 1);
}

/* Their layout then says nothing of where they come from. */
TEST(in_a_sandbox_without_aslr_no_cache_passes)
{
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(personality(ADDR_NO_RANDOMIZE));
	expect_reuses(_metadata, 0, 0);
}

FIXTURE(switched_off) { };

FIXTURE_SETUP(switched_off)
{
	MUST(param_set("reuse", "N"));
}

FIXTURE_TEARDOWN(switched_off)
{
	param_set("reuse", "Y");
}

TEST_F(switched_off, no_cache_passes)
{
	expect_reuses(_metadata, 0, 0);
}

/* It lowers the limit and executes itself again, to get a layout that it accepts. */
TEST(thread_sanitizer_runs_with_an_unlimited_stack)
{
	__u64 place = 0;

	MUST(setrlimit(RLIMIT_STACK, &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY }));
	watch_children();
	EXPECT_EQ(0, run_cache_place("cache_place_tsan", "0", &place));
	EXPECT_NE(0, place);
}

TEST_HARNESS_MAIN
