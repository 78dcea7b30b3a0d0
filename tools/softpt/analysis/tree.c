// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "tree.h"
#include "util/alloc.h"

struct node tree_root;
bool tree_too_deep, tree_too_large;
struct node *tree_buckets[1 << TREE_HASH_BITS];

static enum measure sort_order;

/* For tree_child(). */
struct node *tree_add(struct node *parent, struct function *function)
{
	struct node **bucket = tree_bucket(parent, function), *node;
	static size_t count;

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

/* The node that has the call path of @node, but under @command. */
struct node *tree_moved(const struct node *node, struct node *command)
{
	if (node->depth <= 1)
		return command;
	return tree_child(tree_moved(node->parent, command), node->function);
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
