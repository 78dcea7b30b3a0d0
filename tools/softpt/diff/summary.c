// SPDX-License-Identifier: GPL-2.0
/* Which parts of a comparison people are shown, and the words for them.  Callers free strings. */
#include <math.h>
#include <stdlib.h>

#include "verdict.h"

#define MAX_CALLERS 3

struct text change_text(s64 change)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%s%.30s", change > 0 ? "+" : change < 0 ? "-" : "",
		 count_text(llabs(change)).s);
	return text;
}

/* Where large changes cancel out, a share of what is left says nothing. */
struct text share_text(const struct comparison *comparison, double blame)
{
	s64 whole = difference(comparison->sum.self);
	struct text text = { "-" };

	if (fabs(blame) < 10.0 * llabs(whole))
		snprintf(text.s, sizeof(text.s), "%lld%%", llround(100 * blame / whole));
	return text;
}

double growth_percent(const struct comparison *comparison)
{
	return 100.0 * difference(comparison->sum.self) / comparison->sum.self[BEFORE];
}

char *totals_text(const struct comparison *comparison)
{
	const u64 *totals = comparison->sum.self;

	return format("%s instructions (%+.2f%%), from %s to %s", change_text(difference(totals)).s,
		      growth_percent(comparison), count_text(totals[BEFORE]).s,
		      count_text(totals[AFTER]).s);
}

/* "FILE:LINE", as far as that is known. */
char *place_text(const struct change *change)
{
	const struct function *function = change->example;
	char *file = printable(function && function->file ? basename(function->file) : ""), *text;

	if (!*file || !function->line)
		return file;
	text = format("%s:%u", file, function->line);
	free(file);
	return text;
}

/* The user's functions that call it, innermost first, or "". */
char *callers_text(const struct change *change)
{
	const struct node *node = change->path ? change->path->parent : NULL;
	char *text = must(strdup(""));

	for (int i = 0; node && node->parent && i <= MAX_CALLERS; i++, node = node->parent) {
		char *old = text;

		text = format("%s%s%s", old, i ? " < " : "",
			      i < MAX_CALLERS ? change_of(node)->label : "...");
		free(old);
	}
	return text;
}

static size_t count_larger(const struct changes *culprits, size_t index)
{
	double blame = fabs(culprits->at[index]->blame);
	size_t count = 0;

	for (size_t i = 0; i < culprits->len && count < MAX_ROWS; i++)
		count += fabs(culprits->at[i]->blame) > blame ||
			 (fabs(culprits->at[i]->blame) == blame && i < index);
	return count;
}

/* The largest, whichever way they changed, down to 0.5% of the first; then comparison->outside. */
struct changes leading_culprits(const struct comparison *comparison)
{
	const struct changes *culprits = &comparison->culprits;
	double least = culprits->len ? fabs(culprits->at[0]->blame) / 200 : 0;
	struct changes leading = {};

	for (size_t i = 0; i < culprits->len; i++)
		if (!i || (fabs(culprits->at[i]->blame) >= least &&
			   count_larger(culprits, i) < MAX_ROWS))
			*vector_push(&leading) = culprits->at[i];
	if (fabs(comparison->outside.blame) >= fmax(least, 0.5))
		*vector_push(&leading) = (struct change *)&comparison->outside;
	return leading;
}

/* How many of its causes have a tenth of its blame or more. */
size_t leading_causes(const struct change *change)
{
	size_t count = 0;

	while (change->example && count < min_u64(change->causes.len, MAX_CAUSES) &&
	       fabs(change->causes.at[count].blame) >= fabs(change->blame) / 10)
		count++;
	return count;
}
