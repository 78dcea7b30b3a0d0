// SPDX-License-Identifier: GPL-2.0
/* One debugfs file for each statistic. Only root reads them: they span all users. */
#include <linux/debugfs.h>

#include "stats.h"

DEFINE_PER_CPU(u64 [SPT_NR_STATS], spt_stats);

static const char *const names[SPT_NR_STATS] = {
	[SPT_STAT_BYTES]	= "bytes",
	[SPT_STAT_LOSSES]	= "losses",
	[SPT_STAT_STALLS]	= "stalls",
	[SPT_STAT_STEPS]	= "steps",
	[SPT_STAT_BLOCKS]	= "blocks",
	[SPT_STAT_FALLBACKS]	= "fallbacks",
	[SPT_STAT_FLUSHES]	= "flushes",
	[SPT_STAT_CACHE_BYTES]	= "cache_bytes",
};

static struct dentry *directory;

static int stat_get(void *stat, u64 *sum)
{
	int cpu;

	*sum = 0;
	for_each_possible_cpu(cpu)
		*sum += READ_ONCE(per_cpu(spt_stats, cpu)[(unsigned long)stat]);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(stat_fops, stat_get, NULL, "%llu\n");

void spt_stats_init(void)
{
	unsigned long i;

	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	for (i = 0; i < SPT_NR_STATS; i++)
		debugfs_create_file_unsafe(names[i], 0400, directory, (void *)i, &stat_fops);
}

void spt_stats_exit(void)
{
	debugfs_remove(directory);
}
