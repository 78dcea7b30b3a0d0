/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests and benchmarks that have to reach into the translator's private state. */
#ifndef SOFTPT_HOST_INSPECT_H
#define SOFTPT_HOST_INSPECT_H

#include "host.h"
#include "jit/marks.h"
#include "jit/profile.h"

#define for_each_tier(cache, tier) \
	for (struct spt_tier *tier = (cache)->tiers; tier < (cache)->tiers + SPT_NR_TIERS; tier++)

#define for_each_block(tier, block) \
	for (struct spt_block *block = spt_block(tier, 1); \
	     block < spt_block(tier, (tier)->blocks.nr); block++)

#define for_each_edge(tier, edge) \
	for (struct spt_edge *edge = spt_edge(tier, 1); edge < spt_edge(tier, (tier)->edges.nr); \
	     edge++)

/* Dead ones too. The first of each tier stands for none. */
static inline u32 count_blocks(const struct spt_cache *cache)
{
	return cache->tiers[SPT_COLD].blocks.nr + cache->tiers[SPT_HOT].blocks.nr - SPT_NR_TIERS;
}

/* Has the next translation promote code, as if each exit had been seen @hits more times. */
static inline void host_age(struct host *host, unsigned int hits)
{
	for_each_tier(&host->cache, tier)
		for (u32 i = 1; i < tier->exits.nr; i++)
			spt_exit(tier, i)->hits += hits;
	host->cache.profile.due = true;
}

static inline u8 *host_log(const struct host_thread *thread)
{
	return (u8 *)thread->context.data + SPT_LOG_OFFSET;
}

/* The bytes of log that @thread got when it last entered the cache. */
static inline u64 host_window(const struct host_thread *thread)
{
	return spt_log_limit(&thread->context) - thread->context.run.log_start;
}

#endif /* SOFTPT_HOST_INSPECT_H */
