// SPDX-License-Identifier: GPL-2.0
/* A row for each function, the most costly first. */
#include <string.h>

#include "analysis/tally.h"
#include "output.h"
#include "util/text.h"

#define ROW "%6s %15s %15s %9s %11s  %s\n"

static enum measure sort_order;

static int heaviest_first(const void *left, const void *right)
{
	const struct tally *a = *(struct tally **)left, *b = *(struct tally **)right;

	return compare_u64(b->self[sort_order], a->self[sort_order]) ?:
	       strcmp(a->function->symbol, b->function->symbol) ?:
	       a->function->inlined - b->function->inlined;
}

void flat_begin(const struct view *view)
{
	tally_begin();
}

void print_flat(const struct view *view)
{
	struct tallies *tallies = tally_end(view->inlined);
	double whole = tree_root.total[view->measure] ?: 1, hidden_share = 0;
	u64 hidden = 0;

	sort_order = view->measure;
	vector_sort(tallies, heaviest_first);
	fprintf(view->out, ROW, "Share", "Self", "With callees", "Self time", "Calls", "Function");
	vector_each(entry, tallies) {
		const struct tally *tally = *entry;
		double percent = 100 * (tally->self[view->measure] / whole);
		/* The tree gives the time of PLT entries to their callers. */
		bool timed = view->timed && tally->function->role != ROLE_STUB;
		char share[8];

		if (percent < view->min_percent) {
			hidden++;
			hidden_share += percent;
			continue;
		}
		snprintf(share, sizeof(share), "%.1f%%", percent);
		fprintf(view->out, ROW, share, count_text(tally->self[INSTRUCTIONS]).s,
			count_text(tally->total).s,
			timed ? duration_text(tally->self[TIME]).s : "-",
			tally->calls ? count_text(tally->calls).s : "-",
			function_label(tally->function));
	}
	if (hidden)
		fprintf(view->out, "(Not shown: %.1f%% in %s smaller function%s; see --min-percent.)\n",
			hidden_share, count_text(hidden).s, hidden > 1 ? "s" : "");
	print_notes(view);
}
