// SPDX-License-Identifier: GPL-2.0
/* A comparison as tables for a terminal. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "verdict.h"

#define BLAME_ROW	"%14s %6s %14s %14s  %s"
#define SELF_ROW	"%14s %14s %14s %12s %11s %11s  %s\n"

static void print_cause(FILE *out, const struct cause *cause)
{
	fprintf(out, BLAME_ROW "%s in calls of %s", "", "", "", "", "  ",
		change_text(llround(cause->blame)).s, cause->callee->label);
	if (difference(cause->calls))
		fprintf(out, " (%s, now %s)", count_text(cause->calls[BEFORE]).s,
			count_text(cause->calls[AFTER]).s);
	fputc('\n', out);
}

static void print_culprit(const struct verdict *verdict, const struct change *change, bool detailed)
{
	const u64 *totals = change->counts.total;
	char *place = place_text(change), *callers = callers_text(change);
	FILE *out = verdict->out;

	fprintf(out, BLAME_ROW, change_text(llround(change->blame)).s,
		share_text(&verdict->comparison, change->blame).s,
		change->example ? count_text(totals[BEFORE]).s : "-",
		change->example ? count_text(totals[AFTER]).s : "-", change->label);
	fprintf(out, *place ? " (%s)\n" : "\n", place);
	if (detailed && *callers)
		fprintf(out, BLAME_ROW "called by %s\n", "", "", "", "", "  ", callers);
	for (size_t i = 0; detailed && i < leading_causes(change); i++)
		print_cause(out, &change->causes.at[i]);
	free(place);
	free(callers);
}

static void print_culprits(const struct verdict *verdict)
{
	struct changes leading = leading_culprits(&verdict->comparison);
	char *totals = totals_text(&verdict->comparison);

	fprintf(verdict->out, "%s\n\n", totals);
	if (leading.len)
		fprintf(verdict->out, BLAME_ROW "\n", "Accounts for", "Share", "Before", "After",
			"Your function, with its callees");
	vector_each(change, &leading)
		print_culprit(verdict, *change,
			      fabs((*change)->blame) >= fabs(leading.at[0]->blame) / 4);
	if (leading.len)
		fputc('\n', verdict->out);
	free(leading.at);
	free(totals);
}

static void print_self(FILE *out, const struct counts *counts, const char *label)
{
	fprintf(out, SELF_ROW, change_text(difference(counts->self)).s,
		count_text(counts->self[BEFORE]).s, count_text(counts->self[AFTER]).s,
		change_text(difference(counts->calls)).s, count_text(counts->calls[BEFORE]).s,
		count_text(counts->calls[AFTER]).s, label);
}

static void print_selves(const struct verdict *verdict)
{
	const struct comparison *comparison = &verdict->comparison;
	const struct changes *changed = &comparison->changed;
	size_t shown = verdict->only_self ? changed->len : min_u64(changed->len, MAX_ROWS);
	char *total = format("[total: %+.2f%%]", growth_percent(comparison));
	FILE *out = verdict->out;

	fprintf(out, SELF_ROW, "Self", "Before", "After", "Calls", "Before", "After", "Function");
	for (size_t i = 0; i < shown; i++)
		print_self(out, &changed->at[i]->counts, changed->at[i]->label);
	print_self(out, &comparison->sum, total);
	if (shown < changed->len)
		fprintf(out, "(Smaller changes: %s; --self lists them.)\n",
			count_text(changed->len - shown).s);
	if (comparison->unchanged)
		fprintf(out, "(Unchanged, and not shown: %s function%s.)\n",
			count_text(comparison->unchanged).s, comparison->unchanged > 1 ? "s" : "");
	free(total);
}

/* The output may be kept without the messages, so it has them too. */
void print_diff_warnings(const struct verdict *verdict)
{
	if (!isatty(fileno(verdict->out)) || !isatty(STDERR_FILENO))
		vector_each(warning, &verdict->warnings)
			fprintf(verdict->out, "(%s.)\n", *warning);
}

void print_diff_text(const struct verdict *verdict)
{
	if (!verdict->only_self)
		print_culprits(verdict);
	print_selves(verdict);
	if (verdict->comparison.has_unmatched_code)
		fprintf(verdict->out, "(%s.)\n", UNMATCHED_CODE);
	if (verdict->hint)
		fprintf(verdict->out, "(%s.)\n", verdict->hint);
	print_diff_warnings(verdict);
}
