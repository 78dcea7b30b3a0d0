// SPDX-License-Identifier: GPL-2.0
/*
 * Which of the user's functions account for a change.  A function accounts for its own
 * instructions, for the libraries that it calls, and for how often it calls the user's other
 * functions.  It does not account for how often it is called itself, nor for what a call of
 * another of the user's functions costs.  So the parts add up to the whole, with none counted
 * twice.
 */
#include <math.h>
#include <stdlib.h>

#include "comparison.h"

struct blaming {
	struct comparison *comparison;
	/* The user's functions.  A library function that they call is a leaf, callees and all. */
	struct paired_tree own;
};

/* @user is the nearest of the user's functions, and @at the node that gets a library's cost. */
static void add_path(struct paired_tree *own, struct node *user, struct node *at,
		     const struct node *node, enum side side)
{
	if (node->parent && node->parent->parent && !node_is_jump(node) &&
	    (!change_of(node)->library || at == user)) {
		at = paired_child(own, user, change_of(node));
		if (at != user)
			counts_of(own, at)->calls[side] += node->calls;
		if (!change_of(node)->library)
			user = at;
	}
	counts_of(own, at)->self[side] += node->self[INSTRUCTIONS];
	for (const struct node *child = node->children; child; child = child->sibling)
		add_path(own, user, at, child, side);
}

/* @scale is how many times the old cost the callers have already accounted for. */
static double excess(const u64 costs[SIDES], double scale)
{
	return difference(costs) - (scale - 1) * costs[BEFORE];
}

/* Whether it is a function of the user's that ran only on @side, on whatever path. */
static bool is_only_in(const struct node *node, enum side side)
{
	return !change_of(node)->library && !change_of(node)->counts.total[!side];
}

/*
 * A function that is new or gone accounts for itself, unless its caller's other work has changed
 * about as much the other way.  Then the code has only moved: it was renamed, split or inlined.
 */
static void find_moved_code(const struct paired_tree *own, const struct node *node, double scale,
			    bool moved[SIDES])
{
	double rest = excess(counts_of(own, node)->self, scale), only[SIDES] = {};

	for (const struct node *child = node->children; child; child = child->sibling) {
		double amount = excess(counts_of(own, child)->total, scale);

		if (change_of(child)->library)
			rest += amount;
		for (int side = BEFORE; side < SIDES; side++)
			only[side] += is_only_in(child, side) ? amount : 0;
	}
	moved[AFTER] = rest + only[BEFORE] < -only[AFTER] / 2;
	moved[BEFORE] = rest + only[AFTER] > -only[BEFORE] / 2;
}

/* The caller's part of the change in a callee.  Twice the calls at half the cost are no change. */
static double callers_part(const struct counts *callee, double scale)
{
	double whole = excess(callee->total, scale), part;

	if (!callee->calls[BEFORE] || !callee->calls[AFTER])
		return 0;
	part = ((double)callee->calls[AFTER] / callee->calls[BEFORE] - scale) *
	       callee->total[BEFORE];
	return part * whole <= 0 ? 0 : fabs(part) < fabs(whole) ? part : whole;
}

static void add_cause(struct change *change, struct change *callee, double blame,
		      const struct counts *counts)
{
	*vector_push(&change->causes) =
		(struct cause){ callee, blame, { counts->calls[BEFORE], counts->calls[AFTER] } };
}

static void blame_node(struct blaming *blaming, const struct node *node, double scale)
{
	struct change *change = node->parent ? change_of(node) : &blaming->comparison->outside;
	const struct counts *counts = counts_of(&blaming->own, node);
	bool one_sided = !counts->total[BEFORE] || !counts->total[AFTER], moved[SIDES];
	/* The callers of what --function selects have no instructions. */
	bool accountable = node->parent && (counts->self[BEFORE] || counts->self[AFTER]);
	double blame = excess(counts->self, scale);

	find_moved_code(&blaming->own, node, scale, moved);
	for (const struct node *child = node->children; child; child = child->sibling) {
		const struct counts *callee = counts_of(&blaming->own, child);
		enum side side = callee->total[AFTER] ? AFTER : BEFORE;
		bool both = callee->total[BEFORE] && callee->total[AFTER];
		double part = excess(callee->total, scale);

		if (!change_of(child)->library && both) {
			part = accountable ? callers_part(callee, scale) : 0;
			blame_node(blaming, child, scale + part / callee->total[BEFORE]);
		} else if (!change_of(child)->library &&
			   (!accountable ||
			    (!one_sided && is_only_in(child, side) && !moved[side]))) {
			part = 0;
			blame_node(blaming, child, scale);
		}
		add_cause(change, change_of(child), part, callee);
		blame += part;
	}
	change->blame += blame;
	if (fabs(blame) > change->path_blame) {
		change->path_blame = fabs(blame);
		change->path = node;
	}
}

static int by_callee(const void *a, const void *b)
{
	return strcmp(((const struct cause *)a)->callee->key->symbol,
		      ((const struct cause *)b)->callee->key->symbol);
}

static int largest_cause_first(const void *a, const void *b)
{
	return compare_u64(llabs(llround(((const struct cause *)b)->blame)),
			   llabs(llround(((const struct cause *)a)->blame))) ?: by_callee(a, b);
}

/* Leaves one for each callee that has any blame. */
static void merge_causes(struct change *change)
{
	struct cause *kept = NULL;

	vector_sort(&change->causes, by_callee);
	vector_each(cause, &change->causes) {
		if (kept && kept->callee == cause->callee) {
			kept->blame += cause->blame;
			kept->calls[BEFORE] += cause->calls[BEFORE];
			kept->calls[AFTER] += cause->calls[AFTER];
		} else {
			kept = kept ? kept + 1 : cause;
			*kept = *cause;
		}
	}
	change->causes.len = kept ? kept - change->causes.at + 1 : 0;
	vector_sort(&change->causes, largest_cause_first);
	while (change->causes.len && !llround(change->causes.at[change->causes.len - 1].blame))
		change->causes.len--;
}

/* Those that changed the same way as the total come first. */
static int most_to_blame_first(const void *left, const void *right, void *comparison)
{
	const struct change *a = *(struct change **)left, *b = *(struct change **)right;
	bool shrank = difference(((struct comparison *)comparison)->sum.self) < 0;

	return ((a->blame < 0) != shrank) - ((b->blame < 0) != shrank) ?:
	       compare_u64(llabs(llround(b->blame)), llabs(llround(a->blame))) ?:
	       strcmp(a->key->symbol, b->key->symbol);
}

/* If none is the user's, the library or the interpreter itself is what is being worked on. */
static void ensure_some_are_users(struct comparison *comparison)
{
	vector_each(key, &comparison->functions) {
		const struct change *change = (*key)->data;

		if (!change->library && (change->counts.self[BEFORE] || change->counts.self[AFTER]))
			return;
	}
	vector_each(key, &comparison->functions)
		((struct change *)(*key)->data)->library = false;
}

void assign_blame(struct comparison *comparison, struct profile *profiles[SIDES])
{
	struct blaming blaming = { .comparison = comparison };
	struct paired_tree *own = &blaming.own;
	struct changes *culprits = &comparison->culprits;

	ensure_some_are_users(comparison);
	paired_init(own);
	for (int side = BEFORE; side < SIDES; side++)
		add_path(own, own->tree.root, own->tree.root, profiles[side]->tree.root, side);
	paired_finish(own);
	blame_node(&blaming, own->tree.root, 1);

	vector_each(key, &comparison->functions) {
		struct change *change = (*key)->data;

		if (llround(change->blame)) {
			merge_causes(change);
			*vector_push(culprits) = change;
		}
	}
	if (culprits->len)
		qsort_r(culprits->at, culprits->len, sizeof(*culprits->at), most_to_blame_first,
			comparison);
	free(own->counts.at);
}
