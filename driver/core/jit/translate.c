// SPDX-License-Identifier: GPL-2.0
/* Makes the code that a thread has found missing, and then what it is likely to miss next. */
#include "block.h"

/* The work of one call is bounded, as a signal has to wait for it. */
#define MAX_STEPS	192
#define MAX_SEQUELS	6
#define HOT_ALIGNMENT	16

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
		spt_flush(cache);
	}
	if (cache->run.changed) {
		spt_cache_invalidate(cache, cache->run.changed_ip, cache->run.changed_ip);
		cache->run.changed = false;
	}
}

static bool is_edge(u32 edge)
{
	return edge != SPT_BY_HOST && edge != SPT_BY_LOOKUP;
}

/* Unless the code before runs into it, hot code starts where the CPU fetches the most of it. */
static void align_code(struct spt_cache *cache, u32 edge, const struct spt_block *target)
{
	if (!target->cold && !(is_edge(edge) && spt_edge(cache, edge)->jump == cache->code_used))
		cache->code_used += -cache->code_used % HOT_ALIGNMENT;
}

/* Write the stub or the landing that the way from @edge lacks, if any. */
static bool emit_way(struct spt_cache *cache, u32 edge, struct spt_block *target, bool adjacent)
{
	bool needed = spt_way_needs_code(cache, edge, target);

	if (needed || adjacent)
		align_code(cache, edge, target);
	if (!needed)
		return true;
	return is_edge(edge) ? spt_emit_stub(cache, edge) :
			       spt_emit_landing(cache, target - spt_block(cache, 0), adjacent);
}

static bool connect(struct spt_cache *cache, u32 edge, struct spt_block *target)
{
	if (!emit_way(cache, edge, target, false))
		return false;
	if (is_edge(edge))
		spt_link_edge(cache, edge, target);
	return true;
}

/* Make a block of the path in the scratch space, right behind the way to it. */
static bool add_block(struct spt_cache *cache, const struct spt_way *way)
{
	const struct spt_path *path = &cache->scratch->path;
	u32 index = cache->blocks.nr;
	struct spt_block *block = spt_block(cache, index);

	spt_summarize_path(cache, block, path);
	if (!block->in_place) {
		spt_emit_island(cache);
		if (!emit_way(cache, way->edge, block, true) || !spt_emit_block(cache, index, path))
			return false;
	}
	spt_pages_add(cache, index, path);
	spt_block_publish(cache);
	if (is_edge(way->edge))
		spt_link_edge(cache, way->edge, block);
	spt_ahead_add(cache, block, path, way->chance);
	return true;
}

/* Past a predicted branch, a block of its own can still bet on the returns of the open calls. */
static bool add_block_and_sequels(struct spt_cache *cache, struct spt_way way)
{
	struct spt_path *path = &cache->scratch->path;
	unsigned int sequels;

	for (sequels = 0; add_block(cache, &way); sequels++) {
		if (path->end != SPT_END_PREDICTED || !path->frames.nr || sequels == MAX_SEQUELS)
			return true;
		way.ip = path->end_ip;
		way.edge = cache->edges.nr - 1;
		if (!spt_reserve_step(cache) || spt_path_choose(cache, path, way.ip, true) ||
		    spt_path_in_place(path))
			return true;
	}
	return false;
}

/* Never empties the cache, and leaves code that cannot be read for the thread to find. */
static bool translate_ahead(struct spt_cache *cache)
{
	struct spt_block *target;
	unsigned int steps;
	struct spt_way way;

	for (steps = 0; steps < MAX_STEPS && cache->scratch->ahead.nr; steps++) {
		if (!spt_reserve_step(cache) || !spt_ahead_take(cache, &way, &target))
			break;
		if (target) {
			if (!connect(cache, way.edge, target))
				return false;
		} else if (!spt_block_chain_full(cache, way.ip) &&
			   !spt_path_choose(cache, &cache->scratch->path, way.ip, false) &&
			   !add_block_and_sequels(cache, way)) {
			return false;
		}
	}
	return true;
}

/**
 * spt_cache_translate() - see that spt_cache_enter() knows what to do at an address
 * @cache: the cache
 * @ip: where a thread is about to run
 *
 * Empties the cache if it cannot grow, so a lack of memory is no error. That happens only
 * before anything is read or made.
 *
 * Context: No thread is in the cache. May sleep, in the spt_host_*() functions.
 * Return: 0, or -EFAULT if there is no code to read at @ip.
 */
int spt_cache_translate(struct spt_cache *cache, u64 ip)
{
	struct spt_path *path = &cache->scratch->path;
	struct spt_way way = { .ip = ip, .chance = ~0U };
	struct spt_block *block;
	bool done;

	do_deferred_work(cache);
	if (spt_block_find(cache, ip) && spt_cache_knows(cache, ip))
		return 0;
	if (mostly_dead(cache) || !spt_reserve_step(cache) ||
	    (!spt_block_find(cache, ip) && spt_block_chain_full(cache, ip)))
		spt_flush(cache);

	way.edge = spt_missed_edge(cache, ip);
	cache->scratch->ahead.nr = 0;
	block = spt_block_find(cache, ip);
	if (block && !spt_block_may_be_stale(block)) {
		done = connect(cache, way.edge, block);
	} else {
		int err = spt_path_choose(cache, path, ip, false);

		if (err || (block && spt_path_in_place(path) && path->checked))
			return err;
		if (block)
			spt_block_invalidate(cache, block);
		done = add_block_and_sequels(cache, way) && translate_ahead(cache);
	}
	/* spt_path_choose() keeps to limits within which any block fits. */
	if (WARN_ON_ONCE(!done)) {
		spt_flush(cache);
		return -EFAULT;
	}
	cache->max_window = spt_window_for_time(cache);
	return 0;
}
