// SPDX-License-Identifier: GPL-2.0
/* softpt record: runs a recorder into a perf.data file. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "ending.h"
#include "file_sink.h"
#include "util/message.h"
#include "util/text.h"

static struct {
	const char *output;
	u64 max_size;
	bool lossless, bundle, no_cache, cache_all;
} options = { .output = PERFDATA_DEFAULT };

static void add_syscalls(const char *list)
{
	if (list)
		syscalls_add(&record_settings.syscalls, list);
	record_settings.all_syscalls |= !list;
	record_settings.some_syscalls |= !!list;
}

static void set_trigger(const char *text)
{
	if (record_settings.trigger)
		die_usage("give one --trigger");
	record_settings.trigger = text;
}

static void set_slower_than(const char *text)
{
	record_settings.slower_than_ns = parse_duration("--slower-than", text) ?: 1;
}

static const struct option_spec specs[] = {
	OPT_TEXT('o', "output", "FILE", &options.output, "write FILE instead of perf.data"),
	OPT_SIZE('m', "max-size", &options.max_size, 256 * KIB, 1024 * 1024 * 1024 * MIB,
		 "end before the file is larger than SIZE, such as 2G"),
	OPT_CALL_OPTIONAL('k', "kernel", "SYSCALL,...", add_syscalls,
			  "trace the kernel's side of all or of those system\n"
			  "calls too (needs root, and the module's kernel=1); a\n"
			  "filter may then name a kernel function"),
	OPT_FLAG(0, "lossy", &record_settings.lossy,
		 "lose trace rather than make the program wait"),
	OPT_FLAG('l', "lossless", &options.lossless, "make the program wait; this is the default"),
	OPT_FLAG('S', "snapshot", &record_settings.snapshot,
		 "keep only the newest trace; save it on SIGUSR2 and at\nthe end"),
	OPT_CALL('T', "trigger", "FUNCTION", set_trigger,
		 "save a snapshot when FUNCTION is called (needs root)"),
	OPT_CALL('s', "slower-than", "TIME", set_slower_than,
		 "only if the call takes longer than TIME, such as 10ms"),
	OPT_NUMBER('n', "max-snapshots", &record_settings.max_snapshots, 1, 1000000,
		   "end once the trigger has fired N times (default 1)"),
	OPT_FLAG('c', "compact", &record_settings.compact,
		 "write a trace about half as large (slower)"),
	OPT_FLAG('t', "fine-time", &record_settings.fine_time,
		 "read the time every few branches (slower)"),
	OPT_FLAG('B', "bundle", &options.bundle,
		 "save all binaries and their symbols in the file too"),
	OPT_FLAG('C', "no-code", &record_settings.no_code,
		 "do not save generated code, such as a JIT's"),
	OPT_FLAG('N', "no-buildid-cache", &options.no_cache,
		 "add nothing to perf's cache in ~/.debug"),
	OPT_FLAG(0, "cache-all", &options.cache_all,
		 "add generated, deleted and containers' code to it too"),
	{}
};

static void print_statuses(void)
{
	puts("\nThe exit status is the command's, or 125 if the recording failed.");
}

static const struct command_line syntax = {
	.usage = "Usage: softpt record [OPTION]... [--] COMMAND [ARGUMENT]...\n"
		 "       softpt record [OPTION]... -p PID...\n"
		 "       softpt record [OPTION]... --cgroup=CGROUP\n"
		 "Trace processes, their threads and their children, until all exit or Ctrl-C.\n",
	.options = specs,
	.more_help = print_statuses,
};

static struct settings *parse_options(char **argv)
{
	struct settings *settings = settings_parse(argv, &syntax);

	if (options.lossless && settings->snapshot)
		die_usage("--snapshot overwrites old trace, so it cannot be --lossless");
	if (settings->lossy && (options.lossless || settings->max_wait_ns))
		die_usage("--lossy never waits, so it goes with neither --lossless nor --max-wait");
	if (options.no_cache && options.cache_all)
		die_usage("give either --no-buildid-cache or --cache-all");
	if (!settings->trigger && (settings->slower_than_ns || settings->max_snapshots))
		die_usage("--slower-than and --max-snapshots need --trigger=FUNCTION");
	settings->max_snapshots = settings->max_snapshots ?: 1;
	settings->spill_beside = options.output;
	return settings;
}

/* Adds what only a later reader needs: the files that it cannot find, and the build IDs. */
static void close_file(struct file_sink *file, struct recorder *recorder)
{
	struct code_files *files = &recorder->code.files;
	struct build_id kernel = recorder->events.kernel ? kernel_build_id() : (struct build_id){};

	if (kernel.size)
		writer_list_build_id(&file->writer, PERF_KERNEL_NAME, &kernel);
	files->bundle = options.bundle;
	files->use_cache = !options.no_cache;
	files->cache_all = options.cache_all;
	code_save(&recorder->code, file);
	writer_close(&file->writer);
}

int record_main(int argc, char **argv)
{
	struct settings *settings = parse_options(argv);
	static struct recorder recorder;
	static struct file_sink file;
	int status;

	file_sink_init(&file, options.output, options.max_size);
	recorder_run(&recorder, settings, &file.sink);
	close_file(&file, &recorder);

	if (file.writer.error)
		say("cannot write %s: %s; tracing has stopped, and the file holds the first %s",
		    options.output, strerror(file.writer.error),
		    bytes_text(recorder.trace_bytes).s);
	else if (!settings->quiet)
		say("wrote %s of trace to %s", bytes_text(recorder.trace_bytes).s, options.output);
	if (!settings->quiet)
		crashes_print(&recorder.crashes, &recorder.end, options.output);

	status = recorder_finish(&recorder);
	if (file.writer.error || (file.sink.full && file.disk_is_limit))
		return EXIT_RECORD_FAILED;
	return status;
}
