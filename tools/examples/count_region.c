// SPDX-License-Identifier: GPL-2.0
/*
 * Count a region of code, several times. The first time also pays for lazy binding,
 * so a benchmark wants the minimum.
 */
#include <err.h>
#include <inttypes.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <stdlib.h>

#define REPEATS		5
#define NR_EVENTS	4
#define NR_KEYS		32

static const char *const names[NR_EVENTS] = { "instructions", "branches", "loads", "stores" };
static const enum softpt_event events[NR_EVENTS] = {
	SOFTPT_INSTRUCTIONS, SOFTPT_BRANCHES, SOFTPT_LOADS, SOFTPT_STORES
};

static void check(int error)
{
	if (error)
		errx(1, "%s", softpt_strerror(error));
}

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

int main(void)
{
	uint64_t counts[NR_EVENTS], first[NR_EVENTS], min[NR_EVENTS], sum[NR_EVENTS] = {};
	struct softpt_counters *counters;

	check(softpt_counters_open(events, NR_EVENTS, NULL, &counters));
	for (int repeat = 0; repeat < REPEATS; repeat++) {
		check(softpt_counters_start(counters));
		region();
		check(softpt_counters_stop(counters, counts));

		for (int i = 0; i < NR_EVENTS; i++) {
			if (!repeat)
				first[i] = counts[i];
			if (!repeat || counts[i] < min[i])
				min[i] = counts[i];
			sum[i] += counts[i];
		}
	}
	softpt_counters_close(counters);

	printf("%-14s %8s %8s %8s\n", "event", "first", "minimum", "sum");
	for (int i = 0; i < NR_EVENTS; i++)
		printf("%-14s %8" PRIu64 " %8" PRIu64 " %8" PRIu64 "\n", names[i], first[i], min[i],
		       sum[i]);
	return 0;
}
