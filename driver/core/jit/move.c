// SPDX-License-Identifier: GPL-2.0
/*
 * Moves the blocks of a file to where a new process has it. Until the process has mapped the
 * file, they are parked: linked to each other as before, but out of reach of anything else.
 *
 * Every address in a block moves as far as the block does, and the emitter has noted where each
 * is. That does not hold for a block that bets on a target, or knows its region.
 */
#include "asm.h"

/* From this far, no operand or return address is within 32 bits of zero or of the cache. */
#define FAR		BIT_ULL(33)
#define USER_END	BIT_ULL(47)

#define for_each_block(cache, block) \
	for (block = spt_block(cache, 0); block < spt_block(cache, (cache)->blocks.nr); block++)

#define for_each_edge(cache, block, edge)						\
	for (edge = spt_edge(cache, (block)->edges);					\
	     edge < spt_edge(cache, (block)->edges + (block)->nr_edges); edge++)

#define for_each_landing(cache, block, landing)						\
	for (landing = landing_at(cache, (block)->landings); landing;			\
	     landing = landing_at(cache, landing->next))

static struct spt_landing *landing_at(const struct spt_cache *cache, u32 link)
{
	return link ? spt_landing(cache, link - 1) : NULL;
}

static bool is_high(u64 ip)
{
	return ip >= FAR && ip < USER_END;
}

static bool can_move(const struct spt_cache *cache, const struct spt_block *block)
{
	const struct spt_landing *landing;
	const struct spt_edge *edge;

	if (block->checked || block->entry || block->sequel || block->lane || !is_high(block->ip) ||
	    block->ip - cache->base + FAR < 2 * FAR)
		return false;
	for_each_edge(cache, block, edge)
		if (edge->kind != SPT_EDGE_DIRECT && edge->kind != SPT_EDGE_SIDE &&
		    edge->kind != SPT_EDGE_INDIRECT && edge->kind != SPT_EDGE_SYSCALL)
			return false;
	for_each_landing(cache, block, landing)
		if (landing->lane)
			return false;
	return true;
}

/* Does a jump lead to @target from the other side of the border of @lot? */
static bool is_linked_across(const struct spt_cache *cache, const struct spt_block *target, u8 lot)
{
	const struct spt_edge *edge;
	u32 next;

	for (next = target->incoming; next; next = edge->next) {
		const struct spt_block *source;

		edge = spt_edge(cache, next - 1);
		source = spt_block(cache, edge->block);
		if (!source->dead && (source->lot == lot) != (target->lot == lot))
			return true;
	}
	return false;
}

/**
 * spt_cache_park() - keep the blocks of a range for spt_cache_unpark(), and drop the rest of it
 * @cache: the cache. spt_cache_settle() has to follow, with only more of these and
 *	spt_cache_invalidate() in between.
 * @first: the range's lowest address, at the start of a page
 * @last: its highest, at the end of one
 * @lot: a name for those blocks that is not in use, and not 0
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 * Return: false, with nothing done, if the code depends on addresses in its configuration.
 */
bool spt_cache_park(struct spt_cache *cache, u64 first, u64 last, u8 lot)
{
	const struct spt_code_span *span = cache->spans.items, *end = span + cache->spans.nr;
	struct spt_block *block;

	if (cache->config.ranges.nr || cache->config.breakpoints[0])
		return false;

	for_each_block(cache, block)
		if (block->ip >= first && block->ip <= last && !block->dead && !block->lot &&
		    can_move(cache, block))
			block->lot = lot;
	for (; span < end; span++) {
		block = spt_block(cache, span->block);
		if (block->lot == lot && (span->page << SPT_PAGE_SHIFT) - first > last - first)
			block->lot = 0;
	}
	spt_cache_invalidate(cache, first, last);

	for_each_block(cache, block) {
		if (block->dead || !is_linked_across(cache, block, lot))
			continue;
		/* It is still in the hash table. */
		block->lot = 0;
		spt_block_invalidate(cache, block);
	}
	return true;
}

static void hook_landings(struct spt_cache *cache, const struct spt_block *block)
{
	struct spt_landing *landing;

	for_each_landing(cache, block, landing)
		spt_landing_hook(cache, landing, block->ip);
}

/**
 * spt_cache_settle() - put the blocks that were just parked out of reach
 * @cache: the cache
 *
 * Context: As for spt_cache_park().
 */
void spt_cache_settle(struct spt_cache *cache)
{
	const struct spt_block *block;

	spt_link_reset(cache);
	spt_pages_rehash(cache);
	for_each_block(cache, block)
		if (!block->dead && !block->lot)
			hook_landings(cache, block);

	/* Code that is made for a profile cannot move, so only one run alone may pay for it. */
	cache->profile.logged = cache->profile.logged_before;
	cache->profile.logged_cold = 0;
}

/**
 * spt_cache_give_up() - drop parked blocks
 * @cache: one that has settled
 * @lot: as for spt_cache_park(); it is then free
 *
 * Context: As for spt_cache_park().
 */
void spt_cache_give_up(struct spt_cache *cache, u8 lot)
{
	struct spt_block *block;

	for_each_block(cache, block)
		if (block->lot == lot)
			spt_block_invalidate(cache, block);
}

static void move_exit(struct spt_exit *exit, u64 distance)
{
	unsigned int i;

	exit->ip += distance;
	if (!exit->indirect)
		exit->target += distance;
	for (i = 0; i < SPT_MAX_OPEN_CALLS && exit->ops & SPT_EXIT_CALLS; i++)
		exit->calls[i] += distance;
}

/* Returns false if the block would not be as it was made. */
static bool move_block(struct spt_cache *cache, struct spt_block *block, u64 distance)
{
	u64 ip = block->ip + distance;
	struct spt_landing *landing;
	struct spt_edge *edge;

	if (!is_high(ip) || spt_block_chain_full(cache, ip))
		return false;
	/* A direct branch has a string only if it stays in its region. */
	for_each_edge(cache, block, edge)
		if (edge->kind != SPT_EDGE_INDIRECT &&
		    spt_region(edge->target + distance) != spt_region(ip))
			return false;

	block->ip = ip;
	for_each_edge(cache, block, edge) {
		if (edge->kind != SPT_EDGE_INDIRECT)
			edge->target += distance;
		if (edge->exit)
			move_exit(spt_exit(cache, edge->exit - 1), distance);
	}
	for_each_landing(cache, block, landing) {
		struct spt_exit *exit = landing->exit ? spt_exit(cache, landing->exit - 1) : NULL;

		if (!exit)
			continue;
		move_exit(exit, distance);
		((u64 *)cache->words.items)[landing->exit - 1] = spt_string_make(exit, SPT_TIP_FAR);
	}
	spt_block_hash(cache, block - spt_block(cache, 0));
	hook_landings(cache, block);
	return true;
}

static void apply_reloc(struct spt_cache *cache, const struct spt_reloc *reloc, u64 distance)
{
	u8 *code = spt_code(cache, reloc->code);
	u64 address;

	__builtin_memcpy(&address, code, sizeof(address));
	address += reloc->negated ? -distance : distance;
	__builtin_memcpy(code, &address, sizeof(address));
}

/**
 * spt_cache_unpark() - bring parked blocks back, at another address
 * @cache: one that has settled, and has no code from the new range
 * @lot: as for spt_cache_park(); it is then free
 * @distance: from the old range to the new one, in which the program has the same bytes. A
 *	multiple of the size of a page.
 *
 * Context: As for spt_cache_park().
 */
void spt_cache_unpark(struct spt_cache *cache, u8 lot, u64 distance)
{
	const struct spt_reloc *reloc = cache->relocs.items, *end = reloc + cache->relocs.nr;
	struct spt_code_span *span = cache->spans.items, *last = span + cache->spans.nr;
	struct spt_block *block;

	for_each_block(cache, block)
		if (block->lot == lot && !move_block(cache, block, distance))
			spt_block_invalidate(cache, block);
	for (; reloc < end && distance; reloc++)
		if (spt_block(cache, reloc->block)->lot == lot)
			apply_reloc(cache, reloc, distance);
	for (; span < last; span++)
		if (spt_block(cache, span->block)->lot == lot)
			span->page = ((span->page << SPT_PAGE_SHIFT) + distance) >> SPT_PAGE_SHIFT;
	for_each_block(cache, block)
		if (block->lot == lot)
			block->lot = 0;
	spt_pages_rehash(cache);
}
