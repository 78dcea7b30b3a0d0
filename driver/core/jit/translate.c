// SPDX-License-Identifier: GPL-2.0
/* Makes the code that a thread has found missing, and then what it is likely to miss next. */
#include "asm.h"

/* The work of one call is bounded, as a signal has to wait for it. */
#define MAX_STEPS	192
#define MAX_SEQUELS	6
#define HOT_ALIGNMENT	16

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

/* Write the stub or the landing that @way lacks, if any. */
static bool emit_way(struct spt_cache *cache, const struct spt_way *way, struct spt_block *target,
		     bool adjacent)
{
	const struct spt_edge *edge = spt_way_is_edge(way) ? spt_edge(cache, way->edge) : NULL;

	/* Unless the code before runs into it, hot code starts where the CPU fetches most of it. */
	if (!target->cold && !(edge && edge->exit && (!adjacent || edge->jump == cache->code_used)))
		cache->code_used += -cache->code_used % HOT_ALIGNMENT;
	if (way->edge == SPT_BY_LOOKUP)
		return spt_emit_landing(cache, way, target - spt_block(cache, 0), adjacent);
	return !edge || edge->exit || spt_emit_stub(cache, way->edge);
}

/*
 * If the code so far ends with the jump of @way, have the next block written over that. When
 * a block is dropped, a jump takes its first bytes back, so each has to keep that many.
 */
static void drop_last_jump(struct spt_cache *cache, const struct spt_way *way)
{
	const struct spt_edge *edge = spt_way_is_edge(way) ? spt_edge(cache, way->edge) : NULL;

	if (edge && edge->jump == cache->code_used &&
	    edge->jump - spt_block(cache, edge->block)->code >= 2 * X86_JMP_SIZE)
		cache->code_used -= X86_JMP_SIZE;
}

static bool connect(struct spt_cache *cache, const struct spt_way *way, struct spt_block *target)
{
	if (spt_way_is_open(cache, way, target))
		return true;
	if (!emit_way(cache, way, target, false))
		return false;
	if (spt_way_is_edge(way))
		spt_link_edge(cache, way->edge, target);
	return true;
}

/* Put a path for @way into the scratch space. Returns 0 or -EFAULT. */
static int choose_path(struct spt_cache *cache, const struct spt_way *way, bool sequel)
{
	struct spt_path *path = &cache->scratch->path;
	int err = spt_path_choose(cache, path, way->ip, spt_way_entry(cache, way), sequel);

	/* Cold code is not worth a second block. */
	if (spt_path_in_place(path) || (path->cold && way->edge == SPT_BY_LOOKUP))
		path->entry = 0;
	return err;
}

/* Make a block of the path in the scratch space, right behind the way to it. */
static bool add_block(struct spt_cache *cache, const struct spt_way *way)
{
	const struct spt_path *path = &cache->scratch->path;
	u32 index = cache->blocks.nr;
	struct spt_block *block = spt_block(cache, index);
	struct spt_block *old = path->sequel ? NULL : spt_block_find_as(cache, path->ip, path->entry);

	if (old)
		spt_block_invalidate(cache, old);
	spt_summarize_path(cache, block, path);
	if (!block->in_place) {
		spt_emit_island(cache);
		if (!emit_way(cache, way, block, true))
			return false;
		drop_last_jump(cache, way);
		if (!spt_emit_block(cache, index, path))
			return false;
	}
	spt_pages_add(cache, index, path);
	spt_block_publish(cache);
	if (spt_way_is_edge(way) && !block->in_place)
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
		if (!spt_reserve_step(cache) || choose_path(cache, &way, true) ||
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
			if (!connect(cache, &way, target))
				return false;
		} else if (!spt_block_chain_full(cache, way.ip) && !choose_path(cache, &way, false) &&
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
	struct spt_block *block;
	struct spt_way way;
	bool done;

	do_deferred_work(cache);
	if (spt_block_find(cache, ip) && spt_cache_knows(cache, ip))
		return 0;
	way = spt_missed_way(cache, ip);
	if (spt_cache_is_mostly_dead(cache) || !spt_reserve_step(cache) ||
	    (!spt_way_target(cache, &way) && spt_block_chain_full(cache, ip))) {
		spt_flush(cache);
		way.edge = SPT_BY_HOST;
	}

	cache->scratch->ahead.nr = 0;
	block = spt_way_target(cache, &way);
	if (block && !spt_block_may_be_stale(block)) {
		done = connect(cache, &way, block);
	} else {
		int err = choose_path(cache, &way, false);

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
