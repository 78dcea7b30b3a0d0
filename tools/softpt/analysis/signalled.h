/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which thread took a fatal signal, if it was not the main one.  No record says so.  But before
 * any thread exits, the kernel has all the others go to sleep, so that this one can write a core
 * file; and it does that whether or not one is wanted.
 */
#ifndef SOFTPT_SIGNALLED_H
#define SOFTPT_SIGNALLED_H

#include "replay/recording.h"

struct signalled_thread {
	int tid;		/* after the replay; 0 if the recording does not show it */

	struct observer observer;
	int pid;
	int awake, awake_tids;	/* how many threads are, and the XOR of their IDs */
	bool exiting;		/* a thread has exited, and none has run since */
};

void signalled_thread_find(struct signalled_thread *search, struct recording *recording, int pid);

#endif
