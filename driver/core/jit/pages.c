// SPDX-License-Identifier: GPL-2.0
/* Which blocks were copied from each page, so that a change costs only as much as it hits. */
#include "block.h"

#define LAST_OFFSET	(BIT(SPT_PAGE_SHIFT) - 1)

static struct spt_code_span *span_at(const struct spt_cache *cache, u32 index)
{
	return (struct spt_code_span *)cache->spans.items + index;
}

static u32 *chain_head(const struct spt_cache *cache, u32 hash)
{
	return (u32 *)cache->page_hash.items + (hash & (cache->page_hash.capacity - 1));
}

static void hash_span(struct spt_cache *cache, u32 index)
{
	struct spt_code_span *span = span_at(cache, index);
	u32 *head = chain_head(cache, spt_hash(span->page));

	span->next = *head;
	*head = index + 1;
}

/* The spans of a block are the newest, and it has one for each page. */
static void cover_in_page(struct spt_cache *cache, u32 block, u64 first, u64 last)
{
	struct spt_code_span new = {
		.page = first >> SPT_PAGE_SHIFT,
		.block = block,
		.first = first & LAST_OFFSET,
		.last = last & LAST_OFFSET,
	};
	u32 i;

	for (i = cache->spans.nr; i-- && span_at(cache, i)->block == block;) {
		struct spt_code_span *span = span_at(cache, i);

		if (span->page != new.page)
			continue;
		span->first = min(span->first, new.first);
		span->last = max(span->last, new.last);
		return;
	}
	*span_at(cache, cache->spans.nr) = new;
	hash_span(cache, cache->spans.nr++);
}

static void cover(struct spt_cache *cache, u32 block, u64 first, u64 end)
{
	while (first != end) {
		u64 size = min(end - first, (u64)LAST_OFFSET + 1 - (first & LAST_OFFSET));

		cover_in_page(cache, block, first, first + size - 1);
		first += size;
	}
}

/**
 * spt_pages_add() - note where the newest block was copied from
 * @cache: with room reserved
 * @block: its index
 * @path: its instructions
 *
 * Context: Under spt_cache_translate().
 */
void spt_pages_add(struct spt_cache *cache, u32 block, const struct spt_path *path)
{
	u64 first = path->ip, end = path->ip;
	unsigned int i;

	for (i = 0; i < path->nr; i++) {
		if (path->insns[i].ip != end) {
			cover(cache, block, first, end);
			first = path->insns[i].ip;
		}
		end = spt_address_after(&path->insns[i]);
	}
	cover(cache, block, first, end);
	if (path->end == SPT_END_SYSCALL)
		cover(cache, block, path->end_ip, path->end_ip + 2);
	if (spt_path_in_place(path))
		cover(cache, block, path->ip, path->ip + SPT_INSN_MAX);
}

/**
 * spt_pages_rehash() - build the hash table of pages anew, after it has grown or been emptied
 * @cache: the cache
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * cache, so keep interrupts on.
 */
void spt_pages_rehash(struct spt_cache *cache)
{
	u32 i;

	memset(cache->page_hash.items, 0, cache->page_hash.capacity * sizeof(u32));
	for (i = 0; i < cache->spans.nr; i++) {
		const struct spt_block *block = spt_block(cache, span_at(cache, i)->block);

		if (!block->dead)
			hash_span(cache, i);
	}
}

/* Also takes the spans of dead blocks out of the chain. */
static void invalidate_chain(struct spt_cache *cache, u32 *link, u64 first, u64 last)
{
	while (*link) {
		struct spt_code_span *span = span_at(cache, *link - 1);
		struct spt_block *block = spt_block(cache, span->block);
		u64 page = span->page << SPT_PAGE_SHIFT;

		if (!block->dead && page + span->first <= last && page + span->last >= first)
			spt_block_invalidate(cache, block);
		if (block->dead)
			*link = span->next;
		else
			link = &span->next;
	}
}

/**
 * spt_cache_invalidate() - forget the code that was copied from a range
 * @cache: the cache
 * @first: its lowest address
 * @last: its highest
 *
 * Context: No thread is in the cache. Does not sleep, but takes time that grows with the
 * blocks of those pages and the edges to them, so keep interrupts on.
 */
void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last)
{
	u64 page = first >> SPT_PAGE_SHIFT, more = (last >> SPT_PAGE_SHIFT) - page;
	u32 i;

	if (more >= cache->page_hash.capacity) {
		for (i = 0; i < cache->page_hash.capacity; i++)
			invalidate_chain(cache, chain_head(cache, i), first, last);
		return;
	}
	for (i = 0; i <= more; i++)
		invalidate_chain(cache, chain_head(cache, spt_hash(page + i)), first, last);
}
