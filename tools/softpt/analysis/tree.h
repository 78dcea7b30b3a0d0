/* SPDX-License-Identifier: GPL-2.0 */
/* The call tree: a node for each distinct chain of calls, under one for each command name. */
#ifndef SOFTPT_TREE_H
#define SOFTPT_TREE_H

#include "image/function.h"

/* Calls beyond these count as part of their caller, so that memory is bounded. */
#define TREE_MAX_DEPTH	512
#define TREE_MAX_NODES	500000

#define TREE_HASH_BITS	18

enum measure { INSTRUCTIONS, TIME, MEASURES };

struct node {
	struct function *function;
	struct node *parent, *children, *sibling;
	struct node *same_hash;
	u32 depth;		/* 0 for the root, 1 for a command */
	u64 calls;
	u64 self[MEASURES];
	u64 total[MEASURES];	/* set by tree_finish() */
};

extern struct node tree_root;
extern bool tree_too_deep, tree_too_large;
extern struct node *tree_buckets[1 << TREE_HASH_BITS];

struct node *tree_add(struct node *parent, struct function *function);
struct node *tree_moved(const struct node *node, struct node *command);
void tree_finish(enum measure order);

static inline struct node **tree_bucket(const struct node *parent, const struct function *function)
{
	u64 key = (unsigned long)parent * 31 + (unsigned long)function;

	return &tree_buckets[key * 0x9e3779b97f4a7c15 >> (64 - TREE_HASH_BITS)];
}

/* Returns @parent if there is no room for a child. */
static inline struct node *tree_child(struct node *parent, struct function *function)
{
	for (struct node *node = *tree_bucket(parent, function); node; node = node->same_hash)
		if (likely(node->parent == parent && node->function == function))
			return node;
	return tree_add(parent, function);
}

#endif
