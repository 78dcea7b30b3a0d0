/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wakes the recorder when a process may have entered a cgroup.  inotify reports a write to
 * cgroup.procs.  Nothing reports CLONE_INTO_CGROUP, so we also wake up at each exec in the cgroup,
 * and at an interval for a process that is cloned into it and never execs.
 */
#ifndef SOFTPT_CGROUP_WATCH_H
#define SOFTPT_CGROUP_WATCH_H

#include "events.h"

struct cgroup_watch {
	const char *path;
	int inotify;
	DECLARE_VECTOR(int, exec_fds);		/* an event for each CPU */
	DECLARE_VECTOR(struct softpt_ring *, exec_rings);
	u64 next_scan_ns;
};

void cgroup_watch_open(struct cgroup_watch *watch, const char *path, const struct events *events);
bool cgroup_watch_poll(struct cgroup_watch *watch);

#endif
