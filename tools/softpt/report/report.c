// SPDX-License-Identifier: GPL-2.0
/* softpt report: options, and what to tell the user about the recording. */
#include <stdlib.h>
#include <string.h>

#include "analysis/selection.h"
#include "commands.h"
#include "image/kernel.h"
#include "output/destination.h"
#include "output/output.h"
#include "replay/model.h"
#include "replay/recording.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/options.h"

#define EXIT_INCOMPLETE 3

/* What a format is made from: the finished tree, the way through it, or the counts of blocks. */
enum basis { TREE, REPLAY, COUNTS };

static const struct format {
	const char *name, *help;
	enum basis basis;
	void (*begin)(const struct view *view);		/* optional: before the trace is decoded */
	void (*print)(const struct view *view);
} formats[] = {
	{ "tree", "a call tree with counts and times (default)", TREE, NULL, print_tree },
	{ "flat", "a row for each function", TREE, flat_begin, print_flat },
	{ "timeline", "JSON to open in Perfetto", REPLAY, timeline_begin, timeline_end },
	{ "flame", "a flame graph in SVG, to zoom and search", TREE, NULL, print_flame_graph },
	{ "folded", "a line for each call path", TREE, NULL, print_folded },
	{ "callgrind", "counts for each line and call", COUNTS, callgrind_begin, print_callgrind },
	{ "lcov", "coverage of lines, functions and branches", COUNTS, lcov_begin, print_lcov },
};

/* Answers that have an option of their own, in the place of a format. */
static const struct format slowest = { "slowest", "", REPLAY, slowest_begin, print_slowest };
static const struct format last = { "last", "", REPLAY, last_begin, print_last };

static const char *input, *output, *vmlinux;
static const struct format *chosen_format, *question;
static struct view view = { .min_percent = 1, .max_depth = TREE_MAX_DEPTH };
static struct recording recording;
static bool has_source, has_measure, full_names;

static void set_format(const char *text)
{
	const char *names[ARRAY_SIZE(formats) + 1] = {};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		names[i] = formats[i].name;
	chosen_format = &formats[parse_choice("--format", text, names)];
}

static void set_input(const char *path)
{
	if (input)
		die_usage("unexpected argument '%s': give one recording", path);
	input = path;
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
	view.min_ns = text[strspn(text, "0123456789")] ? parse_duration("--min-time", text) :
		      parse_number("--min-time", text, 0, 1ULL << 50);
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
	OPT_CALL('f', "format", "FORMAT", set_format, "one of those below"),
	OPT_CALL('i', "input", "FILE", set_input, "the same as FILE"),
	OPT_TEXT('o', "output", "FILE", &output,
		 "write FILE instead of the standard output; a name that\n"
		 "ends in .svg, .json or .info chooses the format"),
	OPT_CALL('b', "by", "MEASURE", set_measure,
		 "weigh calls by instructions (default) or time"),
	OPT_CALL('d', "depth", "N", set_depth, "show no call deeper than N"),
	OPT_CALL('m', "min-percent", "P", set_min_percent,
		 "hide rows below P% of the total (default 1)"),
	OPT_CALL('t', "min-time", "TIME", set_min_time,
		 "timeline: hide calls shorter than TIME, such as 10us"),
	OPT_FLAG(0, "inline", &view.inlined, "give inlined functions frames of their own"),
	OPT_CALL(0, "source", "DIR", add_source, "lcov: cover only the source files under DIR"),
	OPT_CALL(0, "slowest", "FUNCTION", set_slowest,
		 "compare its slowest calls with the median"),
	OPT_CALL(0, "last", "N", set_last, "show the threads' last call stacks and N branches"),
	OPT_CALL(0, "time", "FROM,TO", select_time,
		 "only that time: as perf has it, or as 5ms,8ms"),
	OPT_CALL(0, "tid", "TID,...", select_threads, "only those threads"),
	OPT_CALL(0, "function", "FUNCTION", select_function, "only what its calls do"),
	OPT_TEXT(0, "vmlinux", "FILE", &vmlinux, "take the kernel's source lines from FILE"),
	OPT_FLAG(0, "full-names", &full_names, "show parameters and template arguments"),
	{}
};

static void print_formats(void)
{
	puts("\nFormats:");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		printf("  %-10s %s\n", formats[i].name, formats[i].help);
	puts("\nThe exit status is 0 for a full report, 3 if a part of the run is missing\n"
	     "from it, and 1 if there is no report.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt report [OPTION]... [FILE]\n"
		 "Show a recording (perf.data by default) made by 'softpt record' or by perf.\n",
	.options = specs,
	.more_help = print_formats,
	.operand = set_input,
};

static const char *default_format(void)
{
	const char *ending = output && !question ? strrchr(output, '.') ?: "" : "";

	if (!strcmp(ending, ".svg"))
		return "flame";
	if (!strcmp(ending, ".json"))
		return "timeline";
	return strcmp(ending, ".info") ? "tree" : "lcov";
}

static void check_options(void)
{
	if (!chosen_format)
		set_format(default_format());
	if (question && chosen_format != formats)
		die_usage("--%s prints text of its own; leave out --format", question->name);
	chosen_format = question ?: chosen_format;
	if (view.inlined && chosen_format->basis != TREE)
		die_usage("--inline is for the formats tree, flat, flame and folded");
	if (view.measure == TIME && chosen_format->basis == COUNTS)
		die_usage("--format=%s has only counts; leave out --by=time", chosen_format->name);
	if (has_source && chosen_format->print != print_lcov)
		die_usage("--source needs --format=lcov");
}

/* Returns whether the report lacks anything. */
static bool explain_gaps(void)
{
	for (const char *const *line = model_missing(); *line; line++)
		say("%s", *line);
	if (tree_too_deep && chosen_format->basis != COUNTS)
		say("calls more than %d deep count as part of their callers", TREE_MAX_DEPTH - 1);
	if (tree_too_large && chosen_format->basis != COUNTS)
		say("call paths after the first %d count as part of their callers", TREE_MAX_NODES);
	return *model_missing();
}

int report_main(int argc, char **argv)
{
	bool incomplete, crashed;

	parse_command_line(argv, &syntax);
	check_options();
	if (full_names)
		function_use_full_names(NULL);
	input = input ?: PERFDATA_DEFAULT;
	recording_open(&recording, input);
	if (vmlinux)
		kernel_use_vmlinux(vmlinux);
	view.timed = recording.decoding.timed;
	if (!view.timed && view.measure == TIME)
		die("%s has no times; record it without tsc=0", input);
	if (question == &slowest && !has_measure)
		view.measure = TIME;
	view.end = &recording.end;
	view.crashes = &recording.crashes;
	crashed = (recording.end.fate == FATE_KILLED || recording.crashes.len) &&
		  chosen_format == formats && !selection_is_made();
	selection_begin(view.timed);
	view.out = destination_open(output, &recording.reader.status);

	if (crashed)
		last_begin(&view);
	else if (recording.crashes.len && question != &last)
		say("process %d %s; a report with no options shows how it got there",
		    recording.crashes.at->end.pid, crash_text(recording.crashes.at));
	if (chosen_format->begin)
		chosen_format->begin(&view);
	if (view.inlined)
		inlined_begin();
	recording_replay(&recording);
	if (view.inlined)
		inlined_end();
	tree_finish(view.measure);
	if (!tree_root.total[INSTRUCTIONS]) {
		selection_explain_empty();
		if (explain_gaps())
			die("nothing in %s can be decoded", input);
		die("%s holds no instructions: the program was idle, or outside the filters", input);
	}

	if (crashed)
		print_last(&view);
	chosen_format->print(&view);
	destination_commit(view.out, output);
	incomplete = explain_gaps();
	return incomplete ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}
