/* SPDX-License-Identifier: GPL-2.0 */
/* The executable mappings of a running process. */
#ifndef SOFTPT_MAPS_H
#define SOFTPT_MAPS_H

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "util/types.h"

struct code_mapping {
	u64 start, end, offset, inode;
	u32 major, minor;
	char path[PATH_MAX];	/* empty if anonymous */
};

FILE *maps_open(pid_t pid);
bool maps_next(FILE *maps, struct code_mapping *mapping);
bool maps_next_of_any_kind(FILE *maps, struct code_mapping *mapping);

#endif
