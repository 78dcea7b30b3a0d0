// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "commands.h"
#include "util/message.h"
#include "util/options.h"

static const char help[] =
	"Usage: softpt COMMAND [OPTION]...\n"
	"Trace every branch of a program, on any x86-64 CPU.\n"
	"\n"
	"  doctor   check that this machine is ready to trace\n"
	"  record   trace a command or a running process into perf.data\n"
	"  report   show a recording as a call tree, a profile, a timeline or coverage\n"
	"  diff     show what changed between two recordings\n"
	"  perf     run stock perf so that it records PT on a CPU of any vendor\n"
	"  rr       run stock rr, to record and replay with no hardware counters\n"
	"\n"
	"'softpt COMMAND --help' lists the options; 'man softpt' explains them.\n";

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "doctor", doctor_main },
	{ "record", record_main },
	{ "report", report_main },
	{ "diff", diff_main },
	{ "perf", perf_main },
	{ "rr", rr_main },
};

int main(int argc, char **argv)
{
	static const struct option options[] = { { "help", no_argument, NULL, 'h' }, {} };

	next_option(argc, argv, "", options, help);
	argc -= optind;
	argv += optind;
	optind = 1;
	if (!argc)
		die_usage("name a command: doctor, record, report, diff, perf or rr");

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i].name)) {
			subcommand = argv[0];
			return commands[i].run(argc, argv);
		}
	}
	die_usage("unknown command '%s'", argv[0]);
}
