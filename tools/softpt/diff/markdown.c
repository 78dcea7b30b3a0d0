// SPDX-License-Identifier: GPL-2.0
/* A comparison in GitHub's Markdown, short enough for a comment on a pull request. */
#include <math.h>
#include <stdlib.h>

#include "verdict.h"

/* A comment may have 65,536 characters, and a C++ name nearly as many. */
#define MAX_CODE_SIZE 300

/* In a code span nothing is markup, a link or a mention; only these two end it or its cell. */
static void put_code(FILE *out, const char *text)
{
	size_t size = strnlen(text, MAX_CODE_SIZE);
	char *start;

	while ((text[size] & 0xc0) == 0x80)
		size--;
	start = must(strndup(text, size));
	fputc('`', out);
	put_escaped(out, *start ? start : " ", "`|");
	fputs(text[size] ? "...`" : "`", out);
	free(start);
}

static void put_heading(const struct verdict *verdict)
{
	char *totals = totals_text(&verdict->comparison);
	FILE *out = verdict->out;

	fprintf(out, "### softpt: %s\n\n", totals);
	if (verdict->failure)
		fprintf(out, "**The gate fails:** %s.\n\n", verdict->failure);
	else if (verdict->gate)
		fprintf(out, "The gate passes: the limit is %g%%.\n\n", verdict->limit);
	if (verdict->function) {
		fputs("Only the calls of ", out);
		put_code(out, verdict->function);
		fputs(" are compared.\n\n", out);
	}
	vector_each(warning, &verdict->warnings) {
		fputs("> **Warning:** ", out);
		put_code(out, *warning);
		fputs("\n\n", out);
	}
	free(totals);
}

static void put_culprit(const struct verdict *verdict, const struct change *change)
{
	const u64 *totals = change->counts.total;
	char *place = place_text(change);
	FILE *out = verdict->out;

	fputs("| ", out);
	put_code(out, change->label);
	if (*place) {
		fputs(" in ", out);
		put_code(out, place);
	}
	fprintf(out, " | %s | %s | %s | %s |", change_text(llround(change->blame)).s,
		share_text(&verdict->comparison, change->blame).s,
		change->example ? count_text(totals[BEFORE]).s : "",
		change->example ? count_text(totals[AFTER]).s : "");
	for (size_t i = 0; i < leading_causes(change); i++) {
		const struct cause *cause = &change->causes.at[i];

		fprintf(out, "%s%s ", i ? "<br>" : " ", change_text(llround(cause->blame)).s);
		put_code(out, cause->callee->label);
	}
	fputs(" |\n", out);
	free(place);
}

static void put_culprits(const struct verdict *verdict)
{
	struct changes leading = leading_culprits(&verdict->comparison);

	if (!leading.len)
		return;
	fputs("| Your function, with its callees | Accounts for | Share | Before | After | In calls of |\n"
	      "|:--|--:|--:|--:|--:|:--|\n", verdict->out);
	vector_each(change, &leading)
		put_culprit(verdict, *change);
	fputc('\n', verdict->out);
	free(leading.at);
}

static void put_selves(const struct verdict *verdict)
{
	const struct changes *changed = &verdict->comparison.changed;
	size_t shown = min_u64(changed->len, verdict->only_self ? 10 * MAX_ROWS : MAX_ROWS);
	FILE *out = verdict->out;

	if (!shown)
		return;
	fprintf(out, "<details%s><summary>Own instructions: %zu of the %s that changed</summary>\n\n",
		verdict->only_self ? " open" : "", shown, count_text(changed->len).s);
	fputs("| Function | Self | Before | After | Calls |\n|:--|--:|--:|--:|--:|\n", out);
	for (size_t i = 0; i < shown; i++) {
		const struct counts *counts = &changed->at[i]->counts;

		fputs("| ", out);
		put_code(out, changed->at[i]->label);
		fprintf(out, " | %s | %s | %s | %s |\n", change_text(difference(counts->self)).s,
			count_text(counts->self[BEFORE]).s, count_text(counts->self[AFTER]).s,
			change_text(difference(counts->calls)).s);
	}
	fputs("\n</details>\n\n", out);
}

void print_diff_markdown(const struct verdict *verdict)
{
	put_heading(verdict);
	if (!verdict->only_self)
		put_culprits(verdict);
	put_selves(verdict);
	if (verdict->comparison.has_unmatched_code)
		fprintf(verdict->out, "%s.\n\n", UNMATCHED_CODE);
	if (verdict->hint)
		fprintf(verdict->out, "%s.\n\n", verdict->hint);
}
