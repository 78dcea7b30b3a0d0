/* SPDX-License-Identifier: GPL-2.0 */
/* Opens events for processes that are running, and that keep forking meanwhile. */
#ifndef SOFTPT_ATTACH_H
#define SOFTPT_ATTACH_H

#include "procs.h"

struct targets {
	struct pids pids;	/* with their descendants */
	const char *cgroup;	/* or NULL */
};

struct attach {
	struct targets targets;	/* with the cgroup's directory */
	struct pids tried;	/* threads */
	struct pids refused;	/* processes */
};

struct recorder;

pid_t attach_prepare(struct attach *attach, const struct targets *targets);
void attach_open(struct recorder *recorder);
size_t attach_start(struct recorder *recorder);
void attach_newcomers(struct recorder *recorder);

#endif
