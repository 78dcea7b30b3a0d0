/* SPDX-License-Identifier: GPL-2.0 */
/* The two recordings of a comparison. */
#ifndef SOFTPT_RUN_H
#define SOFTPT_RUN_H

#include "analysis/selection.h"

enum side { BEFORE, AFTER, SIDES };

struct diff_run {
	const char *path;
	char *name;			/* @path, to be shown */
	struct selection selection;
	struct recording *recording;	/* the latest that runs_open() made */
	struct profile *profile;	/* of the first replay, which is a whole one */
};

void runs_open(struct diff_run runs[SIDES], bool full_names);
void runs_replay(struct diff_run runs[SIDES]);

/* functions.c and first.c */
void compare_functions(struct diff_run runs[SIDES], u64 totals[SIDES], bool full_names);
void find_first_difference(struct diff_run runs[SIDES], bool everywhere, bool full_names);

#endif
