/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an output sees of a recording.  It calls model_observe(), and recording_replay() then tells
 * it what each thread did, in order.  Or it waits, and reads the call tree or the blocks' counts.
 *
 * In any hook, thread->ns, thread->instructions and thread->stack describe that moment.  The trace
 * gives the time only now and then; in between, it is shared out by instructions.
 *
 * All of this is global, so a second recording takes a second process.
 */
#ifndef SOFTPT_MODEL_H
#define SOFTPT_MODEL_H

#include "decode/block.h"
#include "thread.h"

enum pause {
	PAUSE_SYSCALL,		/* made by the instruction at thread->last_ip */
	PAUSE_INTERRUPT,	/* or a fault, before the instruction at thread->last_ip */
	PAUSE_FILTER,		/* it has left the address filters */
	PAUSE_KERNEL,		/* it has gone from kernel code that is traced to some that is not */
};

/* Every hook is optional, and costs nothing unless some observer has it. */
struct observer {
	/* Keep the @runs and @taken of each block.  This is far cheaper than the hook below. */
	bool counts;
	/* The thread runs @block, which is at @address in its process. */
	void (*block)(struct thread *thread, struct block *block, u64 address, bool taken);
	/* Unless 0, it needs that only for about this many bytes at the end of each CPU's trace. */
	u64 block_tail;
	/* And for these threads.  One observer can have this. */
	bool (*needs_blocks)(const struct thread *thread);

	/*
	 * Each enter() gets its leave(), innermost first.  In both, @call is the last of
	 * thread->calls.  @how is TRANSFER_NONE if no branch did it, but a gap, a fork, the end of
	 * the thread or the selection.  A tail call is a leave() and an enter().
	 */
	void (*enter)(struct thread *thread, struct call *call, enum transfer how);
	void (*leave)(struct thread *thread, struct call *call, enum transfer how);

	/* It runs untraced from one to the other.  The time counts for its innermost call. */
	void (*pause)(struct thread *thread, enum pause why);
	void (*resume)(struct thread *thread, u64 paused_ns);

	/* The rest are called whatever is selected. */

	/* The driver has just held it up for @ns, perhaps in a pause.  It counts for the last call. */
	void (*stall)(struct thread *thread, u64 ns);
	/* It lost its CPU at @ns (to sleep, unless @preempted), or got one. */
	void (*schedule)(struct thread *thread, u64 ns, bool out, bool preempted);
	/* Its stack is still whole, and about to be forgotten.  After END_GAP, it may go on. */
	void (*end)(struct thread *thread, enum ending why);
	/* The last call for the thread. */
	void (*release)(struct thread *thread);
	/* Any record but the trace itself, after the trace that led up to it. */
	void (*record)(const union record *record, const struct origin *origin);
};

/* Returns the observer's index in thread->data[]. */
int model_observe(const struct observer *observer);

/*
 * What a thread does while @selected says no is left out of the tree, the counts and the hooks.
 * It is asked whenever the stack changes or the trace gives the time.
 */
void model_select(bool (*selected)(struct thread *thread));

/* Ends the replay soon.  From now on nothing is selected. */
void model_stop(void);

/*
 * After the replay: what the recording lacks, how much and where, as lines of plain text.  The list
 * ends with NULL, and is empty only if nothing is missing.  Every output must show it.
 */
const char *const *model_missing(void);

#endif
