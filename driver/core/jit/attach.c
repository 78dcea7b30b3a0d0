// SPDX-License-Identifier: GPL-2.0
/*
 * Takes cold code from one process to the next. Until the new process has mapped a file, its
 * blocks are detached: linked to each other as before, but out of reach of anything else.
 *
 * Code names no address in the cache, and the emitter notes where it names one of the program's.
 * Hot code is made for one run's profile and layout, and is dropped.
 */
#include "link.h"
#include "lookup.h"
#include "pages.h"
#include "profile.h"
#include "tier.h"

/* Back to cold code alone, as before the first promotion. */
static void demote_all(struct spt_cache *cache)
{
	bool had_profile = cache->profile.biases.nr;
	struct spt_block *block;

	spt_host_stop_readers(cache);
	spt_profile_forget(cache);
	spt_drop_hot_tier(cache);
	if (!had_profile)
		return;
	spt_for_each_block(&cache->tiers[SPT_COLD], block)
		if (block->state == SPT_PROMOTED)
			block->state = SPT_LIVE;
	spt_relink_cold_tier(cache);
}

/**
 * spt_cache_relocate() - the area has moved, with the same aliases
 * @cache: the cache
 * @base: as in &struct spt_cache
 * @size: likewise; at least @cache->extent
 *
 * Context: A writer, which stops the readers. It is quicker after spt_cache_detach().
 */
void spt_cache_relocate(struct spt_cache *cache, u64 base, size_t size)
{
	spt_host_stop_readers(cache);
	cache->size = size;
	if (base == cache->base)
		return;
	cache->base = base;
	demote_all(cache);
	spt_targets_rebuild(cache);
}

/**
 * spt_cache_detach() - make all blocks unreachable, for a new process
 * @cache: the cache
 *
 * Context: A writer, which stops the readers. Needs no memory.
 */
void spt_cache_detach(struct spt_cache *cache)
{
	struct spt_tier *cold = &cache->tiers[SPT_COLD];
	struct spt_block *block;

	demote_all(cache);
	spt_for_each_block(cold, block) {
		if (block->state != SPT_LIVE)
			continue;
		block->state = SPT_DETACHED;
		if (!block->segment || block->checked)
			spt_block_invalidate(cache, block);
		else if (block->linked_across)
			spt_unlink_incoming(cache, block);
	}
	spt_table_resize(cache, &cold->block_hash, cold->block_hash.nr);
	spt_table_resize(cache, &cold->page_hash, cold->page_hash.nr);
	cache->all_detached = true;
	spt_targets_rebuild(cache);
}

/* A direct branch has a packet string only if it stays in its region. */
static bool stays_in_region(const struct spt_cache *cache, const struct spt_block *block, u64 ip)
{
	const struct spt_edge *edge = spt_block_edges(cache, block), *end = edge + block->nr_edges;

	for (; edge < end; edge++)
		if (edge->kind != SPT_EDGE_INDIRECT &&
		    spt_region(ip + edge->distance) != spt_region(ip))
			return false;
	return true;
}

static void attach_block(struct spt_cache *cache, struct spt_block *block, s64 delta)
{
	struct spt_tier *cold = &cache->tiers[SPT_COLD];
	u64 ip = block->ip + delta;

	if ((delta && (block->pinned || !stays_in_region(cache, block, ip))) ||
	    spt_block_chain_full(cold, ip)) {
		spt_block_invalidate(cache, block);
		return;
	}
	block->ip = ip;
	block->state = SPT_LIVE;
	spt_block_hash(cold, block);
	if (block->is_target)
		spt_targets_add(cache, block);
}

static bool is_waiting(const struct spt_block *block, u8 segment)
{
	return block->segment == segment && block->state == SPT_DETACHED;
}

static void move_code(struct spt_cache *cache, u8 segment, s64 delta)
{
	const struct spt_tier *cold = &cache->tiers[SPT_COLD];
	u32 i;

	for (i = 0; i < cold->relocs.nr; i = spt_next_item(i)) {
		const struct spt_reloc *reloc = (struct spt_reloc *)cold->relocs.items + i;

		if (is_waiting(spt_block(cold, reloc->block), segment)) {
			u8 *code = spt_area(cache, reloc->code);
			u64 address = spt_log_load(code) + delta;

			__builtin_memcpy(code, &address, sizeof(address));
		}
	}
}

/* An open call of a call stack is relative to its block, and those of the encoder are not. */
static void move_summaries(struct spt_cache *cache, u8 segment, s64 delta)
{
	const struct spt_tier *cold = &cache->tiers[SPT_COLD];
	u32 index, i;

	for (index = 1; index < cold->summaries.nr; index = spt_next_item(index)) {
		struct spt_summary *exit = (struct spt_summary *)cold->summaries.items + index;

		if (!is_waiting(spt_block(cold, exit->block), segment))
			continue;
		exit->ip += delta;
		exit->target += delta;
		for (i = 0; i < SPT_MAX_OPEN_CALLS && exit->ops & SPT_EXIT_CALLS; i++)
			exit->calls[i] += delta;
	}
}

/**
 * spt_cache_attach() - make the detached blocks of a segment valid again
 * @cache: the cache
 * @segment: as in &struct spt_origin; nothing has been read from it since spt_cache_detach()
 * @delta: how far it has moved; whole pages
 *
 * The host then invalidates the pages that differ.
 *
 * Context: A writer, which stops the readers. Needs no memory.
 */
void spt_cache_attach(struct spt_cache *cache, u8 segment, s64 delta)
{
	struct spt_tier *cold = &cache->tiers[SPT_COLD];
	u32 i, index;

	spt_host_stop_readers(cache);
	cache->all_detached = false;
	if (delta) {
		move_code(cache, segment, delta);
		move_summaries(cache, segment, delta);
	}
	for (i = 1; i < cold->spans.nr; i = spt_next_item(i)) {
		struct spt_page_span *span = spt_page_span(cold, i);

		if (span->segment != segment)
			continue;
		span->page += delta >> SPT_PAGE_SHIFT;
		spt_page_span_hash(cold, span);
		for (index = span->block; index < span->block + span->nr; index++)
			if (spt_block(cold, index)->state == SPT_DETACHED)
				attach_block(cache, spt_block(cold, index), delta);
	}
}
