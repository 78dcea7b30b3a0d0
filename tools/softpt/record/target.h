/* SPDX-License-Identifier: GPL-2.0 */
/* The files of a running process, whose paths can mean others to us: it may be in a container. */
#ifndef SOFTPT_TARGET_H
#define SOFTPT_TARGET_H

#include <sys/types.h>

#include "perfdata/format.h"

int target_watch(pid_t pid);
int target_open(pid_t pid, const char *path);
char *target_fd_path(int fd);
int target_read(int handle);
int target_open_mapped(pid_t tid, const struct mmap2_record *mapping, bool *ours);
pid_t target_inner_pid(pid_t pid);

#endif
