// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "util/message.h"
#include "util/options.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *help;
} commands[] = {
	{ "doctor", doctor_main, "check that this machine is ready to trace" },
	{ "record", record_main, "trace a command or running processes into perf.data" },
	{ "profile", profile_main, "profile a run of any length, and store no trace" },
	{ "report", report_main, "show a recording as a call tree, a profile, a timeline or coverage" },
	{ "diff", diff_main, "show what changed between two recordings" },
	{ "perf", perf_main, "run stock perf so that it records PT on a CPU of any vendor" },
	{ "rr", rr_main, "run stock rr, to record and replay with no hardware counters" },
};

static void print_version(const char *unused)
{
	puts("softpt " SOFTPT_VERSION);
	exit(EXIT_SUCCESS);
}

static void print_commands(void)
{
	puts("\nCommands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-8s %s\n", commands[i].name, commands[i].help);
	puts("\n'softpt COMMAND --help' lists the options; 'man softpt' explains them.");
}

static const struct option_spec options[] = {
	OPT_CALL('V', "version", NULL, print_version, "print the version"),
	{}
};

static const struct command_line syntax = {
	.usage = "Usage: softpt COMMAND [OPTION]...\n"
		 "Trace every branch of a program, on any x86-64 CPU.\n",
	.options = options,
	.more_help = print_commands,
};

int main(int argc, char **argv)
{
	char **words = parse_command_line(argv, &syntax);

	optind = 1;
	if (!*words)
		die_usage("name a command: doctor, record, profile, report, diff, perf or rr");

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(*words, commands[i].name)) {
			subcommand = *words;
			return commands[i].run(argc - (words - argv), words);
		}
	}
	die_usage("unknown command '%s'", *words);
}
