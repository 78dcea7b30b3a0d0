/* SPDX-License-Identifier: GPL-2.0 */
/* Lists of running processes and threads, from /proc and the cgroup file system. */
#ifndef SOFTPT_PROCS_H
#define SOFTPT_PROCS_H

#include <sys/types.h>

#include "util/alloc.h"

struct pids {
	pid_t *at;
	size_t len, room;
};

bool pids_have(const struct pids *pids, pid_t pid);
char *procs_name(pid_t tid);
struct pids procs_threads(pid_t pid);
void procs_add_descendants(struct pids *pids);
char *procs_find_cgroup(const char *given);
void procs_each_cgroup(const char *path, void (*visit)(const char *path, void *context),
		       void *context);
void procs_add_cgroup(struct pids *pids, const char *path);

#endif
