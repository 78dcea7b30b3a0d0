/* SPDX-License-Identifier: GPL-2.0 */
/* The three forms of a report. */
#ifndef SOFTPT_OUTPUT_H
#define SOFTPT_OUTPUT_H

#include <stdio.h>

#include "tree.h"

struct view {
	FILE *out;
	enum measure measure;
	bool timed;		/* if not, an instruction counts as a nanosecond */
	double min_percent;
	u32 max_depth;
	u64 min_ns;
};

void print_tree(const struct view *view);
void print_flame_graph(const struct view *view);

/* A call in progress. */
struct slice {
	struct node *node;
	u64 start_ns, start_instructions;
};

/* One thread's row of the timeline, which is written while the trace is decoded. */
struct track {
	int pid, tid;
	DECLARE_VECTOR(struct slice, slices);	/* from the command's node inwards */
	size_t written;			/* how many of them have been begun in the output */
	u64 instructions;
};

void timeline_begin(const struct view *view);
void timeline_move(struct track *track, struct node *node, u64 ns, u64 instructions);
void timeline_name(const struct track *track, struct function *name);
void timeline_end(void);

#endif
