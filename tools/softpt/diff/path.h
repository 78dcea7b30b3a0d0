/* SPDX-License-Identifier: GPL-2.0 */
/* Each thread's way through the code, as steps that are the same in two runs that did the same. */
#ifndef SOFTPT_PATH_H
#define SOFTPT_PATH_H

#include "replay/model.h"

struct path {
	/* The same in every run: "1" is the first thread, and "1.2" the second that it started. */
	char *name;
	int tid;
	u32 children;
	u64 steps;
	struct block *last;	/* the last block that counts, or NULL */
	bool taken;		/* whether that jumped, if it ends with a conditional branch */
	void *data;
};

struct paths {
	struct path **at;
	size_t len, room;
};

/* The thread has branched to @to.  @place says where that is, and is never 0. */
typedef void step_hook(struct thread *thread, struct path *path, struct block *to, u64 place);

struct paths *paths_observe(step_hook *hook, bool everywhere);

#endif
