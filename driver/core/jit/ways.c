// SPDX-License-Identifier: GPL-2.0
/*
 * Which block a way to an address has to lead to.
 *
 * Hot code has a block of its own for lookups, which starts with their registers borrowed.
 *
 * With packet strings, the entry after an indirect branch has its TIP. Such a block is then
 * only for branches from its own region, and each of its strings starts with the TIP. For any
 * other branch, and in cold code, the landing logs one more entry, with just the TIP.
 */
#include "block.h"

/**
 * spt_lane_for() - choose the lane in which a new block does its lookup
 * @cache: the cache
 * @ip: of the block
 *
 * Until there is a profile, all use lane 0. A landing that is made ahead then fits any of them.
 *
 * Context: Under spt_cache_translate().
 * Return: the lane.
 */
u8 spt_lane_for(struct spt_cache *cache, u64 ip)
{
	struct spt_regions *regions = &cache->regions;
	u32 i;

	if (cache->config.mode != SPT_LOG_STRINGS || !cache->biases.nr)
		return 0;
	for (i = 0; i < regions->nr; i++)
		if (regions->region[i] == spt_region(ip))
			return i + 1;
	if (regions->nr == SPT_MAX_REGIONS)
		return 0;
	regions->region[regions->nr++] = spt_region(ip);
	return regions->nr;
}

/**
 * spt_missed_way() - how a thread has come to an address
 * @cache: the cache
 * @ip: the address
 *
 * Context: Any.
 * Return: the way on which it has just trapped, or else one SPT_BY_HOST.
 */
struct spt_way spt_missed_way(const struct spt_cache *cache, u64 ip)
{
	struct spt_way way = {
		.ip = ip,
		.edge = ip && cache->run.miss.ip == ip ? cache->run.miss.edge : SPT_BY_HOST,
		.chance = ~0U,
		.lane = cache->run.miss.lane,
	};

	if (spt_way_is_edge(&way) && spt_block(cache, spt_edge(cache, way.edge)->block)->dead)
		way.edge = SPT_BY_HOST;
	return way;
}

/**
 * spt_way_tip() - what a way leaves to the next entry of the log
 * @cache: the cache
 * @way: the way
 *
 * Context: Any.
 * Return: the TIP that the next string has to start with.
 */
enum spt_tip spt_way_tip(const struct spt_cache *cache, const struct spt_way *way)
{
	if (cache->config.mode != SPT_LOG_STRINGS || way->edge == SPT_BY_HOST)
		return SPT_TIP_NONE;
	if (way->edge != SPT_BY_LOOKUP)
		return spt_edge(cache, way->edge)->kind == SPT_EDGE_PREDICTED ? SPT_TIP_NEAR :
										SPT_TIP_NONE;
	return way->lane && cache->regions.region[way->lane - 1] == spt_region(way->ip) ?
	       SPT_TIP_NEAR : SPT_TIP_FAR;
}

/**
 * spt_way_entry() - the kind of block that suits a way best
 * @cache: the cache
 * @way: the way
 *
 * Context: Any.
 * Return: SPT_ENTRY_*. A lookup can make do with a block that has none of them.
 */
u8 spt_way_entry(const struct spt_cache *cache, const struct spt_way *way)
{
	enum spt_tip tip = spt_way_tip(cache, way);
	u8 entry = tip == SPT_TIP_NEAR ? SPT_ENTRY_TIP : 0;

	if (way->edge == SPT_BY_LOOKUP && tip != SPT_TIP_FAR)
		entry |= SPT_ENTRY_LANDED;
	return entry;
}

/**
 * spt_way_target() - find the block that a way can lead to
 * @cache: the cache
 * @way: the way
 *
 * Context: Any; takes bounded time.
 * Return: the block, or NULL if one has to be made.
 */
struct spt_block *spt_way_target(const struct spt_cache *cache, const struct spt_way *way)
{
	u8 entry = spt_way_entry(cache, way);
	struct spt_block *block;

	/* The host fills the slots, and the first entry of a log is encoded from its summary. */
	if (way->edge == SPT_BY_HOST)
		return spt_block_find(cache, way->ip);

	block = spt_block_find_as(cache, way->ip, entry);
	if (block || !entry)
		return block;
	block = spt_block_find_as(cache, way->ip, 0);
	return block && (block->in_place || (block->cold && way->edge == SPT_BY_LOOKUP)) ? block : NULL;
}

/**
 * spt_way_is_open() - is there nothing left to do for a way?
 * @cache: the cache
 * @way: the way
 * @target: from spt_way_target()
 *
 * Context: Any; takes bounded time, as a block has at most one landing for each lane.
 * Return: false if it lacks a stub, a link or a landing.
 */
bool spt_way_is_open(const struct spt_cache *cache, const struct spt_way *way,
		     const struct spt_block *target)
{
	u32 next;

	if (way->edge == SPT_BY_HOST || target->in_place)
		return true;
	if (way->edge != SPT_BY_LOOKUP)
		return spt_edge(cache, way->edge)->linked;
	for (next = target->landings; next; next = spt_landing(cache, next - 1)->next)
		if (spt_landing(cache, next - 1)->lane == way->lane)
			return true;
	return false;
}
