// SPDX-License-Identifier: GPL-2.0
/* A call tree in Callgrind's format.  All of a function's cost is on the line that defines it. */
#include <stdlib.h>

#include "output.h"
#include "util/text.h"

/* A name that begins with a number in brackets would be taken for a reference, unless after one. */
static void put_name(FILE *out, const char *field, const char *raw, u64 *count)
{
	char *text = printable(raw ?: "???");

	if (*text == '(')
		fprintf(out, "%s=(%llu) %s\n", field, ++*count, text);
	else
		fprintf(out, "%s=%s\n", field, text);
	free(text);
}

/* Viewers add up what is said of one function in several places. */
static void put_node(FILE *out, const struct node *node, u64 *count)
{
	struct function *function = (node_is_jump(node) ? node->parent : node)->function;

	fputc('\n', out);
	put_name(out, "fl", function->file, count);
	put_name(out, "fn", function_label(function), count);
	fprintf(out, "%u %llu\n", function->line, node->self[INSTRUCTIONS]);
	for (const struct node *child = node->children; child; child = child->sibling) {
		if (node_is_jump(child))
			continue;
		put_name(out, "cfi", child->function->file, count);
		put_name(out, "cfn", function_label(child->function), count);
		/* With no calls, the next line would be taken for the caller's own cost. */
		fprintf(out, "calls=%llu %u\n%u %llu\n", child->calls ?: 1, child->function->line,
			function->line, child->total[INSTRUCTIONS]);
	}
	for (const struct node *child = node->children; child; child = child->sibling)
		put_node(out, child, count);
}

void print_callgrind_of_tree(const struct view *view)
{
	const struct node *root = view->profile->tree.root;
	FILE *out = view->out;
	u64 count = 0;

	view->profile->functions.full_names = true;
	fprintf(out, "# callgrind format\nversion: 1\ncreator: softpt\ncmd: %s\n",
		function_label(root->children->function));
	print_missing(view, "desc: Incomplete: ", "");
	fprintf(out, "positions: line\nevents: Ir\nsummary: %llu\n", root->total[INSTRUCTIONS]);
	for (const struct node *command = root->children; command; command = command->sibling)
		put_node(out, command, &count);
	fprintf(out, "\ntotals: %llu\n", root->total[INSTRUCTIONS]);
}
