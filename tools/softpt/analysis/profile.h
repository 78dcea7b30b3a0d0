/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a run cost, by call path and by function.  A profile refers to no trace and no binary, so a
 * replay or a file can fill it.
 */
#ifndef SOFTPT_PROFILE_H
#define SOFTPT_PROFILE_H

#include "tree.h"

struct texts {
	char **at;
	size_t len, room;
};

struct profile {
	struct functions functions;
	struct tree tree;	/* the root's children are command names, and theirs are calls */
	bool inlined;		/* inlined functions have nodes */
	bool timed;		/* if not, an instruction counts as a nanosecond */

	/* What the run lacks, how much and where, as printable lines.  Every output shows them. */
	struct texts missing;
	/* The next two are "" for a run that was traced from its exec to a successful exit. */
	const char *failure;	/* how it failed, to follow "the program " */
	const char *doubt;	/* why it is not known to be whole */
	const char *scope;	/* what was traced; only equal scopes can be compared */
};

void profile_init(struct profile *profile);
void profile_count_from_tree(struct profile *profile);
void profile_finish(struct profile *profile, enum measure order);

#endif
