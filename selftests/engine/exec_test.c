// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(each_run_has_its_cache_somewhere_else)
/* A program that is executed gets a cache of its own, at a new address. */
#include <sys/personality.h>
#include <sys/resource.h>

#include "lib/proc.h"
#include "lib/selftest.h"
#include "lib/watch.h"

#define RUNS	3

static void watch_children(void)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, "translate", "instructions");

	/* Each program starts cold, and asks the CPU for its features. */
	may_step("cold", 20);
	may_step("instruction", 600);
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
	__u64 places[RUNS] = {}, reuses = statistic("reuses");

	watch_children();
	for (int i = 0; i < RUNS; i++) {
		ASSERT_EQ(0, run_cache_place("cache_place", "0", &places[i]));
		EXPECT_NE(0, places[i]);
		for (int j = 0; j < i; j++)
			EXPECT_NE(places[j], places[i]);
	}
	EXPECT_EQ(reuses, statistic("reuses"));
}

/* Their layout then says nothing of where they come from. */
TEST(without_aslr_not_even_siblings_pass_a_cache_on)
{
	__u64 places[3] = {};

	watch_children();
	ASSERT_EQ(0, run_cache_place("cache_place", "2", places));
	EXPECT_EQ(places[1], places[2]);

	MUST(personality(ADDR_NO_RANDOMIZE));
	ASSERT_EQ(0, run_cache_place("cache_place", "2", places));
	EXPECT_NE(places[1], places[2]);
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
