/* SPDX-License-Identifier: GPL-2.0 */
/* The forms of a report. */
#ifndef SOFTPT_OUTPUT_H
#define SOFTPT_OUTPUT_H

#include <stdio.h>

#include "analysis/selection.h"

#define MY_CODE_HELP "count the work of libraries, allocators and interpreters\n" \
		     "as that of the nearest function of yours"

struct view {
	FILE *out;
	struct profile *profile;
	struct recording *recording;	/* NULL if the profile was read from a file */
	struct selection *selection;
	enum measure measure;
	double min_percent;
	u32 max_depth;
	u64 min_ns;
	bool has_min_ns;		/* if not, the timeline chooses one */
	bool my_code, inlined;		/* as in struct shape */
};

const char *runtime_hint(const struct profile *profile, bool my_code, double min_percent);

void print_missing(const struct view *view, const char *before, const char *after);
void print_tree(const struct view *view);
void print_flame_graph(const struct view *view);
void print_folded(const struct view *view);
void print_flat(const struct view *view);

void callgrind_begin(const struct view *view);
void print_callgrind(const struct view *view);
void print_callgrind_of_tree(const struct view *view);

void lcov_add_directory(const char *path);
void lcov_begin(const struct view *view);
void print_lcov(const struct view *view);

void slowest_choose(const char *name);
void slowest_begin(const struct view *view);
void print_slowest(const struct view *view);

void last_choose(const char *count);
void last_begin(const struct view *view);
void print_last(const struct view *view);

/* The timeline is written while the trace is decoded, between these two. */
void timeline_begin(const struct view *view);
void timeline_end(const struct view *view);

#endif
