/* SPDX-License-Identifier: GPL-2.0 */
/* One run of the current thread, from a plan to its report. */
#ifndef SOFTPT_ENGINE_RETIRE_H
#define SOFTPT_ENGINE_RETIRE_H

#include "client.h"

/* Why the thread is in the kernel. */
enum spt_trap {
	SPT_TRAP_OTHER,		/* as it would be without us */
	SPT_TRAP_STEP,		/* a single-step trap, whoever asked for it */
	SPT_TRAP_INT3,		/* an INT3 of ours, in a cache */
	SPT_TRAP_LOG_FULL,	/* a write to the guard page */
};

void spt_run_plan(struct spt_plan *plan);
struct spt_flow *spt_run_flow(void);
void spt_run_save_regs(const struct pt_regs *regs);
void spt_run_retire(struct spt_retired insn, const struct spt_site *site, u64 next,
		    enum spt_mode next_mode);
void spt_run_report(void);
bool spt_has_entered_kernel(const struct pt_regs *regs, u64 ip, u64 sp);

#endif /* SOFTPT_ENGINE_RETIRE_H */
