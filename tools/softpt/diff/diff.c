// SPDX-License-Identifier: GPL-2.0
/* softpt diff: options, and the verdict of the gate. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "run.h"
#include "util/message.h"
#include "util/options.h"
#include "util/text.h"

#define EXIT_UNSOUND	3
#define EXIT_GREW	4

static struct diff_run runs[SIDES];
static bool first, everywhere, gate, full_names;
static double limit;

static void add_run(const char *path)
{
	struct diff_run *run = &runs[!!runs[BEFORE].path];

	if (run->path)
		die_usage("unexpected argument '%s': give two recordings", path);
	run->path = path;
	run->name = printable(path);
}

static void set_function(const char *name)
{
	for (int side = BEFORE; side < SIDES; side++)
		select_function(&runs[side].selection, name);
}

static void set_limit(const char *text)
{
	limit = parse_percent("--fail-over", text, 1e6);
	gate = true;
}

static const struct option_spec specs[] = {
	OPT_CALL(0, "fail-over", "P%", set_limit, "fail if AFTER ran over P% more instructions"),
	OPT_CALL(0, "function", "FUNCTION", set_function, "compare only what its calls do"),
	OPT_FLAG(0, "first", &first, "show where the runs first took different branches"),
	OPT_FLAG(0, "all", &everywhere, "with --first: count those in the C library too"),
	OPT_FLAG(0, "full-names", &full_names, "show parameters and template arguments"),
	{}
};

static void print_statuses(void)
{
	puts("\nThe exit status is 0 for a full comparison, 3 if a part of a run is missing,\n"
	     "and 1 if there is no comparison.  With --fail-over it is also 3 unless both\n"
	     "programs were recorded alike, from their start to a successful end, and 4 if\n"
	     "the limit is exceeded.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt diff [OPTION]... BEFORE AFTER\n"
		 "Compare two recordings: list the change in each function's cost and calls.\n",
	.options = specs,
	.more_help = print_statuses,
	.operand = add_run,
};

/* The output may be kept without the messages, so it has them too. */
static void warn(const struct diff_run *run, const char *lead, const char *text)
{
	if (!isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO))
		printf("(%s: %s%s.)\n", run->name, lead, text);
	say("%s: %s%s", run->name, lead, text);
}

/* A run that ends early would pass for an improvement. */
static bool is_sound(const struct diff_run *run)
{
	const struct profile *profile = run->profile;

	vector_each(line, &profile->missing)
		warn(run, "", *line);
	if (*profile->failure)
		warn(run, "the program ", profile->failure);
	if (gate && *profile->doubt)
		warn(run, "", profile->doubt);
	return !profile->missing.len && !(gate && (*profile->failure || *profile->doubt));
}

/* Whatever only one of the recordings leaves out would pass for a change. */
static bool have_same_scope(void)
{
	if (!strcmp(runs[BEFORE].profile->scope, runs[AFTER].profile->scope))
		return true;
	for (int side = BEFORE; side < SIDES; side++)
		warn(&runs[side], "unlike the other, it traces ", runs[side].profile->scope);
	return !gate;
}

int diff_main(int argc, char **argv)
{
	u64 totals[SIDES] = {};
	bool sound = true;

	parse_command_line(argv, &syntax);
	if (!runs[AFTER].path)
		die_usage("give two recordings, the older first");
	if (first && gate)
		die_usage("--first counts no instructions; give --fail-over without it");
	if (everywhere && !first)
		die_usage("--all needs --first");
	if (first && selection_is_made(&runs[BEFORE].selection))
		die_usage("--first follows whole threads; give --function without it");

	if (first)
		find_first_difference(runs, everywhere, full_names);
	else
		compare_functions(runs, totals, full_names);
	for (int side = BEFORE; side < SIDES; side++)
		sound &= is_sound(&runs[side]);
	sound &= have_same_scope();
	if (fflush(stdout) || ferror(stdout))
		die("cannot write the comparison: %m");

	if (!sound && gate)
		say("the gate fails: it needs two whole runs that succeeded, recorded alike");
	if (!sound)
		return EXIT_UNSOUND;
	if (gate && 100.0L * totals[AFTER] > (100.0L + limit) * totals[BEFORE]) {
		say("the gate fails: instructions grew by %s (%.2f%%), and the limit is %g%%",
		    count_text(totals[AFTER] - totals[BEFORE]).s,
		    100.0 * totals[AFTER] / totals[BEFORE] - 100, limit);
		return EXIT_GREW;
	}
	return EXIT_SUCCESS;
}
