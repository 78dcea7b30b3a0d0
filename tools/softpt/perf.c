// SPDX-License-Identifier: GPL-2.0
/* softpt perf: run stock perf with perf-vendor.so preloaded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "util/message.h"
#include "util/preload.h"

static const char help[] =
	"Usage: softpt perf ARGUMENT...\n"
	"Run stock perf so that it records PT on a CPU of any vendor, for example:\n"
	"\n"
	"  softpt perf record -e intel_pt//u -- ls\n";

int perf_main(int argc, char **argv)
{
	if (argc < 2)
		die_usage("give the arguments for perf");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	preload_library("perf-vendor.so");
	execvp("perf", argv);
	die("cannot run perf: %m; install linux-perf (Debian) or linux-tools-generic (Ubuntu)");
}
