// SPDX-License-Identifier: GPL-2.0
/* Makes room in a tier before anything is added to it, publishes what was, and empties it. */
#include "link.h"
#include "lookup.h"
#include "pages.h"
#include "tier.h"
#include "window.h"

#define MIN_HASH		1024
#define SPANS_PER_CHAIN		8
/* A stub or a lookup entry, the exit of a block, and what aligns them. */
#define EXIT_CODE		768
#define EXIT_MARKS		64

#define ARRAY(name, type)	{ offsetof(struct spt_tier, name), sizeof(type) }

static const struct array_type {
	size_t offset;
	size_t item_size;
} array_types[] = {
	ARRAY(blocks, struct spt_block),
	ARRAY(edges, struct spt_edge),
	ARRAY(exits, struct spt_exit),
	ARRAY(words, u64),
	ARRAY(summaries, struct spt_summary),
	ARRAY(insns, struct spt_block_insn),
	ARRAY(fragments, struct spt_fragment),
	ARRAY(marks, struct spt_mark),
	ARRAY(spans, struct spt_page_span),
	ARRAY(relocs, struct spt_reloc),
	ARRAY(block_hash, u32),
	ARRAY(page_hash, u32),
};

#define for_each_array_type(type) \
	for (type = array_types; type < array_types + ARRAY_SIZE(array_types); type++)

void spt_tier_init(struct spt_tier *tier)
{
	const struct array_type *type;

	for_each_array_type(type)
		spt_array_init((void *)tier + type->offset, type->item_size);
	tier->block_hash.nr = 2;
}

void spt_tier_destroy(struct spt_cache *cache, struct spt_tier *tier)
{
	const struct array_type *type;

	for_each_array_type(type)
		spt_array_free(cache, (void *)tier + type->offset);
}

/* Blocks go last: a thread that enters one must find all else there when it leaves. */
void spt_tier_publish(struct spt_tier *tier)
{
	spt_array_publish(&tier->summaries);
	spt_array_publish(&tier->edges);
	spt_array_publish(&tier->exits);
	spt_array_publish(&tier->fragments);
	spt_array_publish(&tier->blocks);
}

/* Readers are stopped, and nothing outside the tier leads into it. It keeps its memory. */
void spt_tier_empty(struct spt_cache *cache, enum spt_tier_id id)
{
	struct spt_tier *tier = &cache->tiers[id];

	if (tier->words.capacity)
		memset(tier->words.items, 0, tier->words.nr * sizeof(u64));
	tier->blocks.nr = 1;
	tier->edges.nr = 1;
	tier->exits.nr = 1;
	tier->words.nr = 1;
	tier->summaries.nr = 1;
	tier->spans.nr = 1;
	tier->insns.nr = 0;
	tier->fragments.nr = 0;
	tier->marks.nr = 0;
	tier->relocs.nr = 0;
	tier->pool.code = 0;
	tier->code_used = 0;
	tier->code_end = 0;
	tier->nr_dead = 0;
	tier->nr_slow = 0;
	spt_chunks_release(cache, (enum spt_chunk_use)id);
	if (tier->block_hash.capacity)
		spt_table_resize(cache, &tier->block_hash, MIN_HASH);
	if (tier->page_hash.capacity)
		spt_table_resize(cache, &tier->page_hash, MIN_HASH);
	spt_tier_publish(tier);
}

/* Forget all hot code. Readers are stopped, and the caller then rebuilds the lookup's targets. */
void spt_drop_hot_tier(struct spt_cache *cache)
{
	if (cache->tiers[SPT_HOT].blocks.nr > 1)
		spt_unlink_hot_tier(cache);
	spt_tier_empty(cache, SPT_HOT);
	spt_jump_table_reset(cache);
	spt_window_resize(cache);
}

/* A fragment does not straddle chunks, as the host's aliases of them are apart. */
static bool reserve_code(struct spt_cache *cache, enum spt_tier_id id, u32 size)
{
	struct spt_tier *tier = &cache->tiers[id];
	int chunk;

	if (likely(tier->code_used + size <= tier->code_end))
		return true;
	/* Always a higher one, so that the fragments stay in order. */
	chunk = spt_chunk_take(cache, tier->code_end / SPT_CHUNK_SIZE, (enum spt_chunk_use)id);
	if (chunk < 0)
		return false;
	tier->code_used = chunk * SPT_CHUNK_SIZE;
	tier->code_end = tier->code_used + SPT_CHUNK_SIZE;
	return true;
}

/* The drain masks the names of packet strings, so the array has a power of two. */
static bool reserve_words(struct spt_cache *cache, struct spt_array *words)
{
	return likely(words->nr + 2 <= words->capacity) ||
	       spt_array_grow(cache, words, max(2 * words->capacity, 4U));
}

static __always_inline bool reserve_exits(struct spt_cache *cache, enum spt_tier_id id,
					  u32 more_marks, u32 more_code)
{
	struct spt_tier *tier = &cache->tiers[id];

	return spt_array_reserve(cache, &tier->exits, 2) && reserve_words(cache, &tier->words) &&
	       spt_array_reserve(cache, &tier->summaries, 2) &&
	       spt_array_reserve(cache, &tier->fragments, 5) &&
	       spt_array_reserve(cache, &tier->marks, EXIT_MARKS + more_marks) &&
	       (id == SPT_COLD || spt_array_reserve(cache, &cache->lookup.entries, 1)) &&
	       reserve_code(cache, id, EXIT_CODE + more_code);
}

/* Make room for a stub or a lookup entry. These return false if the host has no more memory. */
bool spt_tier_reserve_exit(struct spt_cache *cache, enum spt_tier_id id)
{
	return reserve_exits(cache, id, 0, 0);
}

/* A chain of blocks has two on average, at most. */
static __always_inline bool reserve_hashes(struct spt_cache *cache, struct spt_tier *tier)
{
	u32 blocks = tier->block_hash.nr, pages = tier->page_hash.nr;

	return ((blocks >= MIN_HASH && blocks > tier->blocks.nr) ||
		spt_blocks_rehash(cache, tier, max_t(u32, 2 * blocks, MIN_HASH))) &&
	       (pages > tier->spans.nr / SPANS_PER_CHAIN ||
		spt_pages_rehash(cache, tier, max_t(u32, 2 * pages, MIN_HASH)));
}

static __always_inline bool reserve_block(struct spt_cache *cache, enum spt_tier_id id, u32 nr,
					  bool checked, bool countdown)
{
	struct spt_tier *tier = &cache->tiers[id];
	/* The most for an instruction; with a countdown, in each of two copies. */
	u32 code = min_t(u32, nr * (checked ? 320 : 176), SPT_MAX_FRAGMENT) << countdown;
	u32 marks = nr * (checked ? 24 : 16) << countdown;

	return spt_array_reserve(cache, &tier->blocks, 1) &&
	       spt_array_reserve(cache, &tier->edges, SPT_MAX_EXITS) &&
	       spt_array_reserve(cache, &tier->insns, nr + 1) &&
	       spt_array_reserve(cache, &tier->spans, 2 * nr + 2) &&
	       (id == SPT_HOT || spt_array_reserve(cache, &tier->relocs, 4 * nr + 1)) &&
	       reserve_hashes(cache, tier) && reserve_exits(cache, id, marks, code + SPT_POOL_SIZE);
}

/* Make room for a block of @path, and for a stub or a lookup entry before it. */
bool spt_tier_reserve_block(struct spt_cache *cache, const struct spt_path *path)
{
	return reserve_block(cache, path->tier, path->nr, path->checked, cache->config.countdown);
}

/* Make room for the largest block of any configuration. */
bool spt_tier_reserve_most(struct spt_cache *cache, enum spt_tier_id id)
{
	_Static_assert(2 * SPT_MAX_SAMPLED_INSNS >= SPT_MAX_INSNS, "this has the most marks");

	return reserve_block(cache, id, 2 * SPT_MAX_SAMPLED_INSNS, false, false) &&
	       reserve_code(cache, id, 3 * SPT_MAX_FRAGMENT);
}
