// SPDX-License-Identifier: GPL-2.0
/* softpt report: options, and what to tell the user about the recording. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "kernel.h"
#include "model.h"
#include "output.h"
#include "recording.h"
#include "selection.h"
#include "util/alloc.h"
#include "util/flags.h"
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
static const struct format *chosen_format = formats, *question;
static struct view view = { .min_percent = 1, .max_depth = TREE_MAX_DEPTH };
static struct recording recording;
static bool has_source, has_measure, written;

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

static void set_output(const char *path)
{
	output = path;
}

static void set_vmlinux(const char *path)
{
	vmlinux = path;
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

static void set_min_time(const char *text)
{
	view.min_ns = parse_number("--min-time", text, 0, 1ULL << 50);
}

static void set_inline(const char *unused)
{
	view.inlined = true;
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

static const struct flag flags[] = {
	{ 'f', "format", "FORMAT", set_format, "one of those below" },
	{ 'i', "input", "FILE", set_input, "the same as FILE" },
	{ 'o', "output", "FILE", set_output, "write FILE instead of the standard output" },
	{ 'b', "by", "MEASURE", set_measure, "weigh calls by instructions (default) or time" },
	{ 'd', "depth", "N", set_depth, "show no call deeper than N" },
	{ 'm', "min-percent", "P", set_min_percent, "hide rows below P% of the total (default 1)" },
	{ 't', "min-time", "NS", set_min_time, "timeline: hide calls shorter than NS nanoseconds" },
	{ 0, "inline", NULL, set_inline, "give inlined functions frames of their own" },
	{ 0, "source", "DIR", add_source, "lcov: cover only the source files under DIR" },
	{ 0, "slowest", "FUNCTION", set_slowest, "compare its slowest calls with the median" },
	{ 0, "last", "N", set_last, "show the threads' last call stacks and N branches" },
	{ 0, "time", "FROM,TO", select_time, "only that time: as perf has it, or as 5ms,8ms" },
	{ 0, "tid", "TID,...", select_threads, "only those threads" },
	{ 0, "function", "FUNCTION", select_function, "only what its calls do" },
	{ 0, "vmlinux", "FILE", set_vmlinux, "take the kernel's source lines from FILE" },
	{ 0, "full-names", NULL, function_use_full_names, "show parameters and template arguments" },
	{}
};

static void print_help(void)
{
	puts("Usage: softpt report [OPTION]... [FILE]\n"
	     "Show a recording (perf.data by default) made by 'softpt record' or by perf.\n");
	print_flags(flags);
	puts("\nFormats:");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		printf("  %-10s %s\n", formats[i].name, formats[i].help);
	puts("\nThe exit status is 0 for a full report, 3 if a part of the trace is missing\n"
	     "from it, and 1 if there is no report.");
}

static void check_options(void)
{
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

/* Half a picture is of no use. */
static void remove_output(void)
{
	struct stat status;

	if (output && !written && !lstat(output, &status) && S_ISREG(status.st_mode))
		unlink(output);
}

static void open_output(void)
{
	const struct stat *source = &recording.reader.status;
	struct stat target;

	if (output && !stat(output, &target) && target.st_dev == source->st_dev &&
	    target.st_ino == source->st_ino)
		die("%s is the recording itself; choose another --output", output);
	view.out = output ? fopen(output, "we") : stdout;
	if (!view.out)
		die("cannot create %s: %m", output);
	atexit(remove_output);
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

	parse_flags(argc, argv, flags, set_input, print_help);
	check_options();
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
	crashed = recording.end.fate == FATE_KILLED && chosen_format == formats &&
		  !selection_is_made();
	selection_begin(view.timed);
	open_output();

	if (crashed)
		last_begin(&view);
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
	if (fflush(view.out) || ferror(view.out))
		die("cannot write %s: %m", output ?: "the report");
	written = true;
	incomplete = explain_gaps();
	return incomplete ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}
