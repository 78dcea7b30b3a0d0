/* SPDX-License-Identifier: GPL-2.0 */
/* The tables and the code of one tier, as a whole. */
#ifndef SOFTPT_JIT_TIER_H
#define SOFTPT_JIT_TIER_H

#include "path.h"

void spt_tier_init(struct spt_tier *tier);
void spt_tier_destroy(struct spt_cache *cache, struct spt_tier *tier);
void spt_tier_empty(struct spt_cache *cache, enum spt_tier_id id);
bool spt_tier_reserve_most(struct spt_cache *cache, enum spt_tier_id id);
bool spt_tier_reserve_exit(struct spt_cache *cache, enum spt_tier_id id);
bool spt_tier_reserve_block(struct spt_cache *cache, const struct spt_path *path);
void spt_tier_publish(struct spt_tier *tier);
void spt_drop_hot_tier(struct spt_cache *cache);

/* That keeps rewritten code from growing it for ever. */
static inline bool spt_tier_is_mostly_dead(const struct spt_tier *tier)
{
	return tier->nr_dead > 256 && tier->nr_dead > tier->blocks.nr / 2;
}

#endif /* SOFTPT_JIT_TIER_H */
