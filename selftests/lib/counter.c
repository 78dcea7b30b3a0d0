// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "counter.h"
#include "sysfs.h"

const char *const counted_names[NR_COUNTED] = {
	[INSTRUCTIONS] = "instructions",
	[BRANCHES] = "branches",
	[BRANCHES_TAKEN] = "branches-taken",
	[CONDITIONAL_BRANCHES] = "conditional-branches",
	[CALLS] = "calls",
	[RETURNS] = "returns",
	[INDIRECT_BRANCHES] = "indirect-branches",
	[LOADS] = "loads",
	[STORES] = "stores",
};

struct perf_event_attr counter_attr(const char *engine, enum counted event)
{
	return event_attr(COUNT_PMU, engine, counted_names[event]);
}

int counter_open(const char *engine, enum counted event, int group_fd)
{
	struct perf_event_attr attr = counter_attr(engine, event);

	return MUST(event_open(&attr, 0, -1, group_fd));
}

void counters_open(struct counters *counters, const char *engine, pid_t pid, bool on_exec)
{
	for (int i = 0; i < NR_COUNTED; i++) {
		struct perf_event_attr attr = counter_attr(engine, i);

		attr.disabled = !i;
		attr.enable_on_exec = !i && on_exec;
		counters->fds[i] = MUST(event_open(&attr, pid, -1, i ? counters->fds[0] : -1));
	}
}

struct counts counters_take(const struct counters *counters)
{
	struct counts counts;

	for (int i = 0; i < NR_COUNTED; i++)
		counts.of[i] = event_count(counters->fds[i]);
	MUST(ioctl(counters->fds[0], PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP));
	return counts;
}

void counters_close(struct counters *counters)
{
	for (int i = 0; i < NR_COUNTED; i++)
		close(counters->fds[i]);
}

bool counts_equal(const char *what, struct counts expected, struct counts seen)
{
	bool equal = true;

	for (int i = 0; i < NR_COUNTED; i++) {
		if (expected.of[i] == seen.of[i])
			continue;
		fprintf(stderr, "# %s: expected %llu %s, saw %llu\n", what, expected.of[i],
			counted_names[i], seen.of[i]);
		equal = false;
	}
	return equal;
}
