// SPDX-License-Identifier: GPL-2.0
/* A cache's memory: growing it up to the host's bound, and starting afresh there. */
#include "block.h"

#define MIN_ARRAY_BYTES	8192

/* spt_log_peek() turns a log entry into an exit with one mask. */
_Static_assert(sizeof(struct spt_exit) == 64, "the size of an exit is a power of two");
_Static_assert(SPT_MAX_CODE <= 1 << 13, "struct spt_mark has 13 bits for an offset");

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

/* A block does not straddle chunks, because the host's views of them are apart. */
static bool reserve_code(struct spt_cache *cache)
{
	u32 chunk = (cache->code_used + SPT_MAX_CODE) / SPT_CHUNK_SIZE;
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
	if (cache->hash.capacity > cache->blocks.nr)
		return true;
	if (!reserve_items(cache, &cache->hash, sizeof(u32), cache->blocks.nr + 1))
		return false;
	spt_block_rehash(cache);
	return true;
}

static bool reserve_block(struct spt_cache *cache)
{
	return reserve_items(cache, &cache->blocks, sizeof(struct spt_block), 1) &&
	       reserve_items(cache, &cache->insns, sizeof(struct spt_block_insn), SPT_MAX_INSNS + 1) &&
	       reserve_items(cache, &cache->marks, sizeof(struct spt_mark), SPT_MAX_MARKS) &&
	       reserve_items(cache, &cache->exits, sizeof(struct spt_exit), SPT_MAX_EXITS) &&
	       reserve_items(cache, &cache->words, sizeof(u64), SPT_MAX_EXITS) &&
	       reserve_hash(cache) && reserve_code(cache);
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
	if (!cache->scratch || !reserve_block(cache))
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
	free_items(cache, &cache->chunks, sizeof(u8 *));
	free_items(cache, &cache->blocks, sizeof(struct spt_block));
	free_items(cache, &cache->insns, sizeof(struct spt_block_insn));
	free_items(cache, &cache->marks, sizeof(struct spt_mark));
	free_items(cache, &cache->exits, sizeof(struct spt_exit));
	free_items(cache, &cache->words, sizeof(u64));
	free_items(cache, &cache->hash, sizeof(u32));
	if (cache->scratch)
		spt_host_free(cache, cache->scratch, sizeof(*cache->scratch));
}

static void empty_cache(struct spt_cache *cache)
{
	memset(cache->exits.items, 0, cache->exits.nr * sizeof(struct spt_exit));
	memset(cache->words.items, 0, cache->words.nr * sizeof(u64));
	if (cache->profile.counts_exits)
		memset(cache->log, 0, SPT_LOG_SIZE);
	spt_regions_init(&cache->scratch->regions);
	cache->blocks.nr = 0;
	cache->insns.nr = 0;
	cache->marks.nr = 0;
	cache->exits.nr = 0;
	cache->words.nr = 0;
	cache->nr_slow = 0;
	cache->code_used = SPT_FIRST_CODE;
	cache->nr_dead = 0;
	cache->generation++;
	cache->profile.logged_before = cache->profile.logged;
	cache->run.changed = 0;
	cache->run.resume.ip = 0;
	cache->run.miss.ip = 0;
	cache->max_window = spt_window_for_time(cache);
	spt_link_reset(cache);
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

static void flush_cache(struct spt_cache *cache)
{
	empty_cache(cache);
	cache->nr_flushes++;
}

/* Keeps a program that rewrites its code from growing the cache for ever. */
static bool mostly_dead(const struct spt_cache *cache)
{
	return cache->nr_dead > 256 && cache->nr_dead > cache->blocks.nr / 2;
}

/* What takes too long for spt_cache_leave(), where the host may have interrupts off. */
static void do_deferred_work(struct spt_cache *cache)
{
	if (spt_profile_ripe(cache)) {
		spt_profile_harvest(cache);
		flush_cache(cache);
	}
	if (cache->run.changed) {
		const struct spt_block *block = spt_block(cache, cache->run.changed - 1);

		spt_cache_invalidate(cache, block->first, block->last);
		cache->run.changed = 0;
	}
}

/**
 * spt_cache_translate() - see that spt_cache_enter() knows what to do at an address
 * @cache: the cache
 * @ip: where a thread is about to run
 *
 * Empties the cache if it cannot grow, so a lack of memory is no error.
 *
 * Context: No thread is in the cache. May sleep, in the spt_host_*() functions.
 * Return: 0, or -EFAULT if there is no code to read at @ip.
 */
int spt_cache_translate(struct spt_cache *cache, u64 ip)
{
	struct spt_path *path = &cache->scratch->path;
	struct spt_block *block;
	int err;

	do_deferred_work(cache);
	block = spt_block_find(cache, ip);
	if (block && !spt_block_may_be_stale(block))
		return 0;

	err = spt_path_choose(cache, path, ip);
	if (err)
		return err;
	if (block) {
		if (spt_path_in_place(path) && path->checked)
			return 0;
		spt_block_invalidate(cache, block);
	}

	/* spt_cache_init() made room for one block, so an empty cache always has that. */
	if (mostly_dead(cache) || spt_block_chain_full(cache, ip) || !reserve_block(cache))
		flush_cache(cache);

	block = spt_block(cache, cache->blocks.nr);
	spt_summarize_path(cache, block, path);
	/* spt_path_choose() keeps to limits within which any block fits. */
	if (WARN_ON_ONCE(!spt_emit_block(cache, block, path))) {
		flush_cache(cache);
		return -EFAULT;
	}
	spt_block_publish(cache, block);
	cache->max_window = spt_window_for_time(cache);
	return 0;
}
