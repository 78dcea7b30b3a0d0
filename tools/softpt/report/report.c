// SPDX-License-Identifier: GPL-2.0
/* softpt report: options, and what to tell the user about the recording. */
#include <stdlib.h>
#include <string.h>

#include "analysis/input.h"
#include "commands.h"
#include "output/destination.h"
#include "output/formats.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/options.h"

#define EXIT_INCOMPLETE 3

/* Answers that have an option of their own, in the place of a format. */
static const struct format slowest = { "slowest", "", REPLAY, slowest_begin, print_slowest, NULL };
static const struct format last = { "last", "", REPLAY, last_begin, print_last, NULL };

static const char *output;
static const struct format *chosen_format, *question;
static struct input input;
static struct view view = {
	.selection = &input.selection, .min_percent = 1, .max_depth = TREE_MAX_DEPTH
};
static bool has_source, has_measure;

static void set_format(const char *text)
{
	chosen_format = format_named(text);
}

static void set_input(const char *path)
{
	if (input.path)
		die_usage("unexpected argument '%s': give one recording", path);
	input.path = path;
}

static void set_measure(const char *text)
{
	has_measure = true;
	view.measure = parse_choice("--by", text, (const char *[]){ "instructions", "time", NULL });
}

static void set_depth(const char *text)
{
	view.max_depth = parse_number("--depth", text, 1, TREE_MAX_DEPTH);
}

static void set_min_percent(const char *text)
{
	view.min_percent = parse_percent("--min-percent", text, 100);
}

/* A bare number is of nanoseconds. */
static void set_min_time(const char *text)
{
	view.has_min_ns = true;
	view.min_ns = text[strspn(text, "0123456789")] ? parse_duration("--min-time", text) :
		      parse_number("--min-time", text, 0, 1ULL << 50);
}

static void set_time(const char *text)
{
	select_time(&input.selection, text);
}

static void set_threads(const char *text)
{
	select_threads(&input.selection, text);
}

static void set_function(const char *name)
{
	select_function(&input.selection, name);
}

static void add_source(const char *path)
{
	lcov_add_directory(path);
	has_source = true;
}

static void ask(const struct format *asked)
{
	if (question && question != asked)
		die_usage("give either --slowest or --last");
	question = asked;
}

static void set_slowest(const char *name)
{
	ask(&slowest);
	slowest_choose(name);
}

static void set_last(const char *count)
{
	ask(&last);
	last_choose(count);
}

static const struct option_spec specs[] = {
	OPT_CALL('f', "format", "FORMAT", set_format, "one of those below (default tree)"),
	OPT_CALL('i', "input", "FILE", set_input, "the same as FILE"),
	OPT_TEXT('o', "output", "FILE", &output,
		 "write FILE instead of the standard output; a name that\n"
		 "ends in .svg, .json, .pprof or .info chooses the format"),
	OPT_CALL('b', "by", "MEASURE", set_measure,
		 "weigh calls by instructions (default) or time"),
	OPT_CALL('d', "depth", "N", set_depth, "show no call deeper than N"),
	OPT_CALL('m', "min-percent", "P", set_min_percent,
		 "hide rows below P% of the total (default 1)"),
	OPT_CALL('t', "min-time", "TIME", set_min_time,
		 "timeline: hide calls shorter than TIME, such as 10us"),
	OPT_FLAG(0, "inline", &view.inlined, "give inlined functions frames of their own"),
	OPT_FLAG(0, "my-code", &view.my_code, MY_CODE_HELP),
	OPT_CALL(0, "source", "DIR", add_source, "lcov: cover only the source files under DIR"),
	OPT_CALL(0, "slowest", "FUNCTION", set_slowest,
		 "compare its slowest calls with the median"),
	OPT_CALL(0, "last", "N", set_last, "show the threads' last call stacks and N branches"),
	OPT_CALL(0, "time", "FROM,TO", set_time,
		 "only that time: as perf has it, or as 5ms,8ms"),
	OPT_CALL(0, "tid", "TID,...", set_threads, "only those threads"),
	OPT_CALL(0, "function", "FUNCTION", set_function, "only what its calls do"),
	OPT_TEXT(0, "vmlinux", "FILE", &input.vmlinux,
		 "take the kernel's source lines from FILE"),
	OPT_FLAG(0, "full-names", &input.full_names, "show parameters and template arguments"),
	{}
};

static void print_formats(void)
{
	formats_list(true);
	puts("\nThe exit status is 0 for a full report, 3 if a part of the run is missing\n"
	     "from it, and 1 if there is no report.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt report [OPTION]... [FILE]\n"
		 "Show a recording (perf.data by default) made by 'softpt record' or by perf,\n"
		 "or a profile made by 'softpt profile'.\n",
	.options = specs,
	.more_help = print_formats,
	.operand = set_input,
};

static void check_options(void)
{
	if (!chosen_format)
		chosen_format = format_of_path(question ? NULL : output, "tree");
	if (question && chosen_format->print != print_tree)
		die_usage("--%s prints text of its own; leave out --format", question->name);
	chosen_format = question ?: chosen_format;
	if (view.inlined && chosen_format->basis != TREE)
		die_usage("--inline is for the formats tree, flat, flame, folded and pprof");
	if (view.measure == TIME && chosen_format->basis == COUNTS)
		die_usage("--format=%s has only counts; leave out --by=time", chosen_format->name);
	if (has_source && chosen_format->print != print_lcov)
		die_usage("--source needs --format=lcov");
	chosen_format = format_for_view(chosen_format, &view);
}

static void check_input(void)
{
	if (!input.recording && chosen_format->basis != TREE)
		die("%s is a profile, which has no %s; %s", input.name,
		    chosen_format->basis == COUNTS ? "counts for each line" : "single calls",
		    chosen_format->basis == COUNTS ?
		    format("run 'softpt profile --format=%s'", chosen_format->name) :
		    format("%s%s needs a file from 'softpt record'", question ? "--" : "--format=",
			   chosen_format->name));
	if (!view.profile->timed && view.measure == TIME)
		die("%s has no times; record it without tsc=0", input.name);
	if (question == &slowest && !has_measure)
		view.measure = TIME;
}

/* Returns whether the report is to begin with the crash. */
static bool prepare_crash(void)
{
	const struct crashes *crashes = &input.recording->crashes;

	if ((input.recording->end.state == PROCESS_KILLED || crashes->len) &&
	    chosen_format->print == print_tree && !selection_is_made(&input.selection)) {
		last_begin(&view);
		return true;
	}
	if (crashes->len && question != &last)
		say("process %d %s; a report with no options shows how it got there",
		    crashes->at->end.pid, crash_text(crashes->at));
	return false;
}

static void replay(void)
{
	bool show_crash = prepare_crash();

	if (chosen_format->begin)
		chosen_format->begin(&view);
	input_replay(&input);
	if (!view.profile->tree.root->total[INSTRUCTIONS]) {
		selection_explain_empty(&input.selection);
		if (format_explain_gaps(chosen_format, view.profile))
			die("nothing in %s can be decoded", input.name);
		die("%s holds no instructions: the program was idle, or outside the filters",
		    input.name);
	}
	if (show_crash)
		print_last(&view);
}

int report_main(int argc, char **argv)
{
	parse_command_line(argv, &syntax);
	check_options();
	input.path = input.path ?: PERFDATA_DEFAULT;
	input.inlined = view.inlined;
	input.selection.for_tree = chosen_format->basis == TREE;
	input_open(&input);
	view.recording = input.recording;
	view.profile = input.profile;
	check_input();
	view.out = destination_open(output, &input.status);

	if (input.recording)
		replay();
	else if (*view.profile->failure)
		say("%s: the program %s", input.name, view.profile->failure);
	format_print(chosen_format, &view);
	destination_commit(view.out, output);
	return format_explain_gaps(chosen_format, view.profile) ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}
