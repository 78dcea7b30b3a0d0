/* SPDX-License-Identifier: GPL-2.0 */
/* Saves /tmp/perf-PID.map, which by the time of a report may be gone, or another process's. */
#ifndef SOFTPT_PERF_MAPS_H
#define SOFTPT_PERF_MAPS_H

#include <sys/types.h>

#include "record/sink.h"

struct perf_map {
	pid_t pid;
	pid_t inner_pid;	/* in its own namespace */
	int tmp;		/* its /tmp, or -1 if that is ours */
	uid_t user;
	time_t started;
	bool delivered;		/* by perf_maps_deliver() */
};

struct perf_maps {
	struct perf_map *at;
	size_t len, room;
};

void perf_maps_note(struct perf_maps *maps, pid_t pid);
void perf_maps_deliver(struct perf_maps *maps, pid_t pid, struct sink *sink);
void perf_maps_save(const struct perf_maps *maps, struct sink *sink);

#endif
