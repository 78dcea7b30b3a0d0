// SPDX-License-Identifier: GPL-2.0
/* Finds blocks: by address in a hash table, and by the untrusted numbers that threads bring. */
#include "block.h"

/* The first half of the hash table has the heads of its chains. */
static u32 *chain_head(const struct spt_tier *tier, u64 ip)
{
	return (u32 *)tier->block_hash.items + (spt_hash(ip) & (tier->block_hash.nr / 2 - 1));
}

static __always_inline struct spt_block *find_below(const struct spt_tier *tier, u64 ip,
						    unsigned int entry, u32 limit)
{
	struct spt_block *block;
	u32 index;

	if (!spt_block_may_start(tier, ip))
		return NULL;
	/* Pairs with spt_block_hash(). */
	for (index = smp_load_acquire(chain_head(tier, ip)); index; index = block->next) {
		block = spt_block(tier, index);
		if (block->ip == ip && index < limit &&
		    (entry == SPT_ENTRY_ANY || block->entry == entry))
			return block;
	}
	return NULL;
}

/* For the writer: the newest valid block of @tier at @ip that has these SPT_ENTRY_*, or NULL. */
struct spt_block *spt_block_find(const struct spt_tier *tier, u64 ip, unsigned int entry)
{
	return find_below(tier, ip, entry, ~0U);
}

/* For a reader: any valid block at @ip, a hot one if there is one; or NULL. */
struct spt_block *spt_block_find_published(const struct spt_cache *cache, u64 ip)
{
	const struct spt_tier *hot = &cache->tiers[SPT_HOT], *cold = &cache->tiers[SPT_COLD];

	return find_below(hot, ip, SPT_ENTRY_ANY, spt_array_published(&hot->blocks)) ?:
	       find_below(cold, ip, SPT_ENTRY_ANY, spt_array_published(&cold->blocks));
}

/* The valid block with code that any number refers to, or NULL. */
struct spt_block *spt_block_checked(const struct spt_cache *cache, u32 ref)
{
	const struct spt_tier *tier = &cache->tiers[ref & 1];
	u32 index = spt_index_or_zero(ref >> 1, spt_array_published(&tier->blocks));
	struct spt_block *block = spt_block(tier, index);

	return block->nr_edges && spt_block_is_valid(block) ? block : NULL;
}

/* The edge that any @name stands for, or NULL. @block may be set to the one of all zeroes. */
struct spt_edge *spt_exit_edge(const struct spt_cache *cache, u32 name, struct spt_block **block)
{
	const struct spt_tier *tier = &cache->tiers[name & SPT_NAME_HOT];
	u32 index = spt_index_or_zero(name >> SPT_NAME_SHIFT, spt_array_published(&tier->exits));
	const struct spt_exit *exit = spt_exit(tier, index);

	*block = spt_block(tier, exit->block);
	if (!index || exit->edge == SPT_NO_EDGE)
		return NULL;
	return spt_edge(tier, (*block)->edges + exit->edge);
}

bool spt_block_chain_full(const struct spt_tier *tier, u64 ip)
{
	unsigned int length = 0;
	u32 index;

	for (index = *chain_head(tier, ip); index; index = spt_block(tier, index)->next)
		length++;
	return length >= SPT_MAX_CHAIN;
}

void spt_block_hash(struct spt_tier *tier, struct spt_block *block)
{
	u32 *head = chain_head(tier, block->ip), *bits = spt_start_bits(tier, block->ip);

	block->next = *head;
	WRITE_ONCE(*bits, *bits | 1U << block->ip % 32);
	/* A reader that finds the block must find the rest of the chain behind it. */
	smp_store_release(head, block - spt_block(tier, 0));
}

/* Readers are stopped. */
void spt_block_unhash(struct spt_tier *tier, const struct spt_block *block)
{
	u32 *link = chain_head(tier, block->ip);

	while (*link && spt_block(tier, *link) != block)
		link = &spt_block(tier, *link)->next;
	if (!WARN_ON_ONCE(!*link))
		*link = block->next;
}

/* Build the table anew. @size is a power of two, so growth only splits chains. */
bool spt_blocks_rehash(struct spt_cache *cache, struct spt_tier *tier, u32 size)
{
	struct spt_block *block;

	spt_host_stop_readers(cache);
	if (!spt_table_resize(cache, &tier->block_hash, size))
		return false;
	spt_for_each_block(tier, block)
		if (spt_block_is_valid(block) && !block->continuation)
			spt_block_hash(tier, block);
	return true;
}
