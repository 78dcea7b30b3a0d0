// SPDX-License-Identifier: GPL-2.0
/* softpt diff: options, and the verdict of the gate. */
#include <stdlib.h>
#include <unistd.h>

#include "commands.h"
#include "run.h"
#include "util/flags.h"
#include "util/message.h"
#include "util/text.h"

#define EXIT_UNSOUND	3
#define EXIT_GREW	4

static struct diff_run runs[SIDES];
static bool first, everywhere, gate;
static double limit;

static void add_run(const char *path)
{
	struct diff_run *run = &runs[!!runs[BEFORE].path];

	if (run->path)
		die_usage("unexpected argument '%s': give two recordings", path);
	run->path = path;
	run->name = printable(path);
}

static void set_limit(const char *text)
{
	limit = parse_percent("--fail-over", text, 1e6);
	gate = true;
}

static void set_first(const char *unused)
{
	first = true;
}

static void set_everywhere(const char *unused)
{
	everywhere = true;
}

static const struct flag flags[] = {
	{ 0, "fail-over", "P%", set_limit, "fail if AFTER ran over P% more instructions" },
	{ 0, "first", NULL, set_first, "show where the runs first took different branches" },
	{ 0, "all", NULL, set_everywhere, "with --first: count those in the C library too" },
	{ 0, "full-names", NULL, function_use_full_names, "show parameters and template arguments" },
	{}
};

static void print_help(void)
{
	puts("Usage: softpt diff [OPTION]... BEFORE AFTER\n"
	     "Compare two recordings: list the change in each function's instructions and calls.\n");
	print_flags(flags);
	puts("\nThe exit status is 0 for a full comparison, 3 if a part of a trace is missing,\n"
	     "and 1 if there is no comparison.  With --fail-over it is also 3 unless both\n"
	     "programs ran to a successful end, and 4 if the limit is exceeded.");
}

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
	vector_each(line, &run->missing)
		warn(run, "", *line);
	if (*run->failure)
		warn(run, "the program ", run->failure);
	if (gate && *run->doubt)
		warn(run, "", run->doubt);
	return !run->missing.len && !(gate && (*run->failure || *run->doubt));
}

int diff_main(int argc, char **argv)
{
	u64 totals[SIDES] = {};
	bool sound = true;

	parse_flags(argc, argv, flags, add_run, print_help);
	if (!runs[AFTER].path)
		die_usage("give two recordings, the older first");
	if (first && gate)
		die_usage("--first counts no instructions; give --fail-over without it");
	if (everywhere && !first)
		die_usage("--all needs --first");

	if (first)
		find_first_difference(runs, everywhere);
	else
		compare_functions(runs, totals);
	for (int side = BEFORE; side < SIDES; side++)
		sound &= is_sound(&runs[side]);
	if (fflush(stdout) || ferror(stdout))
		die("cannot write the comparison: %m");

	if (!sound && gate)
		say("the gate fails: it needs two whole runs that succeeded");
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
