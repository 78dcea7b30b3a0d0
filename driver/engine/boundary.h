/* SPDX-License-Identifier: GPL-2.0 */
/* The boundary between user mode and the kernel, for the hooks. */
#ifndef SOFTPT_ENGINE_BOUNDARY_H
#define SOFTPT_ENGINE_BOUNDARY_H

#include "retire.h"

/*
 * Only the user-return notifier leaves SPT_NATIVE. Only spt_leave() comes back to it, from
 * any context on that CPU but an NMI. Only SPT_IN_CACHE can last until the notifier runs again.
 */
enum spt_run_state {
	SPT_NATIVE,		/* the registers are the thread's own */
	SPT_AWAITING_IPI,	/* they are too, and an interrupt will come before it runs */
	SPT_STEPPING,		/* one instruction may run */
	SPT_IN_CACHE,		/* it runs translated code */
};

enum spt_run_state spt_run_state(void);
void spt_leave(enum spt_trap trap);
void spt_leave_preempted(void);
void spt_boundary_sched_out(void);
void spt_boundary_init(void);
void spt_boundary_exit(void);

#endif /* SOFTPT_ENGINE_BOUNDARY_H */
