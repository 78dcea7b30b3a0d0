/* SPDX-License-Identifier: GPL-2.0 */
/* What tracing has cost, for debugfs. */
#ifndef SOFTPT_STATS_H
#define SOFTPT_STATS_H

#include <linux/percpu.h>

#include "uapi/softpt.h"

enum spt_stat {
	SPT_STAT_BYTES,
	SPT_STAT_LOSSES,
	SPT_STAT_STALLS,
	SPT_STAT_STEPS,
	SPT_STAT_TRAPS,
	SPT_STAT_SHORTCUTS,
	SPT_STAT_BLOCKS,
	SPT_STAT_INSTRUCTIONS_COPIED,
	SPT_STAT_FALLBACKS,
	SPT_STAT_FLUSHES,
	SPT_STAT_FULL_FLUSHES,
	SPT_STAT_CACHE_BYTES,
	SPT_STAT_LOG_BYTES,
	SPT_STAT_PROTECTIONS,
	SPT_STAT_REUSES,
	SPT_STAT_KERNEL_STEPS,
	SPT_STAT_KERNEL_CUTS,
	SPT_STAT_FALLBACKS_BY_REASON,	/* plus an enum softpt_fallback */
	SPT_NR_STATS = SPT_STAT_FALLBACKS_BY_REASON + SOFTPT_NR_FALLBACKS
};

DECLARE_PER_CPU(u64 [SPT_NR_STATS], spt_stats);

static inline void spt_stat_add(enum spt_stat stat, s64 amount)
{
	this_cpu_add(spt_stats[stat], amount);
}

void spt_stats_init(void);
void spt_stats_exit(void);

#endif /* SOFTPT_STATS_H */
