/* SPDX-License-Identifier: GPL-2.0 */
/* All the code that a recording's processes ran: its files, the kernel's, and their blocks. */
#ifndef SOFTPT_IMAGE_H
#define SOFTPT_IMAGE_H

#include <time.h>

#include "binary.h"
#include "decode/block.h"
#include "kernel.h"
#include "ranges.h"
#include "saved.h"

struct image {
	struct functions *functions;			/* where its code gets names */
	DECLARE_VECTOR(struct binary *, binaries);	/* those that a process has mapped */
	void *mapped, *expected;			/* search trees of binaries */
	struct blocks blocks;
	struct saved_files saved;
	struct kernel_code kernel;
	struct ranges filters;
	DECLARE_VECTOR(const char *, source_roots);	/* for locate_source() */
	struct timespec recorded;	/* a newer file with no build ID counts as changed */
	bool live;			/* the program is still running */
	u64 round;			/* if so, lists of names may have grown when this does */
};

#endif
