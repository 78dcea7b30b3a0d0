/* SPDX-License-Identifier: GPL-2.0 */
/* Where each thread's branches are kept, from one context switch to the next. */
#ifndef SOFTPT_PMU_HISTORY_H
#define SOFTPT_PMU_HISTORY_H

#include <linux/cred.h>

#include "../core/flow/branches.h"

struct spt_history;
struct spt_history_pool;

/**
 * struct spt_history_user - one CPU's use of a pool; only that CPU touches it, with interrupts off
 * @pool: of some counters that are on the CPU, or NULL
 * @nr_counters: how many
 * @history: the current thread's, if it has been to user mode since it got the CPU; or NULL
 */
struct spt_history_user {
	struct spt_history_pool *pool;
	unsigned int nr_counters;
	struct spt_history *history;
};

struct spt_history_pool *spt_history_join(const struct cred *opener, u16 filter, unsigned int share);
void spt_history_leave(struct spt_history_pool *pool, unsigned int share);
u16 spt_history_filter(const struct spt_history_pool *pool);

void spt_history_start(struct spt_history_user *user, struct spt_history_pool *pool);
void spt_history_stop(struct spt_history_user *user);
void spt_history_sched_out(struct spt_history_user *user);
struct spt_branches *spt_history_take(struct spt_history_user *user);
struct spt_branches *spt_history_held(const struct spt_history_user *user);

#endif /* SOFTPT_PMU_HISTORY_H */
