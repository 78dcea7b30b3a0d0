/* SPDX-License-Identifier: GPL-2.0 */
/* What /proc says about a task. */
#ifndef SELFTESTS_PROC_H
#define SELFTESTS_PROC_H

#include "util.h"

/* Polls until @condition holds, and dies if it has not within a minute. */
#define WAIT_UNTIL(condition)								\
	for (__u64 since_ = now_ns(); !(condition);)					\
		wait_a_moment(since_, #condition)
void wait_a_moment(__u64 since, const char *condition);

/* The letter that ps shows, such as 'S' or 'T'. */
char task_state(pid_t pid);

static inline void wait_for_state(pid_t pid, char state)
{
	WAIT_UNTIL(task_state(pid) == state);
}

/* Can this process write its own read-only pages through /proc/self/mem? */
#define NO_FORCED_WRITES "[linux>=6.12] only a debugger may force a write through /proc"
bool can_force_writes(void);

/* Writes to read-only memory through /proc/self/mem, or dies. */
void force_write(void *at, const void *bytes, size_t size);

struct mapping {
	__u8 *start;
	size_t size;
	bool writable;
};

/* Lists up to @max of the mappings that belong to the code cache, and returns how many. */
size_t cache_mappings(pid_t pid, struct mapping *mappings, size_t max);

/* Most of such a mapping is holes. Lists up to @max runs of pages in one of the caller's own. */
size_t mapped_runs(const struct mapping *mapping, struct mapping *runs, size_t max);

/* The number after "@key" in a file of "key value" lines, such as /proc/meminfo. */
__u64 keyed_number(const char *path, const char *key);

#endif
