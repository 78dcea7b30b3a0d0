// SPDX-License-Identifier: GPL-2.0
/*
 * Guesses which ways out of new blocks the program will take. A trap costs as much as several
 * blocks, so those with a fair chance are translated at once, the likeliest first.
 *
 * In cold code a chance is a fraction of CERTAIN, from rules of thumb. A way that the profile
 * has seen has a chance above that, by how often it was seen.
 */
#include "block.h"

#define CERTAIN		1024U
#define FIRST		(~0U)
/* The least chance for which a block is made, and a stub or a landing for one that exists. */
#define WORTH_A_BLOCK	(CERTAIN / 4)
#define WORTH_A_LINK	(CERTAIN / 32)
/* In sixteenths. Compilers move what seldom runs out of the way, and some calls never return. */
#define NEAR_TAKEN	7
#define FAR_TAKEN	2
#define RETURNS		15
#define NEAR		256
/* A bias that has faded is left at 1. */
#define MIN_SEEN	2

static void add_way(struct spt_cache *cache, const struct spt_block *from, u64 ip, u32 edge,
		    u32 chance)
{
	struct spt_ahead *ahead = &cache->scratch->ahead;
	struct spt_way *way, *least = ahead->ways, *end = ahead->ways + ahead->nr;
	u32 others = 0;

	if (chance < WORTH_A_LINK)
		return;
	for (way = ahead->ways; way < end; way++) {
		/* Where ways join, the code is needed if any of them is taken. */
		if (way->ip == ip && way->chance < CERTAIN)
			others = max(others, way->chance);
		if (way->chance < least->chance)
			least = way;
	}
	if (chance < CERTAIN)
		chance = min(chance + others, CERTAIN);
	if (ahead->nr < ARRAY_SIZE(ahead->ways))
		ahead->ways[ahead->nr++] = (struct spt_way){ ip, edge, chance, from->lane };
	else if (least->chance < chance)
		*least = (struct spt_way){ ip, edge, chance, from->lane };
}

/* The chance of a side of cold code. Takes it off @reach, that of going on along the path. */
static u32 guess_side(const struct spt_path_insn *branch, u32 *reach)
{
	s64 distance = branch->insn.imm;
	u32 chance = *reach * (distance > -(s64)NEAR && distance < NEAR ? NEAR_TAKEN : FAR_TAKEN) / 16;

	/* A loop ends at last. */
	if (distance >= 0)
		*reach -= chance;
	return chance;
}

static u32 seen(unsigned int count)
{
	return count >= MIN_SEEN ? CERTAIN + count : 0;
}

static u32 seen_side(const struct spt_cache *cache, const struct spt_path_insn *branch, u32 *reach)
{
	struct spt_bias bias = spt_profile_bias(cache, branch->ip);

	if (!seen(branch->taken ? bias.taken : bias.not_taken))
		*reach = WORTH_A_LINK;
	return *reach < CERTAIN ? 0 : seen(branch->taken ? bias.not_taken : bias.taken);
}

/**
 * spt_ahead_add() - note the ways on from a new block
 * @cache: the cache
 * @block: the block
 * @path: its instructions
 * @chance: of the way that it was made for
 *
 * Context: Under spt_cache_translate().
 */
void spt_ahead_add(struct spt_cache *cache, const struct spt_block *block,
		   const struct spt_path *path, u32 chance)
{
	u32 i, last = block->edges + block->nr_edges - 1;
	u32 reach = min(chance, CERTAIN);

	if (block->in_place)
		return;
	for (i = block->edges; i < last; i++) {
		const struct spt_edge *edge = spt_edge(cache, i);
		const struct spt_path_insn *branch = &path->insns[edge->nr_insns - 1];

		if (edge->kind == SPT_EDGE_SIDE)
			add_way(cache, block, edge->target, i,
				block->cold ? guess_side(branch, &reach) :
					      seen_side(cache, branch, &reach));
	}

	for (i = 0; i < path->frames.nr && path->end != SPT_END_PREDICTED; i++)
		add_way(cache, block, path->frames.frame[i].ip, SPT_BY_LOOKUP,
			block->cold ? reach * RETURNS / 16 : reach);

	if (path->end == SPT_END_SYSCALL)
		add_way(cache, block, path->end_ip + 2, SPT_BY_HOST, reach);
	else if (path->end != SPT_END_INDIRECT)
		add_way(cache, block, path->end_ip, last,
			!block->cold && reach == CERTAIN ? FIRST : max(reach, WORTH_A_LINK));
	else if (path->likely_target)
		add_way(cache, block, path->likely_target, SPT_BY_LOOKUP, reach);
}

/* A sequel may have taken care of it. */
static bool needs_link(const struct spt_cache *cache, const struct spt_edge *edge)
{
	return !edge->linked && !spt_block(cache, edge->block)->dead;
}

/**
 * spt_ahead_take() - choose the next way to translate
 * @cache: the cache
 * @way: gets it
 * @target: gets the block that it leads to, or NULL if that has to be made
 *
 * Context: Under spt_cache_translate().
 * Return: false if none is worth it.
 */
bool spt_ahead_take(struct spt_cache *cache, struct spt_way *way, struct spt_block **target)
{
	struct spt_ahead *ahead = &cache->scratch->ahead;

	while (ahead->nr) {
		struct spt_way *best = &ahead->ways[--ahead->nr], *last = best, *other;

		for (other = ahead->ways; other < last; other++)
			if (other->chance > best->chance)
				best = other;
		*way = *best;
		*best = *last;
		if (spt_way_is_edge(way) && !needs_link(cache, spt_edge(cache, way->edge)))
			continue;
		*target = spt_way_target(cache, way);
		if (*target || way->chance >= WORTH_A_BLOCK)
			return true;
	}
	return false;
}
