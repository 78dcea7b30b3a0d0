// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "image/ownership.h"
#include "image/runtime_name.h"
#include "reshape.h"

struct reshaping {
	const struct shape *shape;
	struct wanted *wanted;	/* or NULL */
	struct profile *to;
	bool costs_moved;	/* between functions, or out of the profile */
};

/* Where a node of the old tree goes in the new one. */
struct position {
	struct node *parent;	/* if it is kept */
	struct node *cost_target;	/* gets its cost if it is not */
	struct node *frame;	/* the @parent of the function that it may be inlined into */
	bool selected;
};

/* With --my-code, the code that node's several compilers make of a function is one function. */
static char *new_symbol(const struct reshaping *reshaping, const struct function *old)
{
	struct runtime_name parsed;

	return reshaping->shape->my_code && runtime_name_parse(old->symbol, &parsed) ?
	       symbol_family(old->symbol) : must(strdup(old->symbol));
}

/* An old function's @data is the new one. */
static struct function *copy_of(struct reshaping *reshaping, struct function *old)
{
	struct functions *functions = &reshaping->to->functions;
	struct function *copy;
	char *symbol;

	if (old->data)
		return old->data;
	symbol = new_symbol(reshaping, old);
	copy = old->inlined ? function_inlined(functions, symbol) :
			      function_named(functions, symbol, strlen(symbol));
	free(symbol);
	copy->unnamed = old->unnamed;
	copy->ownership = old->ownership;
	copy->binary = old->binary;
	copy->offset = old->offset;
	copy->object = old->object;
	copy->build = old->build;
	copy->file = old->file;
	copy->line = old->line;
	old->data = copy;
	return copy;
}

static bool is_kept(const struct shape *shape, struct function *function)
{
	return (shape->inlined || !function->inlined) &&
	       !(shape->my_code && function_is_library(function));
}

/* It jumps to the program, and to each function that it binds, and neither is its work. */
static bool is_dynamic_linker(const struct function *function)
{
	return function->object && starts(basename(function->object), "ld-");
}

static void add_cost(struct node *to, const struct node *from)
{
	for (int measure = 0; measure < MEASURES; measure++)
		to->self[measure] += from->self[measure];
}

static void copy_node(struct reshaping *reshaping, const struct node *node, struct position at);

static void copy_children(struct reshaping *reshaping, const struct node *node, struct position at)
{
	for (const struct node *child = node->children; child; child = child->sibling)
		copy_node(reshaping, child, at);
}

static void copy_node(struct reshaping *reshaping, const struct node *node, struct position at)
{
	struct wanted *wanted = reshaping->wanted;
	bool command = !node->parent->parent;
	bool chosen = wanted && !command && wanted_is(wanted, node->function);
	bool kept = command || chosen || is_kept(reshaping->shape, node->function);
	struct tree *tree = &reshaping->to->tree;
	struct node *copy = at.cost_target;

	if (kept)
		copy = tree_child(tree, at.parent, copy_of(reshaping, node->function));
	if (!node->function->inlined)
		at.frame = at.parent;
	at.selected |= chosen;
	reshaping->costs_moved |= !kept || !at.selected;
	if (at.selected && kept)
		copy->calls += node->calls;
	if (at.selected)
		add_cost(copy, node);
	for (const struct node *child = node->children; child; child = child->sibling) {
		struct position inner = { copy, copy, at.frame, at.selected };

		if (!node_is_jump(child)) {
			copy_node(reshaping, child, inner);
			continue;
		}
		/* What it jumps to takes its place, but a library's work there is still its own. */
		inner.parent = at.frame;
		if (reshaping->shape->jumps && (kept || node->function->inlined) &&
		    !is_dynamic_linker(node->function))
			inner.parent = tree_jump(tree, copy);
		if (at.selected)
			add_cost(copy, child);
		copy_children(reshaping, child, inner);
	}
}

/* They are more exact than the tree's sums. */
static void copy_counts(struct reshaping *reshaping, const struct profile *from)
{
	vector_each(old, &from->functions) {
		if ((*old)->calls || (*old)->self[INSTRUCTIONS]) {
			struct function *copy = copy_of(reshaping, *old);

			copy->calls += (*old)->calls;
			copy->self[INSTRUCTIONS] += (*old)->self[INSTRUCTIONS];
		}
	}
}

/* The result is finished, and refers to the strings of @from.  This takes the functions' @data. */
struct profile *profile_reshape(struct profile *from, const struct shape *shape)
{
	struct profile *to = zalloc(sizeof(*to));
	struct selection *selection = shape->selection;
	struct wanted *wanted = selection && selection->in_tree ? &selection->function : NULL;
	struct reshaping reshaping = { shape, wanted, to, shape->my_code };

	*to = *from;
	to->functions = (struct functions){ .full_names = from->functions.full_names };
	tree_init(&to->tree);
	to->inlined &= shape->inlined;
	to->tree.max_count = ~0U;
	to->tree.too_deep = from->tree.too_deep;
	to->tree.too_large = from->tree.too_large;
	vector_each(function, &from->functions)
		(*function)->data = NULL;

	copy_children(&reshaping, from->tree.root,
		      (struct position){ to->tree.root, to->tree.root, NULL, !wanted });
	if (reshaping.costs_moved)
		profile_count_from_tree(to);
	else
		copy_counts(&reshaping, from);
	profile_finish(to, shape->order);
	if (wanted && !to->tree.root->total[INSTRUCTIONS])
		wanted_never_ran(wanted, selection_cuts_trace(selection));
	return to;
}
