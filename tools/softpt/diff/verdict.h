/* SPDX-License-Identifier: GPL-2.0 */
/* A comparison with all that is to be said about it, and the forms in which it is written. */
#ifndef SOFTPT_VERDICT_H
#define SOFTPT_VERDICT_H

#include <stdio.h>

#include "comparison.h"
#include "util/text.h"

/* The most rows of a list in the text and Markdown formats. */
#define MAX_ROWS	10
#define MAX_CAUSES	3

#define UNMATCHED_CODE "FILE+? is all code with no name in a file that changed; keep its symbols"

struct verdict {
	FILE *out;
	const char *names[SIDES];	/* printable */
	const char *function;		/* that was selected, or NULL */
	struct comparison comparison;
	bool only_self;

	struct texts warnings;		/* each about one of the runs, which it names */
	const char *hint;		/* or NULL */
	bool comparable;		/* both runs are whole, and were recorded alike */
	bool gate;
	double limit;			/* in percent */
	const char *failure;		/* why the gate fails, or NULL */
};

void print_diff_warnings(const struct verdict *verdict);
void print_diff_text(const struct verdict *verdict);
void print_diff_markdown(const struct verdict *verdict);
void print_diff_json(const struct verdict *verdict);
void print_diff_flame(const struct verdict *verdict);

/* summary.c: what the forms for people share. */
struct text change_text(s64 change);
struct text share_text(const struct comparison *comparison, double blame);
double growth_percent(const struct comparison *comparison);
char *totals_text(const struct comparison *comparison);
char *place_text(const struct change *change);
char *callers_text(const struct change *change);
struct changes leading_culprits(const struct comparison *comparison);
size_t leading_causes(const struct change *change);

#endif
