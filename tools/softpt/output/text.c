// SPDX-License-Identifier: GPL-2.0
/* The call tree as a table. */
#include <string.h>
#include <unistd.h>

#include "output.h"
#include "util/text.h"

#define ROW "%6s %15s %13s %9s %11s  %*s%s\n"

static double percent(const struct view *view, const struct node *node)
{
	u64 whole = view->profile->tree.root->total[view->measure];

	return 100.0 * node->total[view->measure] / (whole ?: 1);
}

/* Returns whether anything was left out. */
static bool print_children(const struct view *view, const struct node *parent)
{
	bool pruned = false;

	for (struct node *node = parent->children; node; node = node->sibling) {
		char share[8];

		if (percent(view, node) < view->min_percent || node->depth - 1 > view->max_depth)
			return true;
		snprintf(share, sizeof(share), "%.1f%%", percent(view, node));
		fprintf(view->out, ROW, share, count_text(node->total[INSTRUCTIONS]).s,
			count_text(node->self[INSTRUCTIONS]).s,
			view->profile->timed ? duration_text(node->total[TIME]).s : "-",
			node->calls ? count_text(node->calls).s : "-", 2 * parent->depth, "",
			function_label(node->function));
		pruned |= print_children(view, node);
	}
	return pruned;
}

/* What the run lacks, unless the message about it is going to the same terminal. */
void print_missing(const struct view *view, const char *before, const char *after)
{
	if (isatty(fileno(view->out)) && isatty(STDERR_FILENO))
		return;
	vector_each(line, &view->profile->missing)
		fprintf(view->out, "%s%s%s\n", before, *line, after);
}

static bool has_generated(const struct view *view, const struct node *parent)
{
	for (const struct node *node = parent->children; node; node = node->sibling)
		if (percent(view, node) >= view->min_percent &&
		    (!strcmp(node->function->symbol, GENERATED_NAME) || has_generated(view, node)))
			return true;
	return false;
}

/* What ends the tree and the flat profile. */
void print_notes(const struct view *view)
{
	if (has_generated(view, view->profile->tree.root))
		fprintf(view->out, "(To name %s code, have its runtime write a perf map, %s.)\n",
			GENERATED_NAME, "as node does with --perf-basic-prof");
	print_missing(view, "(Incomplete: ", ".)");
}

void print_tree(const struct view *view)
{
	fprintf(view->out, ROW, "Share", "Instructions", "Self", "Time", "Calls", 0, "", "Function");
	if (print_children(view, view->profile->tree.root))
		fputs("(Smaller or deeper calls are not shown: see --min-percent and --depth.)\n",
		      view->out);
	print_notes(view);
}
