/* SPDX-License-Identifier: GPL-2.0 */
/* A function call between two system calls, at a known cost in instructions. */
#ifndef SELFTESTS_REGION_H
#define SELFTESTS_REGION_H

#include "child.h"
#include "path.h"

/* What a region adds to its work: from the first system call's return into the second. */
#define REGION_COST	7

struct region_syscall {
	long number, args[3];
};

struct region {
	struct region_syscall begin, end;
	child_fn work;
	void *arg;
};

/* Takes a struct region. */
long region_run(void *region);

/* Runs @work between the ENABLE and DISABLE ioctls, which get @flags. */
void region_count(int fd, unsigned long flags, child_fn work, long arg);

/* What a ptrace single-stepper sees of such a region. */
void region_step(struct path *path, child_fn work, long arg);

#endif
