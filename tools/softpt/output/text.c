// SPDX-License-Identifier: GPL-2.0
/* The call tree as a table. */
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

		if (percent(view, node) < view->min_percent || node->depth > view->max_depth + 1)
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

void print_tree(const struct view *view)
{
	fprintf(view->out, ROW, "Share", "Instructions", "Self", "Time", "Calls", 0, "", "Function");
	if (print_children(view, view->profile->tree.root))
		fputs("(Smaller or deeper calls are not shown: see --min-percent and --depth.)\n",
		      view->out);
	print_missing(view, "(Incomplete: ", ".)");
}
