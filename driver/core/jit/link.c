// SPDX-License-Identifier: GPL-2.0
/*
 * The ways to a block: the hash table, direct jumps, and the chains that
 * indirect branches follow. No thread is in the cache while they change.
 */
#include "asm.h"

/* The first half of the hash table has the heads of its chains. */
static u32 *hash_head(const struct spt_cache *cache, u64 ip)
{
	return (u32 *)cache->hash.items + (spt_hash(ip) & (cache->hash.capacity / 2 - 1));
}

/*
 * The second has a bit for each address, modulo its size, at which a block may start. A cold
 * path asks at each of its instructions, and their bits share a cache line.
 */
static u32 *start_bits(const struct spt_cache *cache, u64 ip)
{
	u32 half = cache->hash.capacity / 2;

	return (u32 *)cache->hash.items + half + (ip / 32 & (half - 1));
}

/**
 * spt_block_find() - look up any live block that starts at an address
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

	if (!(*start_bits(cache, ip) & BIT(ip % 32)))
		return NULL;
	for (next = *hash_head(cache, ip); next; next = block->next) {
		block = spt_block(cache, next - 1);
		if (block->ip == ip)
			return block;
	}
	return NULL;
}

/**
 * spt_block_find_as() - look up the live block of one kind that starts at an address
 * @cache: the cache
 * @ip: the address
 * @entry: as in &struct spt_block
 *
 * Context: Any. Looks at no more than SPT_MAX_CHAIN blocks.
 * Return: the block, or NULL.
 */
struct spt_block *spt_block_find_as(const struct spt_cache *cache, u64 ip, u8 entry)
{
	struct spt_block *block = spt_block_find(cache, ip);

	while (block && (block->ip != ip || block->entry != entry))
		block = block->next ? spt_block(cache, block->next - 1) : NULL;
	return block;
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

/**
 * spt_block_hash() - let spt_block_find() find a block
 * @cache: the cache
 * @index: of a block that is in no chain
 *
 * Context: No thread is in the cache.
 */
void spt_block_hash(struct spt_cache *cache, u32 index)
{
	struct spt_block *block = spt_block(cache, index);
	u32 *head = hash_head(cache, block->ip);

	block->next = *head;
	*head = index + 1;
	*start_bits(cache, block->ip) |= BIT(block->ip % 32);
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
	for (i = 0; i < cache->blocks.nr; i++) {
		const struct spt_block *block = spt_block(cache, i);

		if (!block->dead && !block->sequel)
			spt_block_hash(cache, i);
	}
}

/* No thread gets into a dead block, and its first bytes may have become another's jump. */
static void write_jump(struct spt_cache *cache, const struct spt_edge *edge, u64 bytes)
{
	if (!spt_block(cache, edge->block)->dead)
		__builtin_memcpy(spt_code(cache, edge->jump - X86_JMP_SIZE), &bytes, X86_JMP_SIZE);
}

/* Was @target written over the jump of @edge? */
static bool runs_into(const struct spt_cache *cache, const struct spt_edge *edge,
		      const struct spt_block *target)
{
	/* A block of one jump to itself has just that jump. */
	return target->code == edge->jump - X86_JMP_SIZE && target != spt_block(cache, edge->block);
}

/**
 * spt_link_edge() - see that an edge need not trap again
 * @cache: the cache
 * @index: of an edge that has a jump to @target, and an exit
 * @target: a live block
 *
 * Context: No thread is in the cache. Takes constant time.
 */
void spt_link_edge(struct spt_cache *cache, u32 index, struct spt_block *target)
{
	struct spt_edge *edge = spt_edge(cache, index);
	u32 distance = target->code - edge->jump;

	if (edge->linked || target->in_place)
		return;
	if (!runs_into(cache, edge, target))
		write_jump(cache, edge, X86_JMP | (u64)distance << 8);
	edge->linked = true;
	edge->next = target->incoming;
	target->incoming = index + 1;
}

static void unlink_edges(struct spt_cache *cache, struct spt_block *target)
{
	while (target->incoming) {
		struct spt_edge *edge = spt_edge(cache, target->incoming - 1);

		if (runs_into(cache, edge, target))
			spt_piece(cache, target->piece)->code = edge->jump;
		write_jump(cache, edge, X86_INT3_JUMP);
		edge->linked = false;
		target->incoming = edge->next;
	}
}

static void unhook_landing(struct spt_cache *cache, const struct spt_landing *landing, u64 ip)
{
	u64 *slot = spt_table_slot(cache, ip, landing->lane);

	/*
	 * Chains have no back links, so only a head can be taken out. Any other landing stays,
	 * and its JRCXZ gets a displacement of 0, which turns a hit into a miss.
	 */
	*spt_code(cache, landing->code + spt_landing_hit(ip)) = 0;
	if (*slot == spt_code_address(cache, landing->code))
		*slot = spt_code_address(cache, landing->chain);
}

static void unhash_block(struct spt_cache *cache, const struct spt_block *block)
{
	u32 *link = hash_head(cache, block->ip);

	while (*link && spt_block(cache, *link - 1) != block)
		link = &spt_block(cache, *link - 1)->next;
	if (!WARN_ON_ONCE(!*link))
		*link = block->next;
}

/**
 * spt_block_publish() - make the block past the end of @cache->blocks known
 * @cache: the cache
 *
 * Context: Under spt_cache_translate().
 */
void spt_block_publish(struct spt_cache *cache)
{
	u32 index = cache->blocks.nr++;

	if (!spt_block(cache, index)->sequel)
		spt_block_hash(cache, index);
	cache->nr_translated++;
}

/**
 * spt_link_reset() - make every lookup fail
 * @cache: a cache that has just lost all its blocks, or parked some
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
 * spt_cache_copy_insn() - put one instruction into the cache, as it is, with an INT3 behind it
 * @cache: the cache; the copy lasts until the next call
 * @bytes: an instruction that does not depend on its address
 * @len: its length
 *
 * Context: No thread is in the cache.
 * Return: the address of the copy.
 */
u64 spt_cache_copy_insn(struct spt_cache *cache, const u8 *bytes, unsigned int len)
{
	u8 *copy = spt_code(cache, SPT_XOL_CODE);

	memcpy(copy, bytes, len);
	copy[len] = X86_INT3;
	return spt_code_address(cache, SPT_XOL_CODE);
}

/**
 * spt_block_invalidate() - cut all ways to a block
 * @cache: the cache
 * @block: a live block
 *
 * Context: No thread is in the cache. Takes time that grows with the edges to @block.
 */
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block)
{
	u32 next;

	if (!block->sequel)
		unhash_block(cache, block);
	for (next = block->landings; next; next = spt_landing(cache, next - 1)->next)
		unhook_landing(cache, spt_landing(cache, next - 1), block->ip);
	unlink_edges(cache, block);
	if (block == spt_block(cache, cache->run.resume.block))
		cache->run.resume.ip = 0;
	block->dead = true;
	cache->nr_dead++;
}
