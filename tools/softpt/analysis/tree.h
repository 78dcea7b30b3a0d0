/* SPDX-License-Identifier: GPL-2.0 */
/* A call tree: a node for each distinct call path. */
#ifndef SOFTPT_TREE_H
#define SOFTPT_TREE_H

#include "image/function.h"

/* Calls beyond these count as part of their caller, so that memory is bounded. */
#define TREE_MAX_DEPTH	512
#define TREE_MAX_NODES	500000
/* After this many tail calls in one frame, later ones count as made by the same function. */
#define TREE_MAX_JUMPS	3

struct node {
	struct function *function;	/* NULL for the root */
	struct node *parent;
	struct node *same_hash;
	u64 calls;
	u64 self[MEASURES];
	u16 depth;			/* 0 for the root; a tail call adds nothing */
	u16 jumps;			/* tail calls that its frame has made */
	u32 index;			/* up to tree->count, and above its parent's */
	struct node *children, *sibling;
	u64 total[MEASURES];		/* set by tree_finish() */
};

struct tree {
	struct node *root;
	struct node **buckets;
	unsigned int shift;
	u32 count, max_count;		/* of nodes, without the root */
	/* Optional.  The functions that it says no to get nodes up to twice @max_count. */
	bool (*is_dispensable)(struct function *function);
	bool too_deep, too_large;	/* tree_child() has refused a node */
};

extern struct function tree_jump_marker;

void tree_init(struct tree *tree);
struct node *tree_add(struct tree *tree, struct node *parent, struct function *function);
struct node *tree_moved(struct tree *tree, const struct node *node, struct node *command);
void tree_finish(struct tree *tree, enum measure order);

static inline struct node **tree_bucket(const struct tree *tree, const struct node *parent,
					const struct function *function)
{
	u64 key = (unsigned long)parent * 31 + (unsigned long)function;

	return &tree->buckets[key * 0x9e3779b97f4a7c15 >> tree->shift];
}

/* Finds or adds the node.  Returns @parent if there is no room for a child. */
static inline struct node *tree_child(struct tree *tree, struct node *parent,
				      struct function *function)
{
	for (struct node *node = *tree_bucket(tree, parent, function); node; node = node->same_hash)
		if (likely(node->parent == parent && node->function == function))
			return node;
	return tree_add(tree, parent, function);
}

static inline bool node_is_jump(const struct node *node)
{
	return node->function == &tree_jump_marker;
}

/*
 * The parent for the functions that @node ends by jumping to: a child of it that stands for no
 * function.  Their work is @node's for --function and for softpt diff.  For a report,
 * profile_reshape() puts them beside @node, since its frame is gone.
 */
static inline struct node *tree_jump(struct tree *tree, struct node *node)
{
	if (node->depth <= 1 || node_is_jump(node))
		return node;
	if (node->jumps < TREE_MAX_JUMPS)
		return tree_child(tree, node, &tree_jump_marker);
	while (!node_is_jump(node))
		node = node->parent;
	return node;
}

/* The node of the frame that @node returns to. */
static inline const struct node *node_caller(const struct node *node)
{
	u16 depth = node->depth;

	while (node->depth == depth)
		node = node->parent;
	return node;
}

#endif
