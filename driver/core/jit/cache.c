// SPDX-License-Identifier: GPL-2.0
/* A cache's memory: growing it up to the host's bound, and starting afresh there. */
#include "block.h"

#define MIN_ARRAY_BYTES	8192

/* spt_log_peek() turns a log entry into an exit with one mask. */
_Static_assert(sizeof(struct spt_exit) == 64, "the size of an exit is a power of two");
_Static_assert(SPT_MAX_PIECE <= 1 << 13, "struct spt_mark has 13 bits for an offset");

#define ARRAY(name, type)	{ offsetof(struct spt_cache, name), sizeof(type) }

/* Every struct spt_array of a cache. */
static const struct array_type {
	size_t offset;
	size_t item;
} array_types[] = {
	ARRAY(chunks, u8 *),
	ARRAY(blocks, struct spt_block),
	ARRAY(insns, struct spt_block_insn),
	ARRAY(marks, struct spt_mark),
	ARRAY(exits, struct spt_exit),
	ARRAY(words, u64),
	ARRAY(hash, u32),
	ARRAY(edges, struct spt_edge),
	ARRAY(pieces, struct spt_piece),
	ARRAY(spans, struct spt_code_span),
	ARRAY(page_hash, u32),
	ARRAY(landings, struct spt_landing),
	ARRAY(biases, struct spt_bias),
};

#define for_each_array_type(type) \
	for (type = array_types; type < array_types + ARRAY_SIZE(array_types); type++)

static struct spt_array *array_of(const struct spt_cache *cache, const struct array_type *type)
{
	return (void *)cache + type->offset;
}

static bool reserve_items(struct spt_cache *cache, struct spt_array *array, size_t item, u32 more)
{
	u32 capacity = array->capacity ?: 1;
	void *items;

	if (array->nr + more <= array->capacity)
		return true;

	while (capacity < array->nr + more || capacity * item < MIN_ARRAY_BYTES)
		capacity *= 2;
	items = spt_host_alloc(cache, capacity * item);
	if (!items)
		return false;
	if (array->items) {
		memcpy(items, array->items, array->nr * item);
		spt_host_free(cache, array->items, array->capacity * item);
	}
	array->items = items;
	array->capacity = capacity;
	return true;
}

static void free_items(struct spt_cache *cache, struct spt_array *array, size_t item)
{
	if (array->items)
		spt_host_free(cache, array->items, array->capacity * item);
}

/**
 * spt_cache_next_chunk() - which chunk of code will the next block be written to?
 * @cache: the cache
 *
 * A block does not straddle chunks, because the host's views of them are apart.
 *
 * Context: Any.
 * Return: its index. It may be one that spt_host_map_chunk() has not been asked for yet.
 */
u32 spt_cache_next_chunk(const struct spt_cache *cache)
{
	u32 twin = cache->config.countdown ? SPT_MAX_PIECE : 0;

	return (cache->code_used + SPT_MAX_CODE + twin) / SPT_CHUNK_SIZE;
}

static bool reserve_code(struct spt_cache *cache)
{
	u32 chunk = spt_cache_next_chunk(cache);
	u32 start = chunk * SPT_CHUNK_SIZE;
	u8 *view;

	if (chunk == cache->chunks.nr) {
		if (!reserve_items(cache, &cache->chunks, sizeof(view), 1))
			return false;
		view = spt_host_map_chunk(cache, spt_code_address(cache, start));
		if (!view)
			return false;
		((u8 **)cache->chunks.items)[cache->chunks.nr++] = view;
	}
	if (cache->code_used < start)
		cache->code_used = start;
	return true;
}

static bool reserve_hash(struct spt_cache *cache)
{
	if (cache->hash.capacity > 2 * cache->blocks.nr)
		return true;
	if (!reserve_items(cache, &cache->hash, sizeof(u32), 2 * cache->blocks.nr + 1))
		return false;
	spt_block_rehash(cache);
	return true;
}

static bool reserve_page_hash(struct spt_cache *cache)
{
	u32 chains = cache->blocks.nr / SPT_BLOCKS_PER_PAGE_CHAIN + 1;

	if (cache->page_hash.capacity >= chains)
		return true;
	if (!reserve_items(cache, &cache->page_hash, sizeof(u32), chains))
		return false;
	spt_pages_rehash(cache);
	return true;
}

/**
 * spt_reserve_step() - make room for the largest block, and a way to it
 * @cache: the cache, whose arrays may move
 *
 * Context: May sleep, in the spt_host_*() functions.
 * Return: false if the host has no more memory. An empty cache always has enough.
 */
bool spt_reserve_step(struct spt_cache *cache)
{
	return reserve_items(cache, &cache->blocks, sizeof(struct spt_block), 1) &&
	       reserve_items(cache, &cache->insns, sizeof(struct spt_block_insn), SPT_MAX_INSNS + 1) &&
	       reserve_items(cache, &cache->marks, sizeof(struct spt_mark), SPT_STEP_MARKS) &&
	       reserve_items(cache, &cache->exits, sizeof(struct spt_exit), SPT_STEP_EXITS) &&
	       reserve_items(cache, &cache->words, sizeof(u64), SPT_STEP_EXITS) &&
	       reserve_items(cache, &cache->edges, sizeof(struct spt_edge), SPT_MAX_EXITS) &&
	       reserve_items(cache, &cache->pieces, sizeof(struct spt_piece), SPT_STEP_PIECES) &&
	       reserve_items(cache, &cache->spans, sizeof(struct spt_code_span), SPT_MAX_SPANS) &&
	       reserve_items(cache, &cache->landings, sizeof(struct spt_landing), 1) &&
	       reserve_hash(cache) && reserve_page_hash(cache) && reserve_code(cache);
}

/**
 * spt_reserve_biases() - make room for a profile
 * @cache: the cache
 *
 * Context: May sleep, in the spt_host_*() functions.
 * Return: false if the host has no more memory.
 */
bool spt_reserve_biases(struct spt_cache *cache)
{
	if (cache->biases.nr)
		return true;
	if (!reserve_items(cache, &cache->biases, sizeof(struct spt_bias), SPT_NR_BIASES))
		return false;
	cache->biases.nr = SPT_NR_BIASES;
	return true;
}

/**
 * spt_cache_init() - make an empty cache, with room for one block
 * @cache: all zeroes but for its first four fields
 * @config: what its code is to record
 *
 * Context: May sleep, in the spt_host_*() functions.
 * Return: 0 or -ENOMEM. Call spt_cache_destroy() in either case.
 */
int spt_cache_init(struct spt_cache *cache, const struct spt_cache_config *config)
{
	cache->scratch = spt_host_alloc(cache, sizeof(*cache->scratch));
	if (!cache->scratch || !spt_reserve_step(cache))
		return -ENOMEM;
	spt_cache_reset(cache, config);
	return 0;
}

/**
 * spt_cache_destroy() - free all that came from spt_host_alloc()
 * @cache: the cache; the host unmaps the chunks of code itself
 *
 * Context: May sleep, in the spt_host_*() functions.
 */
void spt_cache_destroy(struct spt_cache *cache)
{
	const struct array_type *type;

	for_each_array_type(type)
		free_items(cache, array_of(cache, type), type->item);
	if (cache->scratch)
		spt_host_free(cache, cache->scratch, sizeof(*cache->scratch));
}

static void empty_cache(struct spt_cache *cache)
{
	memset(cache->exits.items, 0, cache->exits.nr * sizeof(struct spt_exit));
	memset(cache->words.items, 0, cache->words.nr * sizeof(u64));
	if (cache->profile.counts_exits)
		memset(cache->log, 0, SPT_LOG_SIZE);
	cache->blocks.nr = 0;
	cache->insns.nr = 0;
	cache->marks.nr = 0;
	cache->exits.nr = 0;
	cache->words.nr = 0;
	cache->edges.nr = 0;
	cache->pieces.nr = 0;
	cache->spans.nr = 0;
	cache->landings.nr = 0;
	cache->regions.nr = 0;
	cache->island.code = 0;
	cache->nr_slow = 0;
	cache->code_used = SPT_FIRST_CODE;
	cache->nr_dead = 0;
	cache->generation++;
	cache->profile.logged_before = cache->profile.logged;
	cache->profile.logged_cold = 0;
	cache->run.changed = false;
	cache->run.resume.ip = 0;
	cache->run.miss.ip = 0;
	cache->max_window = spt_window_for_time(cache);
	spt_link_reset(cache);
	spt_pages_rehash(cache);
}

/**
 * spt_cache_reset() - forget all code, and keep the memory
 * @cache: the cache
 * @config: what its code is to record from now on
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 */
void spt_cache_reset(struct spt_cache *cache, const struct spt_cache_config *config)
{
	cache->config = *config;
	cache->profile.counts_exits = false;
	empty_cache(cache);
}

/**
 * spt_flush() - start afresh, in the same configuration
 * @cache: the cache
 *
 * Context: Under spt_cache_translate().
 */
void spt_flush(struct spt_cache *cache)
{
	empty_cache(cache);
	cache->nr_flushes++;
}
