/* SPDX-License-Identifier: GPL-2.0 */
/* Where each thread's branches are kept, from one context switch to the next. */
#ifndef SOFTPT_PMU_HISTORY_H
#define SOFTPT_PMU_HISTORY_H

#include <linux/cred.h>

#include "../core/flow/branches.h"

struct spt_history;
struct spt_history_pool;

/* One CPU's state for a pool. Only that CPU touches it, with interrupts off. */
struct spt_history_cpu {
	struct spt_history_pool *pool;	/* NULL if this entry is free */
	unsigned int nr_counters;	/* of the pool, on this CPU */
	/* The current thread's; NULL until it first returns to user mode on this CPU. */
	struct spt_history *history;
};

struct spt_history_pool *spt_history_join(const struct cred *opener, u16 filter, unsigned int nr);
void spt_history_leave(struct spt_history_pool *pool, unsigned int nr);
u16 spt_history_filter(const struct spt_history_pool *pool);

void spt_history_start(struct spt_history_cpu *pc, struct spt_history_pool *pool);
void spt_history_stop(struct spt_history_cpu *pc);
void spt_history_sched_out(struct spt_history_cpu *pc);
struct spt_branches *spt_history_take(struct spt_history_cpu *pc);
struct spt_branches *spt_history_current(const struct spt_history_cpu *pc);

#endif /* SOFTPT_PMU_HISTORY_H */
