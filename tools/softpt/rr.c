// SPDX-License-Identifier: GPL-2.0
/* softpt rr: run stock rr with rr-counters.so preloaded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "util/alloc.h"
#include "util/message.h"
#include "util/preload.h"

/*
 * rr refuses a CPU that is not in its table, and all that it takes from there is about the PMU.
 * For this one it counts conditional branches, tests for no errata that need other events, and
 * stops only 100 branches short of a target, where for Zen it would allow for 10,000.
 */
#define MICROARCH	"--microarch=Skylake"

static const char help[] =
	"Usage: softpt rr ARGUMENT...\n"
	"Run stock rr on softpt's counters, on a CPU of any vendor, for example:\n"
	"\n"
	"  softpt rr record ./program\n"
	"  softpt rr replay\n"
	"\n"
	"'softpt rr help' lists rr's own commands.\n";

int rr_main(int argc, char **argv)
{
	char **args;

	if (argc < 2)
		die_usage("give the arguments for rr, such as 'record PROGRAM' or 'replay'");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	args = zalloc((argc + 2) * sizeof(*args));
	args[0] = "rr";
	args[1] = MICROARCH;
	memcpy(args + 2, argv + 1, (argc - 1) * sizeof(*args));

	preload_library("rr-counters.so");
	execvp("rr", args);
	die("cannot run rr: %m; install the package rr");
}
