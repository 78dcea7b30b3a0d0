/* SPDX-License-Identifier: GPL-2.0 */
/* A file to report on or to compare: a recording, or a profile that was made of one. */
#ifndef SOFTPT_INPUT_H
#define SOFTPT_INPUT_H

#include "selection.h"

struct input {
	/* The caller sets these. */
	const char *path, *vmlinux;
	struct selection selection;
	bool full_names, inlined;

	char *name;			/* @path, to be shown */
	struct stat status;
	struct recording *recording;	/* NULL if the file is a profile */
	struct profile *profile;	/* empty until input_replay(), if it is a recording */
};

void input_open(struct input *input);
void input_replay(struct input *input);

#endif
