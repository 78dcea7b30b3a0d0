/* SPDX-License-Identifier: GPL-2.0 */
/* Small functions whose paths are known, to run under trace. */
#ifndef SELFTESTS_WORKLOADS_H
#define SELFTESTS_WORKLOADS_H

#include "util.h"

/* A count as the argument of a child_fn. */
#define TIMES(n) ((void *)(long)(n))

/* Calls turn() indirectly @count times, at least once. A turn takes 3 to 15 bytes of trace. */
long turns(void *count);
void turn(void);
extern const char turns_end[], turn_end[];

struct spin {
	long stop;
	long turns;
};

/* Calls turn() until told to stop, without entering the kernel. Returns the number of turns. */
long spin(void *state);
#define SPIN_INSTRUCTIONS(turns) (9 * (turns) + 2)
extern const char spin_store[];	/* its first access to @state */

/* Returns once the spinning thread has made another turn. */
void spin_await_turn(struct spin *state);
void spin_stop(struct spin *state);

/* Calls getppid(), which returns to after_syscall. */
long one_syscall(void *unused);
extern const char after_syscall[], one_syscall_end[];

/* Sixteen functions of two instructions each, to mark places in a path. */
#define MARK_SIZE	16
#define MARK(n)		(marks + (n) * MARK_SIZE)
extern const char marks[];

static inline void mark(int n)
{
	((void (*)(void))MARK(n))();
}

#endif
