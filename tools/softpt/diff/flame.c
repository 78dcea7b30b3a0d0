// SPDX-License-Identifier: GPL-2.0
/*
 * A comparison as a flame graph.  A box has room for the larger of each function's two costs, so
 * that code which is gone can be seen as well as code which is new.
 */
#include <math.h>
#include <stdlib.h>

#include "output/flame.h"
#include "verdict.h"

#define UNCHANGED	0xe2e2e2
#define GREW		0xf4604c
#define SHRANK		0x5a9cf0

static const struct counts *counts_at(const struct flame *flame, const struct node *node)
{
	const struct comparison *comparison = flame->context;

	return counts_of(&comparison->paths, node);
}

/* The colour is full for a path that is new or gone.  The root makes a change of 1% visible. */
static u32 colour(const struct flame *flame, const struct node *node)
{
	const u64 *totals = counts_at(flame, node)->total;
	double part = sqrt((double)llabs(difference(totals)) / node->total[INSTRUCTIONS]);
	u32 full = difference(totals) > 0 ? GREW : SHRANK, mixed = 0;

	for (int shift = 0; shift < 24; shift += 8)
		mixed |= lround(part * (full >> shift & 0xff) +
				(1 - part) * (UNCHANGED >> shift & 0xff)) << shift;
	return mixed;
}

static void put_figures(const struct flame *flame, const struct node *node)
{
	const struct counts *counts = counts_at(flame, node);

	fprintf(flame->out, "%s instructions, from %s to %s",
		change_text(difference(counts->total)).s, count_text(counts->total[BEFORE]).s,
		count_text(counts->total[AFTER]).s);
	if (counts->calls[BEFORE] || counts->calls[AFTER])
		fprintf(flame->out, "; calls from %s to %s", count_text(counts->calls[BEFORE]).s,
			count_text(counts->calls[AFTER]).s);
}

void print_diff_flame(const struct verdict *verdict)
{
	char *title = totals_text(&verdict->comparison);

	flame_print(&(struct flame){
		.out = verdict->out,
		.root = verdict->comparison.paths.tree.root,
		.measure = INSTRUCTIONS,
		.max_depth = TREE_MAX_DEPTH,
		.title = title,
		.legend = "Red grew and blue shrank, callees included. ",
		.warning_lead = "",
		.warnings = &verdict->warnings,
		.colour = colour,
		.put_figures = put_figures,
		.context = &verdict->comparison,
	});
	free(title);
}
