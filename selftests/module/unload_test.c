// SPDX-License-Identifier: GPL-2.0
// tags: quick long debug oldest
/* Events that meet the module as it goes or comes. */
#include "lib/child.h"
#include "lib/counter.h"
#include "lib/unloading.h"

/*
 * A software event that was in a group with a counter may go on using the counter's PMU.
 * Whether or not the module then unloads, that event must keep working.
 */
UNLOADING_FIXTURE(survivor, (void)0);

FIXTURE_VARIANT(survivor) {
	bool counter_leads;
	pid_t pid;
	int cpu;
};

FIXTURE_VARIANT_ADD(survivor, member_on_a_task) { true, 0, -1 };
FIXTURE_VARIANT_ADD(survivor, leader_on_a_task) { false, 0, -1 };
FIXTURE_VARIANT_ADD(survivor, member_on_a_cpu) { true, -1, 0 };

static void expect_to_count(struct __test_metadata *_metadata, int fd)
{
	__u64 before;

	module_unload();
	event_enable(fd);
	before = event_count(fd);
	usleep(10000);
	usleep(10000);
	EXPECT_GT(event_count(fd), before);
}

TEST_F(survivor, works_after_an_attempt_to_unload_and_then_lets_the_module_go)
{
	struct perf_event_attr ours = counter_attr(NULL, INSTRUCTIONS);
	struct perf_event_attr theirs = event_attr("software", NULL, NULL);
	int counter, clock, later;

	theirs.config = PERF_COUNT_SW_CPU_CLOCK;
	if (variant->counter_leads) {
		counter = MUST(event_open(&ours, variant->pid, variant->cpu, -1));
		clock = MUST(event_open(&theirs, variant->pid, variant->cpu, counter));
	} else {
		clock = MUST(event_open(&theirs, variant->pid, variant->cpu, -1));
		counter = MUST(event_open(&ours, variant->pid, variant->cpu, clock));
	}
	close(counter);
	expect_to_count(_metadata, clock);

	/* So must an event that never met the counter, but joined the survivor. */
	later = MUST(event_open(&theirs, variant->pid, variant->cpu, clock));
	close(clock);
	expect_to_count(_metadata, later);

	close(later);
	module_unload_when_free();
}

static long open_as_soon_as_possible(void *attr)
{
	alarm(60);
	while (event_open_errno(attr, -1, 0) == ENOENT)
		;
	return MUST(event_open(attr, -1, 0, -1));
}

UNLOADING_FIXTURE(loading, (void)0);

/* A PMU gets its old type again, and the core can find it before it is set up. */
TEST_F(loading, open_may_race_with_loading)
{
	struct perf_event_attr attr = counter_attr(NULL, INSTRUCTIONS);
	struct child child;

	for (int i = 0; i < 10; i++) {
		module_unload_when_free();
		child_start(&child, open_as_soon_as_possible, &attr);
		child_go(&child);
		ASSERT_EQ(0, module_load(self->options));
		EXPECT_EQ(0, child_finish(&child));
	}
}

TEST_HARNESS_MAIN
