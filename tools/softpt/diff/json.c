// SPDX-License-Identifier: GPL-2.0
/* A whole comparison in JSON.  The manual lists the members, so they can only be added to. */
#include <math.h>
#include <stdlib.h>

#include "output/json.h"
#include "verdict.h"

static void put_string(FILE *out, const char *before, const char *text)
{
	char *string = text ? json_string(text) : NULL;

	fprintf(out, "%s%s", before, string ?: "null");
	free(string);
}

static void put_pair(FILE *out, const char *name, const u64 counts[SIDES])
{
	fprintf(out, ", \"%s\": {\"before\": %llu, \"after\": %llu}", name, counts[BEFORE],
		counts[AFTER]);
}

/* Leaves the object open. */
static void put_function(FILE *out, const struct change *change, bool first)
{
	put_string(out, first ? "\n  {\"name\": " : ",\n  {\"name\": ", change->label);
	put_string(out, ", \"file\": ", change->example->file);
	fprintf(out, ", \"line\": %u, \"library\": %s", change->example->line,
		change->library ? "true" : "false");
	put_pair(out, "self", change->counts.self);
	put_pair(out, "total", change->counts.total);
	put_pair(out, "calls", change->counts.calls);
}

static void put_culprit(FILE *out, const struct change *change, bool first)
{
	put_function(out, change, first);
	fprintf(out, ", \"accounts_for\": %lld, \"callers\": [", llround(change->blame));
	for (const struct node *node = change->path->parent; node->parent; node = node->parent)
		put_string(out, node == change->path->parent ? "" : ", ", change_of(node)->label);
	fputs("], \"callees\": [", out);
	vector_each(cause, &change->causes) {
		put_string(out, cause == change->causes.at ? "{\"name\": " : ", {\"name\": ",
			   cause->callee->label);
		fprintf(out, ", \"accounts_for\": %lld", llround(cause->blame));
		put_pair(out, "calls", cause->calls);
		fputc('}', out);
	}
	fputs("]}", out);
}

void print_diff_json(const struct verdict *verdict)
{
	const struct comparison *comparison = &verdict->comparison;
	FILE *out = verdict->out;

	put_string(out, "{\"before\": ", verdict->names[BEFORE]);
	put_string(out, ", \"after\": ", verdict->names[AFTER]);
	put_string(out, ", \"function\": ", verdict->function);
	put_pair(out, "instructions", comparison->sum.self);
	fprintf(out, ", \"percent\": %.4f,\n \"gate\": ", growth_percent(comparison));
	if (verdict->gate) {
		fprintf(out, "{\"limit\": %g, \"passed\": %s", verdict->limit,
			verdict->failure ? "false" : "true");
		put_string(out, ", \"reason\": ", verdict->failure);
	}
	fputs(verdict->gate ? "}, \"warnings\": [" : "null, \"warnings\": [", out);
	vector_each(warning, &verdict->warnings)
		put_string(out, warning == verdict->warnings.at ? "" : ", ", *warning);
	fprintf(out, "],\n \"outside\": %lld, \"culprits\": [", llround(comparison->outside.blame));
	vector_each(change, &comparison->culprits)
		put_culprit(out, *change, change == comparison->culprits.at);
	fputs("],\n \"functions\": [", out);
	vector_each(change, &comparison->changed) {
		put_function(out, *change, change == comparison->changed.at);
		fputc('}', out);
	}
	fputs("]}\n", out);
}
