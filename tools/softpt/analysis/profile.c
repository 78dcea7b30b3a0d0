// SPDX-License-Identifier: GPL-2.0
#include "profile.h"

void profile_init(struct profile *profile)
{
	*profile = (struct profile){ .failure = "", .doubt = "", .scope = "" };
	tree_init(&profile->tree);
}

static void count_children(const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		struct function *function = (node_is_jump(node) ? parent : node)->function;

		function->calls += node->calls;
		function->self[INSTRUCTIONS] += node->self[INSTRUCTIONS];
		count_children(node);
	}
}

/* Sets each function's calls and own instructions, for a tree that no replay has filled. */
void profile_count_from_tree(struct profile *profile)
{
	vector_each(function, &profile->functions) {
		(*function)->calls = 0;
		(*function)->self[INSTRUCTIONS] = 0;
	}
	for (struct node *node = profile->tree.root->children; node; node = node->sibling)
		count_children(node);
}

/* In a recursion, the outermost call has the total of all. */
static void add_children(const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		struct function *function = (node_is_jump(node) ? parent : node)->function;
		u64 before = function->total;

		function->self[TIME] += node->self[TIME];
		add_children(node);
		function->total = before + node->total[INSTRUCTIONS];
	}
}

/* Adds up the totals of nodes and functions, and sorts the tree.  It may be called again. */
void profile_finish(struct profile *profile, enum measure order)
{
	tree_finish(&profile->tree, order);
	vector_each(function, &profile->functions) {
		(*function)->total = 0;
		(*function)->self[TIME] = 0;
	}
	for (struct node *node = profile->tree.root->children; node; node = node->sibling)
		add_children(node);
	/* The tree has no node for PLT entries, nor for what is too deep. */
	vector_each(function, &profile->functions)
		(*function)->total = max_u64((*function)->total, (*function)->self[INSTRUCTIONS]);
}
