// SPDX-License-Identifier: GPL-2.0
/* One debugfs file for each statistic. They cover all users, so only root may read them. */
#include <linux/debugfs.h>

#include "stats.h"

DEFINE_PER_CPU(u64 [SPT_NR_STATS], spt_stats);

#define REASON(name)	(SPT_STAT_FALLBACKS_BY_REASON + SOFTPT_FALLBACK_##name)

static const char *const names[SPT_NR_STATS] = {
	[SPT_STAT_BYTES]	= "bytes",
	[SPT_STAT_LOSSES]	= "losses",
	[SPT_STAT_STALLS]	= "stalls",
	[SPT_STAT_STEPS]	= "steps",
	[SPT_STAT_TRAPS]	= "traps",
	[SPT_STAT_SHORTCUTS]	= "shortcuts",
	[SPT_STAT_BLOCKS]	= "blocks",
	[SPT_STAT_INSTRUCTIONS_COPIED] = "instructions_copied",
	[SPT_STAT_FALLBACKS]	= "fallbacks",
	[SPT_STAT_FLUSHES]	= "flushes",
	[SPT_STAT_FULL_FLUSHES]	= "full_flushes",
	[SPT_STAT_CACHE_BYTES]	= "cache_bytes",
	[SPT_STAT_LOG_BYTES]	= "log_bytes",
	[SPT_STAT_PROTECTIONS]	= "protections",
	[SPT_STAT_REUSES]	= "reuses",
	[SPT_STAT_KERNEL_STEPS]	= "kernel_steps",
	[SPT_STAT_KERNEL_CUTS]	= "kernel_cuts",
	[REASON(COLD)]		= "cold",
	[REASON(INSTRUCTION)]	= "instruction",
	[REASON(SAMPLE)]	= "sample",
	[REASON(BREAKPOINT)]	= "breakpoint",
	[REASON(FLAGS)]		= "flags",
	[REASON(COMPAT)]	= "compat",
	[REASON(SHSTK)]		= "shstk",
	[REASON(PKEY)]		= "pkey",
	[REASON(UNREADABLE)]	= "unreadable",
	[REASON(DENIED)]	= "denied",
	[REASON(MEMORY)]	= "memory",
	[REASON(NOTSC)]		= "notsc",
	[REASON(SIGNALS)]	= "signals",
};

static struct dentry *directory;

static int spt_stat_get(void *stat, u64 *sum)
{
	int cpu;

	*sum = 0;
	for_each_possible_cpu(cpu)
		*sum += READ_ONCE(per_cpu(spt_stats, cpu)[(unsigned long)stat]);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(stat_fops, spt_stat_get, NULL, "%llu\n");

/* The module works without debugfs, so its errors are ignored. */
void spt_stats_init(void)
{
	struct dentry *reasons;
	unsigned long i;

	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	reasons = debugfs_create_dir("fallback_reasons", directory);
	for (i = 0; i < SPT_NR_STATS; i++)
		debugfs_create_file_unsafe(names[i], 0400,
					   i < SPT_STAT_FALLBACKS_BY_REASON ? directory : reasons,
					   (void *)i, &stat_fops);
}

void spt_stats_exit(void)
{
	debugfs_remove(directory);
}
