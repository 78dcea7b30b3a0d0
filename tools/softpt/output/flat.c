// SPDX-License-Identifier: GPL-2.0
/* A row for each function, the most costly first. */
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "util/text.h"

#define ROW "%6s %15s %15s %9s %11s  %s\n"

static int heaviest_first(const void *left, const void *right, void *view)
{
	const struct function *a = *(struct function **)left, *b = *(struct function **)right;
	enum measure measure = ((const struct view *)view)->measure;

	return compare_u64(b->self[measure], a->self[measure]) ?: strcmp(a->symbol, b->symbol) ?:
	       a->inlined - b->inlined;
}

static void print_outside(const struct view *view)
{
	const struct node *root = view->profile->tree.root;
	u64 cost = 0;

	for (const struct node *command = root->children; command; command = command->sibling)
		cost += command->self[view->measure];
	if (cost)
		fprintf(view->out, "(Outside your functions, as in start-up: %.1f%%.)\n",
			100.0 * cost / root->total[view->measure]);
}

void print_flat(const struct view *view)
{
	struct functions *functions = &view->profile->functions;
	double whole = view->profile->tree.root->total[view->measure] ?: 1, hidden_share = 0;
	u64 hidden = 0;

	qsort_r(functions->at, functions->len, sizeof(*functions->at), heaviest_first, (void *)view);
	fprintf(view->out, ROW, "Share", "Self", "With callees", "Self time", "Calls", "Function");
	vector_each(entry, functions) {
		struct function *function = *entry;
		double percent = 100 * (function->self[view->measure] / whole);
		/* The tree gives the time of PLT entries to their callers. */
		bool timed = view->profile->timed && function->role != ROLE_STUB;
		char share[8];

		if (!function->total && !function->calls)
			continue;
		if (percent < view->min_percent) {
			hidden++;
			hidden_share += percent;
			continue;
		}
		snprintf(share, sizeof(share), "%.1f%%", percent);
		fprintf(view->out, ROW, share, count_text(function->self[INSTRUCTIONS]).s,
			count_text(function->total).s,
			timed ? duration_text(function->self[TIME]).s : "-",
			function->calls ? count_text(function->calls).s : "-",
			function_label(function));
	}
	if (hidden)
		fprintf(view->out, "(Not shown: %.1f%% in %s smaller function%s; see --min-percent.)\n",
			hidden_share, count_text(hidden).s, hidden > 1 ? "s" : "");
	if (view->my_code)
		print_outside(view);
	print_missing(view, "(Incomplete: ", ".)");
}
