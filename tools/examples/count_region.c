// SPDX-License-Identifier: GPL-2.0
/*
 * Count a region of code with a group of counters. Each repeat is the difference
 * of two readings. The first one also pays for lazy binding, so a benchmark
 * wants the minimum.
 */
#include <stdlib.h>

#include "pmu.h"

#define REPEATS		5
#define NR_EVENTS	4
#define NR_KEYS		32

static const char *const events[NR_EVENTS] = { "instructions", "branches", "loads", "stores" };

/* What read() returns with PERF_FORMAT_GROUP. */
struct reading {
	__u64 nr;
	__u64 count[NR_EVENTS];
};

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void region(void)
{
	int keys[NR_KEYS];

	for (int i = 0; i < NR_KEYS; i++)
		keys[i] = i * 13 % NR_KEYS;
	qsort(keys, NR_KEYS, sizeof(keys[0]), compare);
}

static int open_group(void)
{
	int leader = -1;

	for (int i = 0; i < NR_EVENTS; i++) {
		struct perf_event_attr attr = softcount_attr(events[i]);
		int fd;

		attr.read_format = PERF_FORMAT_GROUP;
		attr.disabled = !i;	/* the members follow their leader */
		fd = event_open(&attr, leader);
		if (!i)
			leader = fd;
	}
	return leader;
}

static void read_group(int leader, struct reading *reading)
{
	if (read(leader, reading, sizeof(*reading)) != sizeof(*reading))
		err(1, "read");
}

int main(void)
{
	__u64 first[NR_EVENTS], min[NR_EVENTS], sum[NR_EVENTS] = {};
	struct reading before, after;
	int leader = open_group();

	event_ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
	for (int repeat = 0; repeat < REPEATS; repeat++) {
		read_group(leader, &before);
		region();
		read_group(leader, &after);

		for (int i = 0; i < NR_EVENTS; i++) {
			__u64 difference = after.count[i] - before.count[i];

			if (!repeat)
				first[i] = difference;
			if (!repeat || difference < min[i])
				min[i] = difference;
			sum[i] += difference;
		}
	}
	event_ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);

	printf("%-14s %8s %8s %8s\n", "event", "first", "minimum", "sum");
	for (int i = 0; i < NR_EVENTS; i++)
		printf("%-14s %8llu %8llu %8llu\n", events[i], first[i], min[i], sum[i]);
	return 0;
}
