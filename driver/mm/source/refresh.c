// SPDX-License-Identifier: GPL-2.0
/*
 * Acts on the changes that have been reported. Most calls of the MMU notifier change no byte:
 * compaction, NUMA balancing, a split huge page. So a page is compared before its code goes.
 */
#include <linux/pagemap.h>
#include <linux/userfaultfd_k.h>

#include "../../compat/version.h"
#include "pages.h"

static void take_changes(struct spt_sources *sources)
{
	struct spt_span_set pending[SPT_NR_CHANGE_KINDS];
	const struct spt_span *span;
	struct spt_page *page;
	unsigned long index;
	unsigned int i;

	spt_changes_take(sources->changes, pending);
	for (i = 0; i < pending[SPT_DIFFERS].nr; i++)
		spt_sources_invalidate(sources, pending[SPT_DIFFERS].spans[i]);
	for (i = 0; i < pending[SPT_MAY_DIFFER].nr; i++) {
		span = &pending[SPT_MAY_DIFFER].spans[i];
		xa_for_each_range(&sources->pages, index, page, span->start >> PAGE_SHIFT,
				  (span->end - 1) >> PAGE_SHIFT) {
			spt_page_doubt(sources, page);
			cond_resched();
		}
	}
}

/* If that code runs again, it is read again, and that tries to protect the page. */
static void drop_checked_code(struct spt_sources *sources)
{
	struct spt_page *page;
	unsigned long index;

	WRITE_ONCE(sources->has_retry, false);
	xa_for_each_marked(&sources->pages, index, page, SPT_PAGE_RETRY) {
		struct spt_span span = spt_page_span(page);

		if (!spt_anon_try_is_due(&page->anon)) {
			spt_page_plan_retry(sources, page);
			continue;
		}
		/* An instruction just before the page is checked too. */
		span.start -= min_t(u64, span.start, SPT_INSN_MAX);
		spt_sources_invalidate(sources, span);
		xa_clear_mark(&sources->pages, index, SPT_PAGE_RETRY);
		cond_resched();
	}
}

/* Would a fault map the page without I/O, and without the program's noticing? */
static bool can_map_quietly(struct vm_area_struct *vma, u64 address)
{
	struct page *cached;
	bool ready;

	if (!vma->vm_file)
		return vma->vm_start == (unsigned long)vma->vm_mm->context.vdso;
	if (vma->anon_vma || userfaultfd_armed(vma) || !vma->vm_ops->map_pages)
		return false;
	cached = find_get_page(vma->vm_file->f_mapping, linear_page_index(vma, address));
	if (!cached)
		return false;
	ready = PageUptodate(cached) && !folio_test_readahead(page_folio(cached));
	put_page(cached);
	return ready;
}

/* Could the code be valid, as far as the VMA tells? */
static bool vma_fits(const struct spt_page *page, struct vm_area_struct *vma)
{
	if (page->kind == SPT_PAGE_UNUSED || !spt_may_copy_from(vma))
		return false;
	if (page->kind == SPT_PAGE_FILE)
		return spt_segment_is_mapped_by(page->segment, vma);
	return page->origin.inode == spt_code_origin(vma).inode;
}

/*
 * Returns SPT_NO_OBSTACLE if the page's code is valid, SPT_PAGE_CHANGED if it has to go, or what
 * keeps us from knowing. A page has to be mapped for its code to run from a cache: nothing tells
 * the notifier when ptrace writes to one that is not.
 */
static enum spt_obstacle_kind compare(struct spt_sources *sources, struct spt_page *page)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, page->address);
	struct page *mapped;
	bool same;

	if (!vma_fits(page, vma))
		return SPT_PAGE_CHANGED;
	if (spt_changes_in_flight(sources->changes, page->address))
		return SPT_PAGE_IN_FLIGHT;
	mapped = spt_get_user_page(page->address, FOLL_NOFAULT);
	if (!mapped) {
		if (page->kind != SPT_PAGE_FILE || page->faulted ||
		    !can_map_quietly(vma, page->address))
			return SPT_PAGE_CHANGED;
		page->faulted = true;
		return SPT_PAGE_ABSENT;
	}
	if (page->kind == SPT_PAGE_FILE)
		same = !PageAnon(mapped) && spt_hash_page(mapped) == page->hash;
	else if (page->kind == SPT_PAGE_PROTECTED)
		same = spt_anon_is_protected(&page->anon, vma, mapped);
	else
		same = true;
	put_page(mapped);
	page->faulted = false;
	return same ? SPT_NO_OBSTACLE : SPT_PAGE_CHANGED;
}

static struct spt_obstacle verify_pages(struct spt_sources *sources, bool may_wait)
{
	enum spt_obstacle_kind kind;
	struct spt_page *page;

	while ((page = list_first_entry_or_null(&sources->unverified, struct spt_page,
						unverified))) {
		kind = compare(sources, page);
		if (kind == SPT_PAGE_ABSENT || (kind == SPT_PAGE_IN_FLIGHT && may_wait))
			return (struct spt_obstacle){ kind, page->address };
		if (kind)
			spt_page_drop(sources, page);
		else
			list_del_init(&page->unverified);
		cond_resched();
	}
	spt_gate_open(spt_sources_gate(sources), SPT_GATE_UNVERIFIED);
	return (struct spt_obstacle){};
}

/**
 * spt_sources_refresh() - drop the code that is no longer valid
 * @sources: of the current process
 * @may_wait: if false, code that an invalidation in flight covers is dropped
 *
 * Context: mmap_lock is held. May sleep.
 * Return: an obstacle, after which the caller tries again; or none, and the gate can open.
 */
struct spt_obstacle spt_sources_refresh(struct spt_sources *sources, bool may_wait)
{
	struct spt_gate *gate = spt_sources_gate(sources);

	if (spt_gate_is_closed(gate, SPT_GATE_CHANGED)) {
		spt_gate_stop_readers(gate);
		take_changes(sources);
	}
	if (spt_gate_is_closed(gate, SPT_GATE_FILE_CHANGED)) {
		spt_gate_stop_readers(gate);
		spt_gate_open(gate, SPT_GATE_FILE_CHANGED);
		spt_segments_drop_changed(sources);
	}
	if (spt_sources_retry_is_due(sources))
		drop_checked_code(sources);
	if (spt_gate_is_closed(gate, SPT_GATE_UNVERIFIED))
		return verify_pages(sources, may_wait);
	return (struct spt_obstacle){};
}
