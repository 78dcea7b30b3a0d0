// SPDX-License-Identifier: GPL-2.0
/* softpt perf: run stock perf with perf-vendor.so preloaded. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "util/alloc.h"
#include "util/message.h"

static const char help[] =
	"Usage: softpt perf ARGUMENT...\n"
	"Run stock perf so that it records PT on a CPU of any vendor, for example:\n"
	"\n"
	"  softpt perf record -e intel_pt//u -- ls\n";

/* The library is beside the command in a build tree, and under lib/ once installed. */
static char *find_library(void)
{
	static const char *const places[] = { ".", "../lib/softpt" };
	char *self = realpath("/proc/self/exe", NULL);
	char *dir;

	if (!self)
		die("cannot read /proc/self/exe: %m");
	dir = dirname(self);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char *path = format("%s/%s/perf-vendor.so", dir, places[i]);

		if (!access(path, R_OK))
			return path;
		free(path);
	}
	die("perf-vendor.so is missing from %s/../lib/softpt; install softpt again", dir);
}

int perf_main(int argc, char **argv)
{
	const char *others = getenv("LD_PRELOAD");
	char *library;

	if (argc < 2)
		die_usage("give the arguments for perf");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	library = find_library();
	if (strpbrk(library, " :"))
		die("cannot preload %s; install softpt in a path with no space or colon", library);
	setenv("LD_PRELOAD", others ? format("%s:%s", library, others) : library, 1);
	execvp("perf", argv);
	die("cannot run perf: %m; install linux-perf (Debian) or linux-tools-generic (Ubuntu)");
}
