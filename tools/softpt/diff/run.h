/* SPDX-License-Identifier: GPL-2.0 */
/* The two runs of a comparison. */
#ifndef SOFTPT_RUN_H
#define SOFTPT_RUN_H

#include "analysis/input.h"
#include "comparison.h"

void runs_replay(struct input runs[SIDES]);

/* first.c */
void find_first_difference(struct input runs[SIDES], bool everywhere);

#endif
