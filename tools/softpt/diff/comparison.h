/* SPDX-License-Identifier: GPL-2.0 */
/* The difference between two profiles, by function and by call path. */
#ifndef SOFTPT_COMPARISON_H
#define SOFTPT_COMPARISON_H

#include "analysis/profile.h"

enum side { BEFORE, AFTER, SIDES };

/* In instructions, but for @calls. */
struct counts {
	u64 self[SIDES], total[SIDES], calls[SIDES];
};

/* A part of a function's blame: the calls that it makes of @callee. */
struct cause {
	struct change *callee;
	double blame;
	u64 calls[SIDES];
};

/* A function in both runs.  It is the @data of a function in comparison->functions. */
struct change {
	const char *label;
	const struct function *example;	/* in AFTER if it ran there; NULL for @outside */
	struct function *key;
	bool library;
	struct counts counts;

	/* The blames of all functions and of @outside add up to the change in the total. */
	double blame;
	DECLARE_VECTOR(struct cause, causes);	/* the largest first */
	const struct node *path;		/* of the user's functions, with the most blame */
	double path_blame;
};

struct changes {
	struct change **at;
	size_t len, room;
};

/* A call tree of both runs, with no commands: a program's name may differ between them. */
struct paired_tree {
	struct tree tree;
	DECLARE_VECTOR(struct counts, counts);	/* by a node's index */
};

struct comparison {
	struct functions functions;	/* whose symbols are the same in two builds */
	struct counts sum;
	struct paired_tree paths;	/* a node's own cost is the larger of the two */

	struct changes changed;		/* in own instructions or calls, the most first */
	u64 unchanged;
	bool has_unmatched_code;	/* there is a function FILE+? */

	struct changes culprits;	/* the user's functions that have blame, in order */
	struct change outside;		/* for the work under none of the user's functions */
};

void compare_profiles(struct comparison *comparison, struct profile *profiles[SIDES]);

/* For blame.c.  A profile's functions have their struct change as their @data by then. */
struct node *paired_child(struct paired_tree *paired, struct node *parent, struct change *change);
void paired_init(struct paired_tree *paired);
void paired_finish(struct paired_tree *paired);
void assign_blame(struct comparison *comparison, struct profile *profiles[SIDES]);

static inline struct counts *counts_of(const struct paired_tree *paired, const struct node *node)
{
	return &paired->counts.at[node->index];
}

static inline struct change *change_of(const struct node *node)
{
	return node->function->data;
}

static inline s64 difference(const u64 counts[SIDES])
{
	return counts[AFTER] - counts[BEFORE];
}

#endif
