// SPDX-License-Identifier: GPL-2.0
/* softpt diff: options, and the verdict of the gate. */
#include <stdlib.h>

#include "analysis/reshape.h"
#include "commands.h"
#include "output/destination.h"
#include "output/output.h"
#include "run.h"
#include "util/message.h"
#include "util/options.h"
#include "verdict.h"

#define EXIT_INCOMPARABLE	3
#define EXIT_GREW	4

static const struct diff_format {
	const char *name, *ending;
	void (*print)(const struct verdict *verdict);
} formats[] = {
	{ "text", ".txt", print_diff_text },
	{ "markdown", ".md", print_diff_markdown },
	{ "json", ".json", print_diff_json },
	{ "flame", ".svg", print_diff_flame },
};

static struct input runs[SIDES];
static struct verdict verdict;
static const struct diff_format *chosen_format;
static const char *output;
static bool first, everywhere, full_names, my_code;

static void add_run(const char *path)
{
	struct input *run = &runs[!!runs[BEFORE].path];

	if (run->path)
		die_usage("unexpected argument '%s': give two recordings or profiles", path);
	run->path = path;
}

static void set_format(const char *text)
{
	const char *names[ARRAY_SIZE(formats) + 1] = {};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		names[i] = formats[i].name;
	chosen_format = &formats[parse_choice("--format", text, names)];
}

static void set_function(const char *name)
{
	for (int side = BEFORE; side < SIDES; side++)
		select_function(&runs[side].selection, name);
	verdict.function = printable(name);
}

static void set_limit(const char *text)
{
	verdict.limit = parse_percent("--fail-over", text, 1e6);
	verdict.gate = true;
}

static const struct option_spec specs[] = {
	OPT_CALL(0, "fail-over", "P%", set_limit, "fail if AFTER ran over P% more instructions"),
	OPT_CALL(0, "function", "FUNCTION", set_function, "compare only what its calls do"),
	OPT_CALL('f', "format", "FORMAT", set_format, "text (default), markdown, json or flame"),
	OPT_TEXT('o', "output", "FILE", &output,
		 "write FILE instead of the standard output; a name that\n"
		 "ends in .md, .json or .svg chooses the format"),
	OPT_FLAG(0, "self", &verdict.only_self, "list only own instructions, of all functions"),
	OPT_FLAG(0, "my-code", &my_code, MY_CODE_HELP),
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
		 "Compare two profiles or recordings, and name the functions that changed.\n",
	.options = specs,
	.more_help = print_statuses,
	.operand = add_run,
};

static void check_options(void)
{
	const char *ending = output ? strrchr(output, '.') : NULL;

	if (!runs[AFTER].path)
		die_usage("give two recordings or profiles, the older first");
	if (first && verdict.gate)
		die_usage("--first counts no instructions; give --fail-over without it");
	if (everywhere && !first)
		die_usage("--all needs --first");
	if (first && verdict.function)
		die_usage("--first follows whole threads; give --function without it");
	if (first && (chosen_format || output || verdict.only_self || my_code))
		die_usage("--first prints text of its own; leave out --%s",
			  chosen_format ? "format" : output ? "output" : my_code ? "my-code" : "self");
	for (size_t i = 0; ending && !chosen_format && i < ARRAY_SIZE(formats); i++)
		if (!strcmp(ending, formats[i].ending))
			chosen_format = &formats[i];
	chosen_format = chosen_format ?: formats;
}

static void warn(const struct input *run, const char *lead, const char *text)
{
	*vector_push(&verdict.warnings) = format("%s: %s%s", run->name, lead, text);
}

/* A run that ends early would pass for an improvement. */
static bool is_whole_run(const struct input *run)
{
	const struct profile *profile = run->profile;

	vector_each(line, &profile->missing)
		warn(run, "", *line);
	/* The totals are right all the same, so the gate can go on. */
	if (!first && (profile->tree.too_deep || profile->tree.too_large))
		warn(run, "", "the deepest or the last call paths count as part of their callers");
	if (*profile->failure)
		warn(run, "the program ", profile->failure);
	if (verdict.gate && *profile->doubt)
		warn(run, "", profile->doubt);
	return !profile->missing.len && !(verdict.gate && (*profile->failure || *profile->doubt));
}

/* Whatever only one of the recordings leaves out would pass for a change. */
static bool have_same_scope(void)
{
	if (!strcmp(runs[BEFORE].profile->scope, runs[AFTER].profile->scope))
		return true;
	for (int side = BEFORE; side < SIDES; side++)
		warn(&runs[side], "unlike the other, it traces ", runs[side].profile->scope);
	return !verdict.gate;
}

static void judge(void)
{
	const u64 *totals = verdict.comparison.sum.self;

	verdict.comparable = is_whole_run(&runs[BEFORE]);
	verdict.comparable &= is_whole_run(&runs[AFTER]);
	verdict.comparable &= have_same_scope();
	if (verdict.gate && !verdict.comparable)
		verdict.failure = "it needs two whole runs that succeeded, recorded alike";
	else if (verdict.gate && 100.0L * totals[AFTER] > (100.0L + verdict.limit) * totals[BEFORE])
		verdict.failure = format("instructions grew by %s (%.2f%%), and the limit is %g%%",
					 count_text(difference(totals)).s,
					 growth_percent(&verdict.comparison), verdict.limit);
}

static void compare(void)
{
	struct profile *profiles[SIDES];

	for (int side = BEFORE; side < SIDES; side++) {
		runs[side].selection.for_tree = true;
		input_open(&runs[side]);
		verdict.names[side] = runs[side].name;
	}
	if (output)
		destination_check(output, &runs[BEFORE].status);
	verdict.out = destination_open(output, &runs[AFTER].status);
	runs_replay(runs);
	for (int side = BEFORE; side < SIDES; side++)
		profiles[side] = profile_reshape(runs[side].profile, &(struct shape){
			.selection = &runs[side].selection, .my_code = my_code, .jumps = true });
	compare_profiles(&verdict.comparison, profiles);
	/* The blame is the same with and without --my-code. */
	verdict.hint = runtime_hint(runs[AFTER].profile, true, 1);
}

int diff_main(int argc, char **argv)
{
	parse_command_line(argv, &syntax);
	check_options();
	for (int side = BEFORE; side < SIDES; side++)
		runs[side].full_names = full_names;

	verdict.out = stdout;
	if (first)
		find_first_difference(runs, everywhere);
	else
		compare();
	judge();
	(first ? print_diff_warnings : chosen_format->print)(&verdict);
	destination_commit(verdict.out, output);

	vector_each(warning, &verdict.warnings)
		say("%s", *warning);
	if (verdict.failure)
		say("the gate fails: %s", verdict.failure);
	if (!verdict.comparable)
		return EXIT_INCOMPARABLE;
	return verdict.failure ? EXIT_GREW : EXIT_SUCCESS;
}
