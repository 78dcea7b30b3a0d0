// SPDX-License-Identifier: GPL-2.0
/* Adds and removes the records of pages. */
#include <linux/hash.h>
#include <linux/highmem.h>
#include <linux/pkeys.h>

#include "../../gfp.h"
#include "pages.h"

/* @sources is all zeroes. */
void spt_sources_init(struct spt_sources *sources, struct spt_account *account,
		      struct spt_changes *changes)
{
	sources->account = account;
	sources->changes = changes;
	xa_init_flags(&sources->pages, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&sources->unverified);
	INIT_LIST_HEAD(&sources->segments);
}

/* A copy would be readable whatever the protection key, and a check of the original might not. */
bool spt_may_copy_from(struct vm_area_struct *vma)
{
	const vm_flags_t needed = VM_READ | VM_EXEC;

	return vma && (vma->vm_flags & needed) == needed && !(vma->vm_flags & VM_IO) &&
	       !vma_pkey(vma);
}

static u64 mix(u64 hash, u64 word)
{
	return rol64((hash ^ word) * GOLDEN_RATIO_64, 31);
}

/*
 * The watch reports each local write. This catches the rest: a network file system drops the page
 * when the server's file changes, and reads it again. It runs for each page at each exec, where
 * siphash() would cost as much as the exec, and xxh64() is not in every kernel.
 */
u64 spt_hash_page(struct page *page)
{
	const u64 *words = kmap_local_page(page);
	unsigned int i;
	u64 hash = 0;

	for (i = 0; i < PAGE_SIZE / sizeof(*words); i += 4)
		hash = mix(mix(mix(mix(hash, words[i]), words[i + 1]), words[i + 2]), words[i + 3]);
	kunmap_local(words);
	return hash;
}

/* Make the record for @address. The notifier reports that page from now on. */
struct spt_page *spt_page_add(struct spt_sources *sources, u64 address)
{
	struct spt_page *page = spt_account_kzalloc(sources->account, sizeof(*page));

	if (!page)
		return NULL;
	page->address = address;
	INIT_LIST_HEAD(&page->unverified);
	if (!xa_insert(&sources->pages, spt_page_index(page), page, SPT_GFP & ~__GFP_ZERO))
		return page;
	spt_page_free(sources, page);
	return NULL;
}

/* For the notifier, which has no lock: may a cache have code from @span? */
bool spt_sources_overlap(struct spt_sources *sources, struct spt_span span)
{
	unsigned long index = span.start >> PAGE_SHIFT;

	return span.start < span.end &&
	       xa_find(&sources->pages, &index, (span.end - 1) >> PAGE_SHIFT, XA_PRESENT);
}

static void make_unused(struct spt_sources *sources, struct spt_page *page)
{
	struct spt_segment *segment = page->segment;

	spt_anon_release(&page->anon, sources->account);
	page->kind = SPT_PAGE_UNUSED;
	page->faulted = false;
	list_del_init(&page->unverified);
	if (!segment)
		return;
	page->segment = NULL;
	list_del(&page->link);
	if (!list_empty(&segment->pages))
		return;
	spt_watch_stop(&segment->watch);
	list_del(&segment->link);
	__clear_bit(segment->id, sources->segment_ids);
	spt_account_kfree(sources->account, segment, sizeof(*segment));
}

/* @page is not in @sources->pages, and no cache has code from it. Its segment may go with it. */
void spt_page_free(struct spt_sources *sources, struct spt_page *page)
{
	make_unused(sources, page);
	spt_account_kfree(sources->account, page, sizeof(*page));
}

void spt_sources_invalidate(struct spt_sources *sources, struct spt_span span)
{
	unsigned int i;

	for (i = 0; i < SPT_MAX_CACHES; i++)
		if (sources->caches[i])
			spt_cache_invalidate(sources->caches[i], span.start, span.end - 1);
}

/* Drop the code from @page, which may free it and its segment. */
void spt_page_drop(struct spt_sources *sources, struct spt_page *page)
{
	unsigned long index = spt_page_index(page);

	spt_sources_invalidate(sources, spt_page_span(page));
	if (!page->anon.nr_tries) {
		spt_page_free(sources, xa_erase(&sources->pages, index));
		return;
	}
	make_unused(sources, page);
	xa_clear_mark(&sources->pages, index, SPT_PAGE_RETRY);
}

/* Let no thread run until spt_sources_refresh() has compared @page. Readers are stopped. */
void spt_page_doubt(struct spt_sources *sources, struct spt_page *page)
{
	list_move_tail(&page->unverified, &sources->unverified);
	spt_gate_close(spt_sources_gate(sources), SPT_GATE_UNVERIFIED);
}

/* Have the checked code from @page dropped once it is time for another try to protect it. */
void spt_page_plan_retry(struct spt_sources *sources, struct spt_page *page)
{
	xa_set_mark(&sources->pages, spt_page_index(page), SPT_PAGE_RETRY);
	if (!sources->has_retry || time_before(page->anon.next_try, sources->next_retry))
		WRITE_ONCE(sources->next_retry, page->anon.next_try);
	WRITE_ONCE(sources->has_retry, true);
}

/* Forget all pages. The caches are empty, or have been destroyed. Safe in reclaim. */
void spt_sources_clear(struct spt_sources *sources)
{
	struct spt_segment *segment;
	struct spt_page *page;
	unsigned long index;

	xa_for_each(&sources->pages, index, page) {
		spt_page_free(sources, page);
		cond_resched();
	}
	xa_destroy(&sources->pages);
	while ((segment = list_first_entry_or_null(&sources->segments, struct spt_segment, link)))
		spt_page_free(sources, list_first_entry(&segment->pages, struct spt_page, link));
	WRITE_ONCE(sources->has_retry, false);
}
