/* SPDX-License-Identifier: GPL-2.0 */
/* Each thread's way through the code, as steps that are the same in two runs that did the same. */
#ifndef SOFTPT_PATH_H
#define SOFTPT_PATH_H

#include "replay/recording.h"

struct paths;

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

/* The thread has branched to @to.  @place says where that is, and is never 0. */
typedef void step_hook(struct paths *paths, struct thread *thread, struct path *path,
		       struct block *to, u64 place);

struct paths {
	struct path **at;	/* complete after the replay */
	size_t len, room;

	struct observer observer;
	step_hook *step;
	bool everywhere;
	void *by_tid;
	u32 roots;
};

void paths_observe(struct paths *paths, struct recording *recording, step_hook *hook,
		   bool everywhere);

#endif
