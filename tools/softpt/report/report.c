// SPDX-License-Identifier: GPL-2.0
/* softpt report: options, and what to tell the user about the recording. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "cures.h"
#include "output.h"
#include "recording.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/options.h"
#include "util/text.h"

#define EXIT_INCOMPLETE 3

static const char help[] =
	"Usage: softpt report [OPTION]... [FILE]\n"
	"Show a recording (perf.data by default) made by 'softpt record' or by perf.\n"
	"\n"
	"  -f, --format=FORMAT    tree: a call tree with counts and times (default)\n"
	"                         timeline: JSON to open in Perfetto\n"
	"                         flame: a flame graph in SVG\n"
	"  -i, --input=FILE       the same as FILE\n"
	"  -o, --output=FILE      write FILE instead of the standard output\n"
	"  -b, --by=MEASURE       weigh calls by instructions (default) or time\n"
	"  -d, --depth=N          show no call deeper than N\n"
	"  -m, --min-percent=P    tree: hide calls below P% of the total (default 1)\n"
	"  -t, --min-time=NS      timeline: hide calls shorter than NS nanoseconds\n"
	"  -h, --help             print this help\n"
	"\n"
	"The exit status is 0 for a full report, 3 if a part of the trace is missing\n"
	"from it, and 1 if there is no report.\n";

enum format { TREE, TIMELINE, FLAME };

static const char *input, *output;
static enum format chosen_format;
static struct view view = { .min_percent = 1, .max_depth = TREE_MAX_DEPTH };
static struct recording recording;

static double parse_percent(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= 0 && value <= 100))
		die_usage("--min-percent needs a number from 0 to 100, not '%s'", text);
	return value;
}

static void set_input(const char *path)
{
	if (input)
		die_usage("unexpected argument '%s': give one recording", path);
	input = path;
}

static void parse_options(int argc, char **argv)
{
	static const char *const formats[] = { "tree", "timeline", "flame", NULL };
	static const char *const measures[] = { "instructions", "time", NULL };
	static const struct option known[] = {
		{ "format", required_argument, NULL, 'f' },
		{ "input", required_argument, NULL, 'i' },
		{ "output", required_argument, NULL, 'o' },
		{ "by", required_argument, NULL, 'b' },
		{ "depth", required_argument, NULL, 'd' },
		{ "min-percent", required_argument, NULL, 'm' },
		{ "min-time", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};

	while (optind < argc) {
		int option = next_option(argc, argv, "f:i:o:b:d:m:t:", known, help);

		if (option == 'f')
			chosen_format = parse_choice("--format", optarg, formats);
		else if (option == 'i')
			set_input(optarg);
		else if (option == 'o')
			output = optarg;
		else if (option == 'b')
			view.measure = parse_choice("--by", optarg, measures);
		else if (option == 'd')
			view.max_depth = parse_number("--depth", optarg, 1, TREE_MAX_DEPTH);
		else if (option == 'm')
			view.min_percent = parse_percent(optarg);
		else if (option == 't')
			view.min_ns = parse_number("--min-time", optarg, 0, 1ULL << 50);
		else if (optind < argc)
			set_input(argv[optind++]);
	}
	input = input ?: PERFDATA_DEFAULT;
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
}

/* Half a picture is of no use. */
static void remove_output(void)
{
	struct stat status;

	if (output && !lstat(output, &status) && S_ISREG(status.st_mode))
		unlink(output);
}

/* Returns whether the report lacks anything. */
static bool explain_gaps(void)
{
	const struct decoding *decoding = &recording.decoding;
	u64 losses = max_u64(recording.losses, recording.gaps ? 0 : decoding->overflows);

	vector_each(binary, &decoding->missed) {
		char *name = printable((*binary)->name);

		say("%s %s", name, (*binary)->problem);
		free(name);
	}
	if (decoding->unmapped)
		say("the trace reaches %#llx, where the recording shows no code", decoding->unmapped);
	if (decoding->errors)
		say("the trace is corrupt, or does not fit the code (gaps: %llu; the first: %s)",
		    decoding->errors, pt_errstr(pt_errcode(decoding->first_error)));
	if (losses)
		say("trace was lost when a buffer was full (gaps: %llu); record with --lossless",
		    losses);
	if (recording.gaps)
		say(LOST_SIGHT);
	if (recording.sideband_losses)
		say("records of mappings and context switches were lost; threads may be mixed up");
	if (tree_too_deep)
		say("calls more than %d deep count as part of their callers", TREE_MAX_DEPTH - 1);
	if (tree_too_large)
		say("call paths after the first %d count as part of their callers", TREE_MAX_NODES);
	return recording.reader.damaged || decoding->missed.len || decoding->unmapped ||
	       decoding->errors || losses || recording.gaps || recording.sideband_losses;
}

int report_main(int argc, char **argv)
{
	bool incomplete;

	parse_options(argc, argv);
	recording_open(&recording, input);
	view.timed = recording.decoding.timed;
	if (!view.timed && view.measure == TIME)
		die("%s has no times; record it without tsc=0", input);
	open_output();

	if (chosen_format == TIMELINE)
		timeline_begin(&view);
	recording_replay(&recording);
	tree_finish(view.measure);
	if (!tree_root.total[INSTRUCTIONS]) {
		remove_output();
		if (explain_gaps())
			die("nothing in %s can be decoded", input);
		die("%s holds no instructions: the program was idle, or outside the filters", input);
	}

	if (chosen_format == TIMELINE)
		timeline_end();
	else if (chosen_format == FLAME)
		print_flame_graph(&view);
	else
		print_tree(&view);
	if (fflush(view.out) || ferror(view.out)) {
		say("cannot write %s: %m", output ?: "the report");
		remove_output();
		return EXIT_FAILURE;
	}
	incomplete = explain_gaps();
	return incomplete ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}
