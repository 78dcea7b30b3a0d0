/* SPDX-License-Identifier: GPL-2.0 */
/* Which blocks were copied from each page, so that a change costs only as much as it hits. */
#ifndef SOFTPT_JIT_PAGES_H
#define SOFTPT_JIT_PAGES_H

#include "path.h"

/**
 * struct spt_page_span - blocks that were made one after another, and all copy from one page
 * @page: the page's number
 * @segment: of all the blocks
 * @nr: how many blocks
 * @block: index of the first
 * @next: index of the next span with the same hash of @page, or 0
 */
struct spt_page_span {
	u64 page : 52;
	u64 segment : 8;
	u64 nr : 4;
	u32 block;
	u32 next;
};

static inline struct spt_page_span *spt_page_span(const struct spt_tier *tier, u32 index)
{
	return (struct spt_page_span *)tier->spans.items + index;
}

void spt_page_span_hash(struct spt_tier *tier, struct spt_page_span *span);
void spt_pages_add(struct spt_tier *tier, const struct spt_path *path);
bool spt_pages_rehash(struct spt_cache *cache, struct spt_tier *tier, u32 size);

#endif /* SOFTPT_JIT_PAGES_H */
