/* SPDX-License-Identifier: GPL-2.0 */
/* The counting PMU's events, alone and as a group of all of them. */
#ifndef SELFTESTS_COUNTER_H
#define SELFTESTS_COUNTER_H

#include "event.h"

/* In the order of their event numbers. */
enum counted {
	INSTRUCTIONS,
	BRANCHES,
	BRANCHES_TAKEN,
	CONDITIONAL_BRANCHES,
	CALLS,
	RETURNS,
	INDIRECT_BRANCHES,
	LOADS,
	STORES,
	NR_COUNTED
};

extern const char *const counted_names[NR_COUNTED];

struct counts {
	__u64 of[NR_COUNTED];
};

/* A counter for each event, in one group. Enabling @fds[0] starts them all. */
struct counters {
	int fds[NR_COUNTED];
};

/* A disabled counter. */
struct perf_event_attr counter_attr(const char *engine, enum counted event);

/* Opens it on the caller, in the group of @group_fd unless that is -1. */
int counter_open(const char *engine, enum counted event, int group_fd);

/* With @on_exec, they start at the next exec of @pid. */
void counters_open(struct counters *counters, const char *engine, pid_t pid, bool on_exec);

/* Reads the counters and resets them. */
struct counts counters_take(const struct counters *counters);
void counters_close(struct counters *counters);

/* Prints each count that differs, after @what. */
bool counts_equal(const char *what, struct counts expected, struct counts seen);

#endif
