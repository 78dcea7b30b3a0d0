// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tree.h"
#include "util/alloc.h"

#define HASH_BITS 18

struct node tree_root;
bool tree_too_deep, tree_too_large;

static enum measure sort_order;

/* Returns @parent if there is no room for a child. */
struct node *tree_child(struct node *parent, struct function *function)
{
	static struct node *buckets[1 << HASH_BITS];
	static size_t count;
	u64 key = (uintptr_t)parent * 31 + (uintptr_t)function;
	struct node **bucket = &buckets[key * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS)], *node;

	for (node = *bucket; node; node = node->same_hash)
		if (node->parent == parent && node->function == function)
			return node;
	if (parent->depth == TREE_MAX_DEPTH) {
		tree_too_deep = true;
		return parent;
	}
	if (count >= TREE_MAX_NODES && parent->depth > 1) {
		tree_too_large = true;
		return parent;
	}

	node = zalloc(sizeof(*node));
	*node = (struct node){
		.function = function,
		.parent = parent,
		.sibling = parent->children,
		.same_hash = *bucket,
		.depth = parent->depth + 1,
	};
	parent->children = node;
	*bucket = node;
	count++;
	return node;
}

static int lightest_first(const void *left, const void *right)
{
	const struct node *a = *(struct node **)left, *b = *(struct node **)right;

	return compare_u64(a->total[sort_order], b->total[sort_order]) ?:
	       strcmp(b->function->symbol, a->function->symbol);
}

static void finish_node(struct node *node)
{
	DECLARE_VECTOR(struct node *, children) = {};

	memcpy(node->total, node->self, sizeof(node->total));
	for (struct node *child = node->children; child; child = child->sibling) {
		finish_node(child);
		for (int measure = 0; measure < MEASURES; measure++)
			node->total[measure] += child->total[measure];
		if (child->total[INSTRUCTIONS])
			*vector_push(&children) = child;
	}
	vector_sort(&children, lightest_first);
	node->children = NULL;
	vector_each(child, &children) {
		(*child)->sibling = node->children;
		node->children = *child;
	}
	free(children.at);
}

/* Adds up the totals, drops what never ran, and puts the heaviest children first. */
void tree_finish(enum measure order)
{
	sort_order = order;
	finish_node(&tree_root);
}
