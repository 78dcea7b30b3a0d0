// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "tree.h"

#define FIRST_HASH_BITS	10

struct function tree_jump_marker = { .symbol = "[jump]" };

static size_t bucket_count(const struct tree *tree)
{
	return 1ULL << (64 - tree->shift);
}

void tree_init(struct tree *tree)
{
	*tree = (struct tree){
		.root = zalloc(sizeof(*tree->root)),
		.buckets = zalloc(sizeof(*tree->buckets) << FIRST_HASH_BITS),
		.shift = 64 - FIRST_HASH_BITS,
		.max_count = TREE_MAX_NODES,
	};
}

static void insert(struct tree *tree, struct node *node)
{
	struct node **bucket = tree_bucket(tree, node->parent, node->function);

	node->same_hash = *bucket;
	*bucket = node;
}

static void grow(struct tree *tree)
{
	struct node **old = tree->buckets;
	size_t count = bucket_count(tree);

	tree->shift -= 2;
	tree->buckets = zalloc(bucket_count(tree) * sizeof(*tree->buckets));
	for (size_t i = 0; i < count; i++) {
		for (struct node *node = old[i], *next; node; node = next) {
			next = node->same_hash;
			insert(tree, node);
		}
	}
	free(old);
}

static bool has_room(const struct tree *tree, struct function *function)
{
	return tree->count < tree->max_count ||
	       (tree->is_dispensable && tree->count / 2 < tree->max_count &&
		function != &tree_jump_marker && !tree->is_dispensable(function));
}

/* For tree_child(). */
struct node *tree_add(struct tree *tree, struct node *parent, struct function *function)
{
	bool jump = function == &tree_jump_marker, same_frame = jump || node_is_jump(parent);
	struct node *node;

	if (parent->depth == TREE_MAX_DEPTH) {
		tree->too_deep = true;
		return parent;
	}
	if (parent->depth > 1 && !has_room(tree, function)) {
		tree->too_large = true;
		return parent;
	}

	if (tree->count > bucket_count(tree) / 2)
		grow(tree);
	node = zalloc(sizeof(*node));
	*node = (struct node){
		.function = function,
		.parent = parent,
		.sibling = parent->children,
		.depth = parent->depth + !same_frame,
		.jumps = same_frame || function->inlined ? parent->jumps + jump : 0,
		.index = ++tree->count,
	};
	parent->children = node;
	insert(tree, node);
	return node;
}

/* The node that has the call path of @node, but under @command. */
struct node *tree_moved(struct tree *tree, const struct node *node, struct node *command)
{
	if (node->depth <= 1)
		return command;
	return tree_child(tree, tree_moved(tree, node->parent, command), node->function);
}

static int lightest_first(const void *left, const void *right, void *order)
{
	const struct node *a = *(struct node **)left, *b = *(struct node **)right;
	enum measure measure = *(enum measure *)order;

	return compare_u64(a->total[measure], b->total[measure]) ?:
	       strcmp(b->function->symbol, a->function->symbol);
}

static void finish_node(struct node *node, enum measure order)
{
	DECLARE_VECTOR(struct node *, children) = {};

	memcpy(node->total, node->self, sizeof(node->total));
	for (struct node *child = node->children; child; child = child->sibling) {
		finish_node(child, order);
		for (int measure = 0; measure < MEASURES; measure++)
			node->total[measure] += child->total[measure];
		/* Its time would be missing if the totals were added up again. */
		if (child->total[INSTRUCTIONS])
			*vector_push(&children) = child;
		else
			node->self[TIME] += child->total[TIME];
	}
	if (children.len)
		qsort_r(children.at, children.len, sizeof(*children.at), lightest_first, &order);
	node->children = NULL;
	vector_each(child, &children) {
		(*child)->sibling = node->children;
		node->children = *child;
	}
	free(children.at);
}

/* Adds up the totals, drops what never ran, and puts the heaviest children first. */
void tree_finish(struct tree *tree, enum measure order)
{
	finish_node(tree->root, order);
}
