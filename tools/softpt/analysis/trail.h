/* SPDX-License-Identifier: GPL-2.0 */
/* Where each thread had got to when its trace ended, and by which branches. */
#ifndef SOFTPT_TRAIL_H
#define SOFTPT_TRAIL_H

#include "replay/recording.h"

/* An instruction.  It outlasts its process's mappings. */
struct spot {
	u64 address;			/* 0 with a function: somewhere in that */
	struct function *function;	/* NULL if there is no code */
	struct binary *binary;
	u64 offset;
};

struct branch {
	struct spot from, to;
	enum block_end kind;
	u64 times;		/* in a row */
};

struct stack_line {
	struct spot spot;
	bool interrupted;	/* by the signal handler that is the line before */
	bool replaced;		/* by a tail call, so it is not on the real stack */
};

struct stack_lines {
	struct stack_line *at;	/* the innermost first */
	size_t len, room;
	size_t deeper;		/* frames that are left out after them */
	bool whole;		/* the trace has the start of the outermost */
};

struct trail {
	int pid, tid;
	struct function *command;
	u64 first_ns, ns;			/* when it was first and last seen */
	bool shown;				/* for the caller */
	bool lost;				/* trace is missing after this */
	struct stack_lines stack;
	struct stack_lines abandoned;		/* by a branch that fitted none of its frames */
	DECLARE_VECTOR(struct branch, branches);	/* the oldest first */
};

struct trails {
	struct trail **at;	/* after trails_finish(), the latest first */
	size_t len, room;

	struct observer observer;
	size_t max_branches;
	DECLARE_VECTOR(int, followed);	/* processes that end before the tail of the trace */
};

void trails_follow(struct trails *trails, int pid, u64 later_bytes);
void trails_begin(struct trails *trails, struct recording *recording, size_t branches);
void trails_finish(struct trails *trails);

#endif
