// SPDX-License-Identifier: GPL-2.0
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "alloc.h"
#include "message.h"
#include "preload.h"

/* A library is beside the command in a build tree, and under lib/ once installed. */
static char *find_library(const char *name)
{
	static const char *const places[] = { ".", "../lib/softpt" };
	char *self = realpath("/proc/self/exe", NULL);
	char *dir;

	if (!self)
		die("cannot read /proc/self/exe: %m");
	dir = dirname(self);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char *path = format("%s/%s/%s", dir, places[i], name);

		if (!access(path, R_OK))
			return path;
		free(path);
	}
	die("%s is missing from %s/../lib/softpt; install softpt again", name, dir);
}

/* Puts the library first in LD_PRELOAD, which is where leave_environment() expects it. */
void preload_library(const char *name)
{
	const char *others = getenv("LD_PRELOAD");
	char *library = find_library(name);

	if (strpbrk(library, " :"))
		die("cannot preload %s; install softpt in a path with no space or colon", library);
	setenv("LD_PRELOAD", others ? format("%s:%s", library, others) : library, 1);
}
