/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an analysis sees of a replay.  It embeds a struct observer and calls recording_observe(),
 * and is then told what each thread did, in order.
 *
 * In any hook, thread->ns, thread->instructions and thread->stack describe that moment.  The trace
 * gives the time only now and then; in between, it is shared out by instructions.
 */
#ifndef SOFTPT_OBSERVER_H
#define SOFTPT_OBSERVER_H

#include "decode/block.h"
#include "thread.h"

enum pause {
	PAUSE_SYSCALL,		/* made by the instruction at thread->last_ip */
	PAUSE_INTERRUPT,	/* or a fault, before the instruction at thread->last_ip */
	PAUSE_FILTER,		/* it has left the address filters */
	PAUSE_KERNEL,		/* it has gone from traced kernel code to untraced */
};

/* Every hook is optional, and costs nothing unless some observer has it. */
struct observer {
	int slot;	/* its index in thread->data[], which recording_observe() sets */

	/* Keep the @runs and @taken of each block.  This is far cheaper than the hook below. */
	bool counts;
	/* The thread runs @block, which is at @address in its process. */
	void (*block)(struct observer *self, struct thread *thread, struct block *block,
		      u64 address, bool taken);
	/* Unless 0, it needs that only for about this many bytes at the end of each CPU's trace. */
	u64 block_tail;
	/* And for these threads. */
	bool (*needs_blocks)(struct observer *self, const struct thread *thread);

	/*
	 * Each enter() gets its leave(), innermost first.  In both, @call is the last of
	 * thread->calls.  @how is TRANSFER_NONE if no branch did it, but a gap, a fork, the end of
	 * the thread or the selection.  A tail call is a leave() and an enter().
	 */
	void (*enter)(struct observer *self, struct thread *thread, struct call *call,
		      enum transfer how);
	void (*leave)(struct observer *self, struct thread *thread, struct call *call,
		      enum transfer how);

	/* It runs untraced from one to the other.  The time counts for its innermost call. */
	void (*pause)(struct observer *self, struct thread *thread, enum pause why);
	void (*resume)(struct observer *self, struct thread *thread, u64 paused_ns);

	/*
	 * What a thread does while this says no is left out of the profile, the counts and the
	 * hooks above.  It is asked whenever the stack changes or the trace gives the time.  One
	 * observer can have it.
	 */
	bool (*selects)(struct observer *self, struct thread *thread);
	/* The thread was selected until now. */
	void (*deselect)(struct observer *self, struct thread *thread);

	/* The rest are called whatever is selected. */

	/* The driver held it up for @ns just now, perhaps in a pause.  Its last call has that. */
	void (*overhead)(struct observer *self, struct thread *thread, u64 ns);
	/* It lost its CPU at @ns (to sleep, unless @preempted), or got one. */
	void (*schedule)(struct observer *self, struct thread *thread, u64 ns, bool out,
			 bool preempted);
	/* Its stack is still whole, and about to be forgotten.  After END_GAP, it may go on. */
	void (*end)(struct observer *self, struct thread *thread, enum ending why);
	/* The last call for the thread. */
	void (*release)(struct observer *self, struct thread *thread);
	/* Any record but the trace itself, after the trace that led up to it. */
	void (*record)(struct observer *self, const union record *record,
		       const struct origin *origin);
};

/* What the observers of one recording want, taken together. */
struct observers {
	struct observer *at[MAX_OBSERVERS];
	int count;
	struct observer *selector;
	bool counts, blocks, calls, records;
	u64 block_tail;		/* while more trace than this is left, @blocks is off */
	bool in_order;		/* a hook needs each step to be taken at once */
	bool stopped;
};

#endif
