/* SPDX-License-Identifier: GPL-2.0 */
/* A call tree: a node for each distinct call path. */
#ifndef SOFTPT_TREE_H
#define SOFTPT_TREE_H

#include "image/function.h"

/* Calls beyond these count as part of their caller, so that memory is bounded. */
#define TREE_MAX_DEPTH	512
#define TREE_MAX_NODES	500000

struct node {
	struct function *function;	/* NULL for the root */
	struct node *parent;
	struct node *same_hash;
	u64 calls;
	u64 self[MEASURES];
	u32 depth;			/* 0 for the root */
	u32 index;			/* up to tree->count, and above its parent's */
	struct node *children, *sibling;
	u64 total[MEASURES];		/* set by tree_finish() */
};

struct tree {
	struct node *root;
	struct node **buckets;
	unsigned int shift;
	u32 count, max_count;		/* of nodes, without the root */
	bool too_deep, too_large;	/* tree_child() has refused a node */
};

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

#endif
