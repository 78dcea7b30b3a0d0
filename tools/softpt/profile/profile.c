// SPDX-License-Identifier: GPL-2.0
/* softpt profile: runs a recorder into a live recording, and writes a summary of that. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/inlined.h"
#include "commands.h"
#include "live_sink.h"
#include "output/destination.h"
#include "output/formats.h"
#include "record/recorder.h"
#include "util/message.h"
#include "util/text.h"

#define DEFAULT_OUTPUT	"softpt.pprof"
#define EXIT_INCOMPLETE	3
/* A function with less is not in the top of the profile, which then has 50 rows at most. */
#define TOP_PERCENT	2

static struct {
	const char *output, *trace;
	const struct format *format;
	bool full_names, has_source;
} options;

static struct selection everything;
static struct view view = { .selection = &everything, .min_percent = 1,
			    .max_depth = TREE_MAX_DEPTH };

static void set_format(const char *name)
{
	options.format = format_named(name);
}

static void set_min_percent(const char *text)
{
	view.min_percent = parse_percent("--min-percent", text, 100);
}

static void add_source(const char *path)
{
	lcov_add_directory(path);
	options.has_source = true;
}

static const struct option_spec specs[] = {
	OPT_TEXT('o', "output", "FILE", &options.output,
		 "write FILE instead of " DEFAULT_OUTPUT "; a name that\n"
		 "ends in .svg or .info chooses the format"),
	OPT_CALL(0, "format", "FORMAT", set_format,
		 "one of those below (default pprof); without -o, the\n"
		 "others go to the standard output"),
	OPT_CALL('m', "min-percent", "P", set_min_percent,
		 "tree, flat: hide rows below P% of the total (default 1)"),
	OPT_FLAG(0, "inline", &view.inlined, "give inlined functions frames of their own"),
	OPT_FLAG(0, "my-code", &view.my_code, MY_CODE_HELP),
	OPT_CALL(0, "source", "DIR", add_source, "lcov: cover only the source files under DIR"),
	OPT_FLAG(0, "full-names", &options.full_names, "show parameters and template arguments"),
	OPT_TEXT(0, "save-trace", "FILE", &options.trace,
		 "also write a recording, as 'softpt record' does"),
	{}
};

static void print_formats(void)
{
	formats_list(false);
	puts("\nThe exit status is the command's, or 125 if there is no profile.  If the\n"
	     "command succeeds but a part of its run is missing, it is 3.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt profile [OPTION]... [--] COMMAND [ARGUMENT]...\n"
		 "       softpt profile [OPTION]... -p PID...\n"
		 "       softpt profile [OPTION]... --cgroup=CGROUP\n"
		 "Count the instructions and calls of each call path, until all processes exit\n"
		 "or Ctrl-C.  The trace is decoded as it comes, so a run can have any length.\n",
	.options = specs,
	.more_help = print_formats,
};

static void check_options(void)
{
	const struct format *format = options.format ?: format_of_path(options.output, "pprof");

	if (format->basis == REPLAY)
		die_usage("a %s grows with the run; use 'softpt record', then 'softpt report'",
			  format->name);
	if (view.inlined && format->basis != TREE)
		die_usage("--format=%s has lines, so it needs no --inline", format->name);
	if (options.has_source && format->print != print_lcov)
		die_usage("--source needs --format=lcov");
	if (!options.output && !strcmp(format->name, "pprof"))
		options.output = DEFAULT_OUTPUT;
	if (options.output && options.trace && !strcmp(options.output, options.trace))
		die_usage("give --save-trace another file than --output");
	options.format = format_for_view(format, &view);
}

static void close_trace(struct file_sink *file, struct recorder *recorder)
{
	code_save(&recorder->code, file);
	writer_close(&file->writer);
	if (file->writer.error)
		say("cannot write %s: %s; tracing has stopped", file->path,
		    strerror(file->writer.error));
}

static void print_summary(void)
{
	const struct profile *profile = view.profile;
	struct view top = view;

	top.out = stderr;
	top.min_percent = TOP_PERCENT;
	if (isatty(STDERR_FILENO))
		format_print(format_named("flat"), &top);
	say("wrote the profile of %s instructions to %s",
	    count_text(profile->tree.root->total[INSTRUCTIONS]).s, options.output);
}

/* Returns the exit status, should the command have succeeded. */
static int write_profile(bool quiet)
{
	struct profile *profile = view.profile;

	profile_finish(profile, INSTRUCTIONS);
	if (!profile->tree.root->total[INSTRUCTIONS]) {
		format_explain_gaps(options.format, profile);
		say("there is no profile: the program was idle, or outside the filters");
		return EXIT_RECORD_FAILED;
	}
	format_print(options.format, &view);
	destination_commit(view.out, options.output);
	if (options.output && !quiet)
		print_summary();
	if (*profile->failure && !quiet)
		say("the program %s", profile->failure);
	return format_explain_gaps(options.format, profile) ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}

int profile_main(int argc, char **argv)
{
	struct settings *settings = settings_parse(argv, &syntax);
	static struct inlining *inlining;
	static struct recorder recorder;
	static struct live_sink sink;
	static struct file_sink file;
	int own_status, status;

	check_options();
	failure_status = EXIT_RECORD_FAILED;
	settings->flush_each_round = true;
	if (options.trace)
		file_sink_init(&file, options.trace, 0);
	live_sink_init(&sink, options.trace ? &file : NULL);
	view.recording = sink.live.recording;
	view.profile = &view.recording->profile;
	view.profile->functions.full_names = options.full_names;
	/* Before the run, which may be long. */
	view.out = destination_open(options.output, &(struct stat){});
	if (options.format->begin)
		options.format->begin(&view);
	if (view.inlined)
		inlining = inlined_begin(view.recording, true);

	recorder_run(&recorder, settings, &sink.sink);
	live_sink_finish(&sink);
	if (options.trace)
		close_trace(&file, &recorder);
	if (view.inlined)
		inlined_end(inlining);
	own_status = write_profile(settings->quiet);
	status = recorder_finish(&recorder);
	return own_status == EXIT_RECORD_FAILED ? own_status : status ?: own_status;
}
