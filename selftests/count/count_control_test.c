// SPDX-License-Identifier: GPL-2.0
// tags: quick long oldest
/* Starting, stopping and reading counters, alone and in groups. */
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/selftest.h"
#include "lib/counter.h"
#include "lib/work.h"

#define TURNS		100
#define BOTH_TIMES		(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define MANY_EVENTS	64

/* What read() returns with BOTH_TIMES. */
struct timed {
	__u64 count, enabled, running;
};

FIXTURE(control) {
	struct perf_event_attr attr;	/* of an instruction counter */
	int fd;				/* such a counter */
};

ENGINE_VARIANTS(control);

FIXTURE_SETUP(control)
{
	self->attr = counter_attr(variant->engine, INSTRUCTIONS);
	self->fd = MUST(event_open(&self->attr, 0, -1, -1));
}

FIXTURE_TEARDOWN(control)
{
	close(self->fd);
}

static struct timed read_timed(int fd)
{
	struct timed timed;

	MUST(read(fd, &timed, sizeof(timed)));
	return timed;
}

static int open_page_faults(int group_fd)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.disabled = 1,
		.exclude_kernel = 1,
	};

	return MUST(event_open(&attr, 0, -1, group_fd));
}

TEST_F(control, counts_only_while_enabled_and_adds_up)
{
	work_loop((void *)TURNS);
	EXPECT_EQ(0, event_count(self->fd));
	region_count(self->fd, 0, work_loop, TURNS);
	work_loop((void *)TURNS);
	EXPECT_EQ(LOOP_COST(TURNS), event_count(self->fd));
	region_count(self->fd, 0, work_loop, TURNS);
	EXPECT_EQ(2 * LOOP_COST(TURNS), event_count(self->fd));
}

TEST_F(control, a_running_counter_reads_exactly)
{
	__u64 before, after;
	struct region between_reads = {
		.begin = { SYS_read, { self->fd, (long)&before, sizeof(before) } },
		.end = { SYS_read, { self->fd, (long)&after, sizeof(after) } },
		.work = work_loop,
		.arg = (void *)TURNS,
	};

	event_enable(self->fd);
	MUST(region_run(&between_reads));
	EXPECT_EQ(LOOP_COST(TURNS), after - before);
}

TEST_F(control, reset_zeroes_a_running_and_a_stopped_counter)
{
	struct region after_reset = {
		.begin = { SYS_ioctl, { self->fd, PERF_EVENT_IOC_RESET } },
		.end = { SYS_ioctl, { self->fd, PERF_EVENT_IOC_DISABLE } },
		.work = work_loop,
		.arg = (void *)TURNS,
	};

	event_enable(self->fd);
	MUST(region_run(&after_reset));
	EXPECT_EQ(LOOP_COST(TURNS), event_count(self->fd));
	MUST(ioctl(self->fd, PERF_EVENT_IOC_RESET, 0));
	EXPECT_EQ(0, event_count(self->fd));
}

TEST_F(control, ioctls_reach_the_members_only_with_the_group_flag)
{
	int member = counter_open(variant->engine, CONDITIONAL_BRANCHES, self->fd);

	region_count(self->fd, 0, work_loop, TURNS);
	EXPECT_EQ(0, event_count(member));

	region_count(self->fd, PERF_IOC_FLAG_GROUP, work_loop, TURNS);
	EXPECT_EQ(TURNS, event_count(member));

	region_count(self->fd, 0, work_loop, TURNS);
	EXPECT_EQ(TURNS, event_count(member));
	EXPECT_EQ(3 * LOOP_COST(TURNS), event_count(self->fd));

	MUST(ioctl(self->fd, PERF_EVENT_IOC_RESET, 0));
	EXPECT_EQ(TURNS, event_count(member));
	MUST(ioctl(self->fd, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP));
	EXPECT_EQ(0, event_count(member));
}

TEST_F(control, a_member_counts_only_while_its_leader_is_enabled)
{
	int member = counter_open(variant->engine, INSTRUCTIONS, self->fd);

	region_count(member, 0, work_loop, TURNS);
	EXPECT_EQ(0, event_count(member));
	event_enable(self->fd);
	region_count(member, 0, work_loop, TURNS);
	EXPECT_EQ(LOOP_COST(TURNS), event_count(member));
}

TEST_F(control, a_software_event_can_be_a_member_or_the_leader)
{
	int software_member = open_page_faults(self->fd);
	int software_leader = open_page_faults(-1);
	int member = counter_open(variant->engine, CONDITIONAL_BRANCHES, software_leader);

	/* The ioctl enables the members after their leader, which is running by then. */
	region_count(self->fd, PERF_IOC_FLAG_GROUP, work_kernel_entries, TURNS);
	region_count(software_leader, PERF_IOC_FLAG_GROUP, work_kernel_entries, TURNS);

	/* Each turn faults once. */
	EXPECT_LE(TURNS, event_count(software_member));
	EXPECT_LE(TURNS, event_count(software_leader));
	EXPECT_EQ(TURNS, event_count(member));
}

TEST_F(control, a_group_is_read_at_once_with_ids_and_times)
{
	struct {
		__u64 nr, enabled, running;
		struct {
			__u64 count, id;
		} events[2];
	} group;
	int fds[2];
	__u64 id;

	self->attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | BOTH_TIMES;
	fds[0] = MUST(event_open(&self->attr, 0, -1, -1));
	fds[1] = counter_open(variant->engine, CONDITIONAL_BRANCHES, fds[0]);
	region_count(fds[0], PERF_IOC_FLAG_GROUP, work_loop, TURNS);

	ASSERT_EQ(sizeof(group), read(fds[0], &group, sizeof(group)));
	EXPECT_EQ(2, group.nr);
	EXPECT_LT(0, group.enabled);
	EXPECT_EQ(group.enabled, group.running);
	EXPECT_EQ(LOOP_COST(TURNS), group.events[0].count);
	EXPECT_EQ(TURNS, group.events[1].count);
	for (int i = 0; i < 2; i++) {
		MUST(ioctl(fds[i], PERF_EVENT_IOC_ID, &id));
		EXPECT_EQ(id, group.events[i].id);
	}
}

TEST_F(control, time_passes_only_while_enabled)
{
	struct timed first;
	int fd;

	self->attr.read_format = BOTH_TIMES;
	fd = MUST(event_open(&self->attr, 0, -1, -1));
	EXPECT_EQ(0, read_timed(fd).enabled);
	region_count(fd, 0, work_loop, TURNS);
	first = read_timed(fd);
	EXPECT_LT(0, first.enabled);
	EXPECT_EQ(first.enabled, first.running);
	work_loop((void *)TURNS);
	EXPECT_EQ(first.enabled, read_timed(fd).enabled);
}

TEST_F(control, a_pinned_counter_counts)
{
	int fd;

	self->attr.pinned = 1;
	fd = MUST(event_open(&self->attr, 0, -1, -1));
	region_count(fd, 0, work_loop, TURNS);
	EXPECT_EQ(LOOP_COST(TURNS), event_count(fd));
}

TEST_F(control, counting_both_modes_counts_user_mode)
{
	int fd;

	self->attr.exclude_kernel = 0;
	fd = MUST(event_open(&self->attr, 0, -1, -1));
	region_count(fd, 0, work_loop, TURNS);
	EXPECT_EQ(LOOP_COST(TURNS), event_count(fd));
}

/* A client that honours the mmap page must not try RDPMC. */
TEST_F(control, the_mmap_page_offers_no_hardware_counter)
{
	struct ring ring;

	MUST(ring_map(&ring, self->fd, PAGE_BYTES));
	event_enable(self->fd);
	EXPECT_EQ(0, ring.page->index);
	EXPECT_EQ(0, !!ring.page->cap_user_rdpmc);
}

TEST_F(control, prctl_runs_64_counters_and_a_trace_without_multiplexing)
{
	struct region all_events = {
		.begin = { SYS_prctl, { PR_TASK_PERF_EVENTS_ENABLE } },
		.end = { SYS_prctl, { PR_TASK_PERF_EVENTS_DISABLE } },
		.work = work_memory,
		.arg = (void *)TURNS,
	};
	int fds[MANY_EVENTS - 1];	/* the fixture has one more */
	struct counters reference;
	struct counts expected;
	struct recorder rec;
	struct flow flow;

	counters_open(&reference, variant->engine, 0, false);
	region_count(reference.fds[0], 0, work_memory, TURNS);
	expected = counters_take(&reference);
	counters_close(&reference);

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct perf_event_attr attr = counter_attr(variant->engine, i % NR_COUNTED);

		attr.read_format = BOTH_TIMES;
		fds[i] = MUST(event_open(&attr, 0, -1, -1));
	}
	recorder_open(&rec, OPTIONS(), 0);
	MUST(region_run(&all_events));
	recorder_stop(&rec);

	decode_flow(&flow, &rec.trace, 0);
	EXPECT_EQ(expected.of[INSTRUCTIONS], flow.path.count);
	EXPECT_EQ(expected.of[INSTRUCTIONS], event_count(self->fd));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		struct timed timed = read_timed(fds[i]);

		EXPECT_EQ(expected.of[i % NR_COUNTED], timed.count);
		EXPECT_EQ(timed.enabled, timed.running);
	}
}

/* A second counter that asks for the step engine moves the whole thread to it and back. */
TEST_F(control, another_counter_coming_and_going_changes_no_count)
{
	int stepped = counter_open("step", CONDITIONAL_BRANCHES, -1);
	struct region inner = {
		.begin = { SYS_ioctl, { stepped, PERF_EVENT_IOC_ENABLE } },
		.end = { SYS_ioctl, { stepped, PERF_EVENT_IOC_DISABLE } },
		.work = work_loop,
		.arg = (void *)TURNS,
	};
	struct path path;

	region_count(self->fd, 0, region_run, (long)&inner);
	EXPECT_EQ(TURNS, event_count(stepped));
	region_step(&path, region_run, (long)&inner);
	EXPECT_EQ(path.count, event_count(self->fd));
}

TEST_HARNESS_MAIN
