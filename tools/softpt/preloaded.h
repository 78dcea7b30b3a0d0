/* SPDX-License-Identifier: GPL-2.0 */
/* For the libraries that preload_library() puts into a stock program. */
#ifndef SOFTPT_PRELOADED_H
#define SOFTPT_PRELOADED_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/*
 * Keep the library out of what @program starts.  Where that name is a shell script that picks a
 * binary, it has to last until that binary runs.
 */
static inline void leave_environment(const char *program)
{
	const char *others = strchr(getenv("LD_PRELOAD") ?: "", ':');

	if (strncmp(program_invocation_short_name, program, strlen(program)))
		return;
	if (others)
		setenv("LD_PRELOAD", others + 1, 1);
	else
		unsetenv("LD_PRELOAD");
}

#endif
