/* SPDX-License-Identifier: GPL-2.0 */
/* Which code is hot, and which way its branches go. */
#ifndef SOFTPT_JIT_PROFILE_H
#define SOFTPT_JIT_PROFILE_H

#include "block.h"

/* Code that counts its exits has a u32 for each of so many, in place of the context's log. */
#define SPT_EXIT_COUNTERS	((u32)(SPT_LOG_SIZE / sizeof(u32)))
/* A branch that was seen so often is hot. */
#define SPT_HOT_WEIGHT		4

/* How often a branch has lately gone each way. One that is not conditional is @taken. */
struct spt_bias {
	u16 tag;
	u16 taken;
	u16 not_taken;
};

/* profile.c, for readers */
void spt_profile_enter(const struct spt_cache *cache, struct spt_context *context);
void spt_profile_sample(struct spt_cache *cache, struct spt_context *context,
			const struct spt_log *log, bool trapped, bool in_cold_code);

/* promote.c, for the writer */
bool spt_profile_start(struct spt_cache *cache);
void spt_profile_forget(struct spt_cache *cache);
void spt_profile_note(struct spt_cache *cache, u64 ip, bool taken, unsigned int weight);
struct spt_bias spt_profile_bias(const struct spt_cache *cache, u64 ip);
void spt_promote(struct spt_cache *cache);

bool spt_rebuild_is_due(const struct spt_cache *cache);

static inline bool spt_profile_is_hot(const struct spt_cache *cache, u64 ip)
{
	struct spt_bias bias = spt_profile_bias(cache, ip);

	return bias.taken + bias.not_taken >= SPT_HOT_WEIGHT;
}

/* Should branches to the address of @block lead to it? While exits are counted, all count. */
static inline bool spt_block_is_current(const struct spt_cache *cache,
					const struct spt_block *block)
{
	return block->state == SPT_LIVE &&
	       (!cache->profile.counting || block->tier == SPT_HOT || block->in_place);
}

#endif /* SOFTPT_JIT_PROFILE_H */
