/* SPDX-License-Identifier: GPL-2.0 */
/* A finished call tree as a flame graph: an SVG file, with a script to zoom and search it. */
#ifndef SOFTPT_FLAME_H
#define SOFTPT_FLAME_H

#include <stdio.h>

#include "analysis/profile.h"

/* All texts are printable, and none is markup. */
struct flame {
	FILE *out;
	const struct node *root;
	enum measure measure;		/* gives the widths */
	u32 max_depth;
	const char *title, *legend;
	const char *warning_lead;	/* goes before each of @warnings */
	const struct texts *warnings;

	u32 (*colour)(const struct flame *flame, const struct node *node);
	/* Writes one line of the tooltip, with no newline and no text of the user's. */
	void (*put_figures)(const struct flame *flame, const struct node *node);
	const void *context;
};

extern const char flame_script[];	/* the text of flame.js */

void flame_print(const struct flame *flame);

#endif
