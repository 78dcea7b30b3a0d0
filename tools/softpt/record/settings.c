// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"
#include "util/message.h"
#include "util/options.h"

#define MS			1000000ULL
#define LONGEST_WAIT_NS		(3600000 * MS)
/* Longer than a busy disk takes over one write, and shorter than most clients' timeouts. */
#define ATTACHED_WAIT_NS	(2000 * MS)

struct settings options = { .output = PERFDATA_DEFAULT };

/* pidof separates them by spaces, and pgrep by newlines. */
static void add_pids(const char *list)
{
	char *copy = must(strdup(list));

	for (char *rest = copy; rest;)
		*vector_push(&options.targets.pids) =
			parse_number("--pid", strsep(&rest, " ,\n"), 1, INT_MAX);
	free(copy);
}

static void add_filter(const char *text)
{
	*vector_push(&options.filters) = text;
}

static void add_syscalls(const char *list)
{
	if (list)
		syscalls_add(&options.syscalls, list);
	options.all_syscalls |= !list;
	options.some_syscalls |= !!list;
}

static void set_trigger(const char *text)
{
	if (options.trigger)
		die_usage("give one --trigger");
	options.trigger = text;
}

static void set_slower_than(const char *text)
{
	options.slower_than_ns = parse_duration("--slower-than", text) ?: 1;
}

static void set_duration(const char *text)
{
	options.duration_ns = parse_duration("--duration", text);
	if (!options.duration_ns)
		die_usage("--duration must be over 0");
}

static void set_max_wait(const char *text)
{
	options.max_wait_ns = parse_duration("--max-wait", text);
	if (options.max_wait_ns < MS || options.max_wait_ns > LONGEST_WAIT_NS)
		die_usage("--max-wait needs a time from 1ms to 1h, not '%s'", text);
}

static void set_engine(const char *text)
{
	static const char *const names[] = { "step", "translate", NULL };
	static const u64 bits[] = { SOFTPT_ENGINE_STEP, SOFTPT_ENGINE_TRANSLATE };

	options.engine = bits[parse_choice("--engine", text, names)];
}

static const struct option_spec specs[] = {
	OPT_TEXT('o', "output", "FILE", &options.output, "write FILE instead of perf.data"),
	OPT_CALL('p', "pid", "PID,...", add_pids, "attach to running processes and their children"),
	OPT_TEXT('G', "cgroup", "CGROUP", &options.targets.cgroup,
		 "attach to a service or a container, by the path or the\n"
		 "name of its cgroup (needs root)"),
	OPT_CALL('d', "duration", "TIME", set_duration, "end the recording after TIME, such as 30s"),
	OPT_SIZE('m', "max-size", &options.max_size, 256 * KIB, 1024 * 1024 * 1024 * MIB,
		 "end it before the file is larger than SIZE, such as 2G"),
	OPT_CALL('f', "filter", "FILTER", add_filter,
		 "trace only FUNCTION, OFFSET/SIZE or * of the program,\n"
		 "or of the file after an @; 'stop FUNCTION' ends the\n"
		 "trace there; can be repeated"),
	OPT_CALL_OPTIONAL('k', "kernel", "SYSCALL,...", add_syscalls,
			  "trace the kernel's side of all or of those system\n"
			  "calls too (needs root, and the module's kernel=1); a\n"
			  "filter may then name a kernel function"),
	OPT_FLAG(0, "lossy", &options.lossy, "lose trace rather than make the program wait"),
	OPT_FLAG('l', "lossless", &options.lossless, "make the program wait; this is the default"),
	OPT_CALL(0, "max-wait", "TIME", set_max_wait,
		 "lose trace once the recorder has been stuck for TIME\n"
		 "(default: 2s after an attach, and never for a command)"),
	OPT_FLAG('S', "snapshot", &options.snapshot,
		 "keep only the newest trace; save it on SIGUSR2 and at\nthe end"),
	OPT_CALL('T', "trigger", "FUNCTION", set_trigger,
		 "save a snapshot when FUNCTION is called (needs root)"),
	OPT_CALL('s', "slower-than", "TIME", set_slower_than,
		 "only if the call takes longer than TIME, such as 10ms"),
	OPT_NUMBER('n', "max-snapshots", &options.max_snapshots, 1, 1000000,
		   "end once the trigger has fired N times (default 1)"),
	OPT_SIZE('b', "buffer", &options.buffer, 16 * KIB, 1024 * MIB,
		 "trace buffer for each CPU, a power of two (default 4M)"),
	OPT_FLAG('c', "compact", &options.compact, "write a trace about half as large (slower)"),
	OPT_FLAG('t', "fine-time", &options.fine_time, "read the time every few branches (slower)"),
	OPT_CALL('e', "engine", "ENGINE", set_engine, "step or translate (default: the module's)"),
	OPT_FLAG('B', "bundle", &options.bundle,
		 "save all binaries and their symbols in the file too"),
	OPT_FLAG('C', "no-code", &options.no_code, "do not save generated code, such as a JIT's"),
	OPT_FLAG('N', "no-buildid-cache", &options.no_cache,
		 "add nothing to perf's cache in ~/.debug"),
	OPT_FLAG(0, "cache-all", &options.cache_all,
		 "add generated, deleted and containers' code to it too"),
	OPT_FLAG('q', "quiet", &options.quiet, "print only warnings and errors"),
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

void settings_parse(char **argv)
{
	bool attach;

	argv = parse_command_line(argv, &syntax);
	/* As in -p $(pidof nginx), which more options may follow. */
	while (options.targets.pids.len && *argv && isdigit((u8)**argv)) {
		add_pids(*argv);
		argv = parse_command_line(argv, &syntax);
	}
	options.command = *argv ? argv : NULL;
	attach = options.targets.pids.len || options.targets.cgroup;

	if (!options.command == !attach)
		die_usage("give either a command or -p PID or --cgroup");
	if (options.buffer & (options.buffer - 1))
		die_usage("--buffer must be a power of two, such as 256K or 8M");
	if (options.lossless && options.snapshot)
		die_usage("--snapshot overwrites old trace, so it cannot be --lossless");
	if (options.lossy && (options.lossless || options.max_wait_ns))
		die_usage("--lossy never waits, so it goes with neither --lossless nor --max-wait");
	if (options.no_cache && options.cache_all)
		die_usage("give either --no-buildid-cache or --cache-all");
	if (!options.trigger && (options.slower_than_ns || options.max_snapshots))
		die_usage("--slower-than and --max-snapshots need --trigger=FUNCTION");
	options.max_snapshots = options.max_snapshots ?: 1;
	if (attach && !options.lossy && !options.max_wait_ns)
		options.max_wait_ns = ATTACHED_WAIT_NS;
}
