/* SPDX-License-Identifier: GPL-2.0 */
/* A path is the address of each instruction that a thread executed, in order. */
#ifndef SELFTESTS_PATH_H
#define SELFTESTS_PATH_H

#include "util.h"

struct path {
	__u64 *at;
	size_t count, capacity;
};

/* How often the instruction at @ip ran. */
size_t path_visits(const struct path *path, __u64 ip);

/* The index of the first visit to @ip at or after @from, or @path->count. */
size_t path_find(const struct path *path, size_t from, __u64 ip);

/* Keeps what lies from the first visit to @first until just before the next visit to @end. */
void path_crop(struct path *path, __u64 first, __u64 end);

/* Keeps the instructions at addresses in [@low, @high). */
void path_keep_range(struct path *path, __u64 low, __u64 high);

/* Prints where the paths first differ, if they do. An empty path equals nothing. */
bool path_equal(const struct path *expected, const struct path *seen);

void path_free(struct path *path);

#endif
