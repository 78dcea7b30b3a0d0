/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The instructions at which the calls of a function begin and end.  A return probe would need no
 * list of ends, but it replaces the return address, which breaks exceptions and unwinders.
 */
#ifndef SOFTPT_SITES_H
#define SOFTPT_SITES_H

#include <sys/types.h>

#include "util/alloc.h"

enum site_kind { SITE_ENTRY, SITE_EXIT, SITE_KINDS };

struct sites {
	char *function;
	char *path;				/* leads to the file for as long as we run */
	DECLARE_VECTOR(u64, offsets[SITE_KINDS]);
	bool jumps_away;			/* an exit is a tail call that we cannot follow */
};

void sites_find(struct sites *sites, const char *spec, const char *program, pid_t pid, bool exits);

#endif
