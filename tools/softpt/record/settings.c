// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"
#include "util/message.h"

#define MS			1000000ULL
#define LONGEST_WAIT_NS		(3600000 * MS)
/* Longer than a busy disk takes over one write, and shorter than most clients' timeouts. */
#define ATTACHED_WAIT_NS	(2000 * MS)

struct settings record_settings;

/* pidof separates them by spaces, and pgrep by newlines. */
static void add_pids(const char *list)
{
	char *copy = must(strdup(list));

	for (char *rest = copy; rest;)
		*vector_push(&record_settings.targets.pids) =
			parse_number("--pid", strsep(&rest, " ,\n"), 1, INT_MAX);
	free(copy);
}

static void add_filter(const char *text)
{
	*vector_push(&record_settings.filters) = text;
}

static void set_duration(const char *text)
{
	record_settings.duration_ns = parse_duration("--duration", text);
	if (!record_settings.duration_ns)
		die_usage("--duration must be over 0");
}

static void set_max_wait(const char *text)
{
	record_settings.max_wait_ns = parse_duration("--max-wait", text);
	if (record_settings.max_wait_ns < MS || record_settings.max_wait_ns > LONGEST_WAIT_NS)
		die_usage("--max-wait needs a time from 1ms to 1h, not '%s'", text);
}

static void set_engine(const char *text)
{
	static const char *const names[] = { "step", "translate", NULL };
	static const u64 bits[] = { SOFTPT_ENGINE_STEP, SOFTPT_ENGINE_TRANSLATE };

	record_settings.engine = bits[parse_choice("--engine", text, names)];
}

static const struct option_spec shared_specs[] = {
	OPT_CALL('p', "pid", "PID,...", add_pids, "attach to running processes and their children"),
	OPT_TEXT('G', "cgroup", "CGROUP", &record_settings.targets.cgroup,
		 "attach to a service or a container, by the path or the\n"
		 "name of its cgroup (needs root)"),
	OPT_CALL('d', "duration", "TIME", set_duration, "end the recording after TIME, such as 30s"),
	OPT_CALL('f', "filter", "FILTER", add_filter,
		 "trace only FUNCTION, OFFSET/SIZE or * of the program,\n"
		 "or of the file after an @; 'stop FUNCTION' ends the\n"
		 "trace there; can be repeated"),
	OPT_CALL(0, "max-wait", "TIME", set_max_wait,
		 "lose trace once the recorder has been stuck for TIME\n"
		 "(default: 2s after an attach, and never for a command)"),
	OPT_SIZE('b', "buffer", &record_settings.buffer, 16 * KIB, 1024 * MIB,
		 "trace buffer for each CPU, a power of two (default 4M)"),
	OPT_CALL('e', "engine", "ENGINE", set_engine, "step or translate (default: the module's)"),
	OPT_FLAG(0, "repeatable", &record_settings.repeatable,
		 "remove the usual causes of noise: random addresses,\n"
		 "hash seeds, lazy binding and the environment"),
	OPT_FLAG(0, "runtime-names", &record_settings.runtime_names,
		 "have Python 3.12+, node and java name their functions"),
	OPT_FLAG('q', "quiet", &record_settings.quiet, "print only warnings and errors"),
	{}
};

/* Parses the options of @own_syntax and the shared ones, and then the command. */
struct settings *settings_parse(char **argv, const struct command_line *own_syntax)
{
	struct settings *settings = &record_settings;
	DECLARE_VECTOR(struct option_spec, specs) = {};
	struct command_line syntax = *own_syntax;
	bool attach;

	for (const struct option_spec *spec = syntax.options; spec->name; spec++)
		*vector_push(&specs) = *spec;
	for (size_t i = 0; i < ARRAY_SIZE(shared_specs); i++)
		*vector_push(&specs) = shared_specs[i];
	syntax.options = specs.at;

	settings->argv = argv;
	argv = parse_command_line(argv, &syntax);
	/* As in -p $(pidof nginx), which more options may follow. */
	while (settings->targets.pids.len && *argv && isdigit((u8)**argv)) {
		add_pids(*argv);
		argv = parse_command_line(argv, &syntax);
	}
	free(specs.at);
	settings->command = *argv ? argv : NULL;
	attach = settings->targets.pids.len || settings->targets.cgroup;

	if (!settings->command == !attach)
		die_usage("give either a command or -p PID or --cgroup");
	if (attach && (settings->repeatable || settings->runtime_names))
		die_usage("--repeatable and --runtime-names change how a command starts, %s",
			  "so give a command");
	if (settings->buffer & (settings->buffer - 1))
		die_usage("--buffer must be a power of two, such as 256K or 8M");
	if (attach && !settings->lossy && !settings->max_wait_ns)
		settings->max_wait_ns = ATTACHED_WAIT_NS;
	return settings;
}
