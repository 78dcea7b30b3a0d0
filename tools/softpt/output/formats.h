/* SPDX-License-Identifier: GPL-2.0 */
/* The formats that --format chooses from. */
#ifndef SOFTPT_FORMATS_H
#define SOFTPT_FORMATS_H

#include "output.h"

/* What a format is made from: the profile, the course of the replay, or the counts of blocks. */
enum basis { TREE, REPLAY, COUNTS };

struct format {
	const char *name, *help;
	enum basis basis;
	void (*begin)(const struct view *view);		/* optional: before the trace is decoded */
	void (*print)(const struct view *view);
	const char *ending;				/* of a file name that chooses it, or NULL */
};

const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path, const char *otherwise);
void formats_list(bool of_replay);
const struct format *format_for_view(const struct format *format, const struct view *view);
void format_print(const struct format *format, const struct view *view);
bool format_explain_gaps(const struct format *format, const struct profile *profile);

#endif
