// SPDX-License-Identifier: GPL-2.0
/* The life of a cache: making it, emptying it, and freeing it. */
#include "format.h"
#include "lookup.h"
#include "profile.h"
#include "rep.h"
#include "scratch.h"
#include "tier.h"

_Static_assert(SPT_MIN_CACHE_SIZE >= 2 * SPT_CHUNK_SIZE, "a chunk of code, and a subtable");
_Static_assert(SPT_CACHE_ALIGN % (2 * SPT_CHUNK_SIZE) == 0, "the jump table is aligned");

/* This can fail only the first time. */
static bool start_empty(struct spt_cache *cache, const struct spt_cache_config *config)
{
	struct spt_tier *cold = &cache->tiers[SPT_COLD];

	cache->config = *config;
	spt_format_init(&cache->format, config);
	spt_profile_forget(cache);
	spt_tier_empty(cache, SPT_HOT);
	spt_tier_empty(cache, SPT_COLD);
	if (!spt_tier_reserve_most(cache, SPT_COLD) || !spt_targets_init(cache))
		return false;

	cold->code_used = SPT_FIRST_CODE;
	WARN_ON_ONCE(!spt_lookup_emit_routine(cache));
	spt_tier_publish(cold);
	spt_drop_hot_tier(cache);
	spt_targets_rebuild(cache);
	return spt_tier_reserve_most(cache, SPT_COLD);
}

/**
 * spt_cache_init() - make an empty cache, with room for any one block
 * @cache: all zeroes but for its first three fields
 * @config: what its code is to record
 *
 * Return: 0 or -ENOMEM. Call spt_cache_destroy() in either case.
 */
int spt_cache_init(struct spt_cache *cache, const struct spt_cache_config *config)
{
	spt_tier_init(&cache->tiers[SPT_COLD]);
	spt_tier_init(&cache->tiers[SPT_HOT]);
	spt_array_init(&cache->chunks, sizeof(struct spt_chunk));
	spt_array_init(&cache->lookup.heads, sizeof(u16));
	spt_array_init(&cache->lookup.entries, sizeof(struct spt_lookup_entry));
	spt_array_init(&cache->profile.biases, sizeof(struct spt_bias));
	cache->scratch = spt_host_resize(cache, NULL, 0, sizeof(*cache->scratch));
	if (!cache->scratch || !start_empty(cache, config))
		return -ENOMEM;
	spt_rep_strings_write(cache);
	return 0;
}

/* Free all that came from spt_host_resize(). The host unmaps the area itself. */
void spt_cache_destroy(struct spt_cache *cache)
{
	spt_tier_destroy(cache, &cache->tiers[SPT_COLD]);
	spt_tier_destroy(cache, &cache->tiers[SPT_HOT]);
	spt_array_free(cache, &cache->chunks);
	spt_array_free(cache, &cache->lookup.heads);
	spt_array_free(cache, &cache->lookup.entries);
	spt_array_free(cache, &cache->profile.biases);
	if (cache->scratch)
		spt_host_resize(cache, cache->scratch, sizeof(*cache->scratch), 0);
}

/**
 * spt_cache_reset() - forget all code and the profile, and keep the memory
 * @cache: the cache
 * @config: what its code is to record from now on
 *
 * Context: A writer, which stops the readers. Needs no memory.
 */
void spt_cache_reset(struct spt_cache *cache, const struct spt_cache_config *config)
{
	spt_host_stop_readers(cache);
	WARN_ON_ONCE(!start_empty(cache, config));
}
