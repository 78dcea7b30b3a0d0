// SPDX-License-Identifier: GPL-2.0
/* The flame graph of one profile. */
#include <stdlib.h>

#include "flame.h"
#include "output.h"
#include "util/text.h"

/* A name keeps its colour from one graph to the next.  Commands are grey, inlined calls blue. */
static u32 colour(const struct flame *flame, const struct node *node)
{
	u32 hash = 0;

	if (node->depth == 1)
		return 0xc8ccd4;
	for (const char *c = node->function->symbol; *c; c++)
		hash = (hash ^ (u8)*c) * 0x9e3779b1;
	if (node->function->inlined)
		return (130 + (hash >> 8) % 50) << 16 | (190 + (hash >> 16) % 30) << 8 | 240;
	return (235 + (hash >> 8) % 21) << 16 | (125 + (hash >> 16) % 100) << 8 |
	       (60 + (hash >> 24) % 50);
}

static void put_figures(const struct flame *flame, const struct node *node)
{
	const struct profile *profile = flame->context;
	FILE *out = flame->out;

	fprintf(out, "%.1f%%, %s instructions",
		100.0 * node->total[flame->measure] / (flame->root->total[flame->measure] ?: 1),
		count_text(node->total[INSTRUCTIONS]).s);
	if (profile->timed)
		fprintf(out, ", %s", duration_text(node->total[TIME]).s);
	if (node->calls)
		fprintf(out, ", %s call%s", count_text(node->calls).s, node->calls > 1 ? "s" : "");
}

void print_flame_graph(const struct view *view)
{
	u64 total = view->profile->tree.root->total[view->measure];
	char *title = view->measure == TIME ?
		      format("Flame graph of %s of traced time", duration_text(total).s) :
		      format("Flame graph of %s instructions", count_text(total).s);

	flame_print(&(struct flame){
		.out = view->out,
		.root = view->profile->tree.root,
		.measure = view->measure,
		.max_depth = view->max_depth,
		.title = title,
		.legend = "",
		.warning_lead = "Incomplete: ",
		.warnings = &view->profile->missing,
		.colour = colour,
		.put_figures = put_figures,
		.context = view->profile,
	});
	free(title);
}
