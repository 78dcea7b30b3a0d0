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

/**
 * spt_block_find() - look up the live block that starts at an address
 * @cache: the cache
 * @ip: the address
 *
 * Context: Any. Looks at no more than SPT_MAX_CHAIN blocks.
 * Return: the block, or NULL.
 */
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

/**
 * spt_block_chain_full() - would one more block make a chain of the hash table too long?
 * @cache: the cache
 * @ip: of that block
 *
 * Context: Under spt_cache_translate().
 * Return: true if the cache must be emptied first.
 */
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

/**
 * spt_block_rehash() - build the hash table anew, after it has grown
 * @cache: the cache
 *
 * Its size is a power of two, so growth only splits chains.
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 */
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

/* Put @block at the head of the chain that indirect branches to it follow. */
static void hook_block(struct spt_cache *cache, struct spt_block *block)
{
	u64 *slot = table_slot(cache, block->ip);

	if (block->hooked || block->in_place)
		return;
	block->chain = *slot - spt_code_address(cache, 0);
	write_jump(cache, block->code + SPT_CHECK_MISS, block->chain);
	*slot = spt_code_address(cache, block->code);
	block->hooked = true;
}

static void unhook_block(struct spt_cache *cache, const struct spt_block *block)
{
	u64 *slot = table_slot(cache, block->ip);
	u8 *hit = spt_code(cache, block->code + SPT_CHECK_HIT);

	/*
	 * Chains have no back links, so only a head can be taken out. Any other block stays,
	 * and its JRCXZ gets a displacement of 0, which turns a hit into a miss.
	 */
	hit[1] = 0;
	if (*slot == spt_code_address(cache, block->code))
		*slot = spt_code_address(cache, block->chain);
}

/**
 * spt_block_publish() - make the newest block known, and link its exits to targets that exist
 * @cache: the cache
 * @block: just emitted, and one past the end of @cache->blocks
 *
 * Context: Under spt_cache_translate().
 */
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

/**
 * spt_link_miss() - see that the branch which trapped last need not trap again
 * @cache: the cache
 * @target: the block at @cache->run.miss.ip
 *
 * Context: Under spt_cache_enter(); takes constant time.
 */
void spt_link_miss(struct spt_cache *cache, struct spt_block *target)
{
	if (cache->run.miss.exit == SPT_MISS_INDIRECT)
		hook_block(cache, target);
	else
		link_exit(cache, spt_exit(cache, cache->run.miss.exit), target);
}

/**
 * spt_link_reset() - make every lookup fail
 * @cache: a cache that has just lost all its blocks
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 */
void spt_link_reset(struct spt_cache *cache)
{
	unsigned int i;

	spt_block_rehash(cache);
	memset(spt_code(cache, SPT_MISS_CODE), X86_INT3, SPT_FIRST_CODE);
	for (i = 0; i < SPT_TABLE_SLOTS; i++)
		cache->table[i] = spt_code_address(cache, SPT_MISS_CODE);
}

/**
 * spt_block_invalidate() - hide a block from lookups
 * @cache: the cache
 * @block: a live block. The caller unlinks the direct exits that lead to it; one that
 *	runs in place has none.
 *
 * Context: No thread is in the cache.
 */
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block)
{
	u32 *link = hash_head(cache, block->ip);

	while (*link && spt_block(cache, *link - 1) != block)
		link = &spt_block(cache, *link - 1)->next;
	if (!WARN_ON_ONCE(!*link))
		*link = block->next;

	if (block->hooked)
		unhook_block(cache, block);
	block->dead = true;
	cache->nr_dead++;
}

/**
 * spt_cache_invalidate() - forget the code that was copied from a range
 * @cache: the cache
 * @first: its lowest address
 * @last: its highest
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 */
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
