// SPDX-License-Identifier: GPL-2.0
/* A line for each call path and its own cost, as flamegraph.pl and speedscope read. */
#include "output.h"
#include "util/text.h"

static void put_path(FILE *out, const struct node *node)
{
	if (node->depth > 1) {
		put_path(out, node->parent);
		fputc(';', out);
	}
	put_escaped(out, function_label(node->function), ";");
}

static void put_children(const struct view *view, const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling) {
		bool deepest = node->depth > view->max_depth;
		u64 cost = (deepest ? node->total : node->self)[view->measure];

		if (cost) {
			put_path(view->out, node);
			fprintf(view->out, " %llu\n", cost);
		}
		if (!deepest)
			put_children(view, node);
	}
}

void print_folded(const struct view *view)
{
	/* The format has no comments, but a path may cost nothing. */
	vector_each(line, &view->profile->missing) {
		fputs("[Incomplete: ", view->out);
		put_escaped(view->out, *line, ";");
		fputs("] 0\n", view->out);
	}
	put_children(view, view->profile->tree.root);
}
