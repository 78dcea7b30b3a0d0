// SPDX-License-Identifier: GPL-2.0
/* Finds the blocks whose original has changed. Only the writer uses these tables. */
#include "link.h"
#include "pages.h"

#define MAX_SPAN_BLOCKS	15

static u32 *chain_head(const struct spt_tier *tier, u32 hash)
{
	return (u32 *)tier->page_hash.items + (hash & (tier->page_hash.nr - 1));
}

void spt_page_span_hash(struct spt_tier *tier, struct spt_page_span *span)
{
	u32 *head = chain_head(tier, spt_hash(span->page));

	span->next = *head;
	*head = span - spt_page_span(tier, 0);
}

static void cover_page(struct spt_tier *tier, u64 page, u8 segment)
{
	struct spt_page_span *last = spt_page_span(tier, tier->spans.nr - 1), *span;
	u32 block = tier->blocks.nr;

	for (span = last; span->nr && span->block + span->nr > block; span--)
		if (span->page == page)
			return;
	/* A span with no valid block may be out of its chain. */
	if (span == last && last->page == page && last->segment == segment &&
	    last->block + last->nr == block && last->nr < MAX_SPAN_BLOCKS &&
	    spt_block_is_valid(spt_block(tier, block - 1))) {
		last->nr++;
		return;
	}
	span = spt_page_span(tier, tier->spans.nr++);
	*span = (struct spt_page_span){ .page = page, .segment = segment, .nr = 1, .block = block };
	spt_page_span_hash(tier, span);
}

/* A run of instructions is shorter than a page. */
static void cover(struct spt_tier *tier, u64 first, u64 end, u8 segment)
{
	cover_page(tier, first >> SPT_PAGE_SHIFT, segment);
	if ((end - 1) >> SPT_PAGE_SHIFT != first >> SPT_PAGE_SHIFT)
		cover_page(tier, (end - 1) >> SPT_PAGE_SHIFT, segment);
}

/* Note where the block past the end of @tier was copied from. */
void spt_pages_add(struct spt_tier *tier, const struct spt_path *path)
{
	const struct spt_path_insn *orig = path->insns, *last = orig + path->nr - 1;
	u64 first = path->ip;

	if (path->nr) {
		for (; path->tier == SPT_HOT && orig < last; orig++) {
			if (orig[1].ip == spt_address_after(orig))
				continue;
			cover(tier, first, spt_address_after(orig), path->segment);
			first = orig[1].ip;
		}
		cover(tier, first, spt_address_after(last), path->segment);
	}
	if (path->end == SPT_EDGE_SYSCALL)
		cover(tier, path->end_ip, path->end_ip + SPT_SYSCALL_INSN.len, path->segment);
	else if (!path->nr)
		cover(tier, path->ip, path->ip + SPT_INSN_MAX, path->segment);
}

static bool has_valid_block(const struct spt_tier *tier, const struct spt_page_span *span)
{
	u32 i;

	for (i = 0; i < span->nr; i++)
		if (spt_block_is_valid(spt_block(tier, span->block + i)))
			return true;
	return false;
}

/* Build the hash table anew, with @size chains; a power of two. */
bool spt_pages_rehash(struct spt_cache *cache, struct spt_tier *tier, u32 size)
{
	u32 i;

	if (!spt_table_resize(cache, &tier->page_hash, size))
		return false;
	for (i = 1; i < tier->spans.nr; i = spt_next_item(i))
		if (has_valid_block(tier, spt_page_span(tier, i)))
			spt_page_span_hash(tier, spt_page_span(tier, i));
	return true;
}

static bool overlaps(u64 ip, unsigned int len, u64 first, u64 last)
{
	return ip <= last && ip + len - 1 >= first;
}

static bool copies_from(const struct spt_cache *cache, const struct spt_block *block, u64 first,
			u64 last)
{
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	unsigned int i;

	if (block->in_place)
		return overlaps(block->ip, SPT_INSN_MAX, first, last);
	for (i = 0; i < block->nr_insns; i++)
		if (overlaps(block->ip + insns[i].offset, insns[i].len, first, last))
			return true;
	return spt_block_edges(cache, block)[block->nr_edges - 1].kind == SPT_EDGE_SYSCALL &&
	       overlaps(spt_block_end(cache, block), SPT_SYSCALL_INSN.len, first, last);
}

/* Also takes the spans of dead blocks out of the chain. */
static void invalidate_chain(struct spt_cache *cache, struct spt_tier *tier, u32 *link, u64 first,
			     u64 last)
{
	while (*link) {
		struct spt_page_span *span = spt_page_span(tier, *link);
		u64 page = span->page;
		u32 i;

		if (page < first >> SPT_PAGE_SHIFT || page > last >> SPT_PAGE_SHIFT) {
			link = &span->next;
			continue;
		}
		for (i = 0; i < span->nr; i++) {
			struct spt_block *block = spt_block(tier, span->block + i);

			if (spt_block_is_valid(block) && copies_from(cache, block, first, last))
				spt_block_invalidate(cache, block);
		}
		if (has_valid_block(tier, span))
			link = &span->next;
		else
			*link = span->next;
	}
}

/**
 * spt_cache_invalidate() - forget the code that was copied from a range
 * @cache: the cache
 * @first: its lowest address
 * @last: its highest
 *
 * Context: A writer. Stops the readers only if there is such code. Needs no memory, and takes
 * time that grows with the blocks of those pages and the edges to them.
 */
void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last)
{
	u64 page = first >> SPT_PAGE_SHIFT, more = (last >> SPT_PAGE_SHIFT) - page;
	struct spt_tier *tier;
	u32 i;

	for (tier = cache->tiers; tier < cache->tiers + SPT_NR_TIERS; tier++) {
		bool all = more >= tier->page_hash.nr;

		for (i = 0; i < (all ? tier->page_hash.nr : more + 1); i = spt_next_item(i))
			invalidate_chain(cache, tier,
					 chain_head(tier, all ? i : spt_hash(page + i)),
					 first, last);
	}
}
