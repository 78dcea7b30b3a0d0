// SPDX-License-Identifier: GPL-2.0
/*
 * The ways to a block: the hash table, direct jumps, and the chains that
 * indirect branches follow. No thread is in the cache while they change.
 */
#include "asm.h"

static u32 *hash_head(const struct spt_cache *cache, u64 ip)
{
	return (u32 *)cache->hash.items + (spt_hash(ip) & (cache->hash.capacity - 1));
}

static u64 *table_slot(const struct spt_cache *cache, u64 ip)
{
	return &cache->table[ip % SPT_TABLE_SLOTS];
}

struct spt_block *spt_block_find(const struct spt_cache *cache, u64 ip)
{
	struct spt_block *block;
	u32 next;

	for (next = *hash_head(cache, ip); next; next = block->next) {
		block = spt_block(cache, next - 1);
		if (block->ip == ip)
			return block;
	}
	return NULL;
}

bool spt_block_chain_full(const struct spt_cache *cache, u64 ip)
{
	unsigned int length = 0;
	u32 next;

	for (next = *hash_head(cache, ip); next; next = spt_block(cache, next - 1)->next)
		length++;
	return length >= SPT_MAX_CHAIN;
}

static void hash_block(struct spt_cache *cache, u32 index)
{
	struct spt_block *block = spt_block(cache, index);
	u32 *head = hash_head(cache, block->ip);

	block->next = *head;
	*head = index + 1;
}

void spt_block_rehash(struct spt_cache *cache)
{
	u32 i;

	memset(cache->hash.items, 0, cache->hash.capacity * sizeof(u32));
	for (i = 0; i < cache->blocks.nr; i++)
		if (!spt_block(cache, i)->dead)
			hash_block(cache, i);
}

static void write_jump(struct spt_cache *cache, u32 from, u32 to)
{
	s32 distance = to - (from + X86_JMP_SIZE);
	u8 *code = spt_code(cache, from);

	code[0] = X86_JMP;
	memcpy(code + 1, &distance, sizeof(distance));
}

static void link_exit(struct spt_cache *cache, struct spt_exit *exit,
		      const struct spt_block *target)
{
	if (!exit->jump || !target || target->in_place)
		return;
	write_jump(cache, exit->jump, target->code + SPT_CHECK_SIZE);
	exit->linked = true;
}

static void hook(struct spt_cache *cache, struct spt_block *block)
{
	u64 *slot = table_slot(cache, block->ip);

	if (block->hooked || block->in_place)
		return;
	block->chain = *slot - spt_code_address(cache, 0);
	write_jump(cache, block->code + SPT_CHECK_MISS, block->chain);
	*slot = spt_code_address(cache, block->code);
	block->hooked = true;
}

static void unhook(struct spt_cache *cache, const struct spt_block *block)
{
	u64 *slot = table_slot(cache, block->ip);
	u8 *hit = spt_code(cache, block->code + SPT_CHECK_HIT);

	/* Further down a chain it stays, with a JRCXZ that goes nowhere. */
	hit[1] = 0;
	if (*slot == spt_code_address(cache, block->code))
		*slot = spt_code_address(cache, block->chain);
}

/* Make the newest block known, and link those of its exits whose targets exist. */
void spt_block_publish(struct spt_cache *cache, struct spt_block *block)
{
	u32 i;

	hash_block(cache, cache->blocks.nr++);
	for (i = block->exits; i < cache->exits.nr; i++) {
		struct spt_exit *exit = spt_exit(cache, i);

		if (exit->jump)
			link_exit(cache, exit, spt_block_find(cache, exit->target));
	}
}

/* See that the branch which trapped on its way to @target need not trap again. */
void spt_link_miss(struct spt_cache *cache, struct spt_block *target)
{
	if (cache->run.miss.exit == SPT_MISS_INDIRECT)
		hook(cache, target);
	else
		link_exit(cache, spt_exit(cache, cache->run.miss.exit), target);
}

void spt_link_reset(struct spt_cache *cache)
{
	unsigned int i;

	spt_block_rehash(cache);
	memset(spt_code(cache, SPT_MISS_CODE), X86_INT3, SPT_FIRST_CODE);
	for (i = 0; i < SPT_TABLE_SLOTS; i++)
		cache->table[i] = spt_code_address(cache, SPT_MISS_CODE);
}

void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block)
{
	u32 *link = hash_head(cache, block->ip);

	while (*link && spt_block(cache, *link - 1) != block)
		link = &spt_block(cache, *link - 1)->next;
	if (!WARN_ON_ONCE(!*link))
		*link = block->next;

	if (block->hooked)
		unhook(cache, block);
	block->dead = true;
	cache->nr_dead++;
}

void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last)
{
	u64 lowest = ~0ULL, highest = 0;
	u32 i;

	for (i = 0; i < cache->blocks.nr; i++) {
		struct spt_block *block = spt_block(cache, i);

		if (block->dead || block->last < first || block->first > last)
			continue;
		spt_block_invalidate(cache, block);
		lowest = min(lowest, block->ip);
		highest = max(highest, block->ip);
	}
	if (lowest > highest)
		return;

	for (i = 0; i < cache->exits.nr; i++) {
		struct spt_exit *exit = spt_exit(cache, i);

		if (!exit->linked || exit->target < lowest || exit->target > highest ||
		    spt_block_find(cache, exit->target))
			continue;
		*spt_code(cache, exit->jump) = X86_INT3;
		exit->linked = false;
	}
	cache->run.resume.ip = 0;
}
