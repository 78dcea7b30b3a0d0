/* SPDX-License-Identifier: GPL-2.0 */
/* Gives events to processes that are running, and go on forking meanwhile. */
#ifndef SOFTPT_ATTACH_H
#define SOFTPT_ATTACH_H

#include "procs.h"
#include "recorder.h"

struct targets {
	struct pids pids;	/* with their descendants */
	const char *cgroup;	/* or NULL; its directory, after attach_prepare() */
};

pid_t attach_prepare(struct targets *targets);
void attach_open(struct recorder *recorder, const struct targets *targets);
size_t attach_start(struct recorder *recorder, const struct targets *targets);
void attach_newcomers(struct recorder *recorder, const struct targets *targets);

#endif
