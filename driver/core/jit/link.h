/* SPDX-License-Identifier: GPL-2.0 */
/* Direct jumps from edges to blocks. */
#ifndef SOFTPT_JIT_LINK_H
#define SOFTPT_JIT_LINK_H

#include "block.h"

void spt_patch_branch(struct spt_cache *cache, u32 end, u32 target);
void spt_link_edge(struct spt_cache *cache, u32 ref, struct spt_block *target);
void spt_unlink_incoming(struct spt_cache *cache, struct spt_block *target);
void spt_unlink_hot_tier(struct spt_cache *cache);
void spt_relink_cold_tier(struct spt_cache *cache);
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block);

#endif /* SOFTPT_JIT_LINK_H */
