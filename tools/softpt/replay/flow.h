/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a thread did, as steps that change its stack and the profile.  Runs wait until the trace
 * next gives the time, so that the time between two readings can be shared out among them.
 */
#ifndef SOFTPT_FLOW_H
#define SOFTPT_FLOW_H

#include "decode/decoder.h"
#include "thread.h"

struct run_list {
	const struct run *first, *end;
	u64 instructions;
	bool watched;		/* observers need more than the profile, so none is a sequence */
	bool single;		/* each is one block */
};

enum flow_kind {
	FLOW_TIME,		/* it is @ns now, and the driver took the last @overhead_ns */
	FLOW_SETTLE,		/* the runs cannot wait for a reading */
	FLOW_INTERRUPT,		/* it has entered the kernel before the instruction at @place */
	FLOW_LEAVE,		/* by a system call, or a branch out of the address filters */
	FLOW_RESUME,
};

/* What the thread has run since its last step, and what came after that. */
struct flow_step {
	enum flow_kind kind;
	u8 bits;		/* the mode at @place */
	struct thread *thread;
	struct run_list runs;
	u64 ns, overhead_ns;
	struct place place;
	struct function **last;	/* if not NULL, it gets the function that ran last */
};

void flow_step(const struct flow_step *step);
void flow_end(struct thread *thread, enum ending why);

/* For runs.c. */
void flow_arrive(struct thread *thread, struct place to);
void flow_observe_transfer(struct thread *thread, enum transfer how);

#endif
