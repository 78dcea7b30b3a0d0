// SPDX-License-Identifier: GPL-2.0
/*
 * Groups the pages of files by mapping. When a cache goes to another process, each segment is
 * detached, and is attached again at its new address when that process first runs code from it.
 */
#include "../../gfp.h"
#include "pages.h"

static const struct inode *inode_of(const struct vm_area_struct *vma)
{
	return vma->vm_file ? file_inode(vma->vm_file) : NULL;
}

static u64 bias_of(const struct vm_area_struct *vma)
{
	return vma->vm_start - ((u64)vma->vm_pgoff << PAGE_SHIFT);
}

/* do_mmap() clears VM_SHARED if the descriptor is read-only, but not VM_MAYSHARE. */
static bool changes_only_with_notice(struct vm_area_struct *vma)
{
	if (vma->vm_flags & (VM_WRITE | VM_MAYSHARE))
		return false;
	return vma->vm_file ? spt_file_can_be_watched(vma->vm_file) : !vma_is_anonymous(vma);
}

static bool has_changed(const struct spt_segment *segment)
{
	return segment->inode && spt_watch_has_fired(&segment->watch);
}

bool spt_segment_is_mapped_by(const struct spt_segment *segment, struct vm_area_struct *vma)
{
	return segment->inode == inode_of(vma) && segment->bias == bias_of(vma) &&
	       changes_only_with_notice(vma);
}

static struct spt_segment *find_attached(struct spt_sources *sources, struct vm_area_struct *vma)
{
	struct spt_segment *segment;

	list_for_each_entry(segment, &sources->segments, link)
		if (!segment->detached && spt_segment_is_mapped_by(segment, vma))
			return segment;
	return NULL;
}

/*
 * A watch fires when its inode is evicted, so the pointer is not another file's. Code that a
 * feed's reader cannot find in a file has to be read again, so that it is sent.
 */
static struct spt_segment *find_detached(struct spt_sources *sources, struct vm_area_struct *vma)
{
	struct spt_segment *segment;

	if (spt_code_origin(vma).fileless)
		return NULL;
	list_for_each_entry(segment, &sources->segments, link)
		if (segment->detached && segment->inode == inode_of(vma) && !has_changed(segment))
			return segment;
	return NULL;
}

static struct spt_segment *add_segment(struct spt_sources *sources, struct vm_area_struct *vma)
{
	struct spt_segment *segment = spt_account_kzalloc(sources->account, sizeof(*segment));
	unsigned long id = find_next_zero_bit(sources->segment_ids, SPT_MAX_SEGMENTS + 1, 1);
	int err = 0;

	if (!segment)
		return ERR_PTR(-ENOMEM);
	if (vma->vm_file)
		err = spt_watch_start(&segment->watch, vma->vm_file, spt_sources_gate(sources));
	if (err) {
		spt_account_kfree(sources->account, segment, sizeof(*segment));
		return ERR_PTR(err);
	}
	segment->inode = inode_of(vma);
	segment->bias = bias_of(vma);
	segment->id = id <= SPT_MAX_SEGMENTS ? id : 0;
	__set_bit(segment->id, sources->segment_ids);
	INIT_LIST_HEAD(&segment->pages);
	list_add(&segment->link, &sources->segments);
	return segment;
}

/**
 * spt_segment_add_page() - from now on, learn of each change to the file behind a page
 * @sources: of the current process
 * @page: in no segment; what is mapped there is not anonymous
 * @vma: that it is in
 *
 * Context: mmap_lock is held. May sleep.
 * Return: 0; -EAGAIN if spt_segment_attach() has to come first; -ENOMEM; or another error if the
 * page's code has to be checked.
 */
int spt_segment_add_page(struct spt_sources *sources, struct spt_page *page,
			 struct vm_area_struct *vma)
{
	struct spt_segment *segment;

	if (!changes_only_with_notice(vma))
		return -ETXTBSY;
	segment = find_attached(sources, vma);
	if (!segment && find_detached(sources, vma))
		return -EAGAIN;
	segment = segment ?: add_segment(sources, vma);
	if (IS_ERR(segment))
		return PTR_ERR(segment);
	page->segment = segment;
	list_add(&page->link, &segment->pages);
	return 0;
}

/* Put a page of a segment that is being attached at its new address, unverified. */
static void move_page(struct spt_sources *sources, struct spt_page *page, s64 delta)
{
	struct spt_page *old;
	bool valid;

	page->address += delta;
	old = xa_store(&sources->pages, spt_page_index(page), page, SPT_GFP & ~__GFP_ZERO);
	if (xa_is_err(old)) {
		spt_sources_invalidate(sources, spt_page_span(page));
		spt_page_free(sources, page);
		return;
	}
	spt_page_doubt(sources, page);
	if (!old)
		return;
	/* The miss that has led here has left an unused record. With any other, two codes clash. */
	valid = old->kind == SPT_PAGE_UNUSED;
	spt_page_free(sources, old);
	if (!valid)
		spt_page_drop(sources, page);
}

/* Bring back what an earlier process has translated from @vma's file. mmap_lock is held. */
void spt_segment_attach(struct spt_sources *sources, struct vm_area_struct *vma)
{
	struct spt_segment *segment = find_detached(sources, vma);
	struct spt_page *page, *next;
	unsigned int i;
	s64 delta;

	if (!segment)
		return;
	spt_gate_stop_readers(spt_sources_gate(sources));
	delta = bias_of(vma) - segment->bias;
	segment->bias += delta;
	segment->detached = false;
	for (i = 0; i < SPT_MAX_CACHES; i++)
		if (sources->caches[i])
			spt_cache_attach(sources->caches[i], segment->id, delta);

	/* The segment is freed with its last page, so it is not touched after that one. */
	page = list_first_entry(&segment->pages, struct spt_page, link);
	for (; page; page = next) {
		bool last = list_is_last(&page->link, &segment->pages);

		next = last ? NULL : list_next_entry(page, link);
		move_page(sources, page, delta);
	}
}

/* Make all code unreachable, for another process. Readers are stopped. */
void spt_sources_detach(struct spt_sources *sources)
{
	struct spt_page *page;
	unsigned long index;
	unsigned int i;

	for (i = 0; i < SPT_MAX_CACHES; i++)
		if (sources->caches[i])
			spt_cache_detach(sources->caches[i]);
	xa_for_each(&sources->pages, index, page) {
		list_del_init(&page->unverified);
		page->faulted = false;
		if (page->segment && page->segment->id)
			page->segment->detached = true;
		else
			spt_page_free(sources, page);
		cond_resched();
	}
	xa_destroy(&sources->pages);
}

/* A detached segment whose file has changed stays, since its blocks still have its ID. */
void spt_segments_drop_changed(struct spt_sources *sources)
{
	struct spt_segment *segment, *next;
	bool last;

	list_for_each_entry_safe(segment, next, &sources->segments, link) {
		if (segment->detached || !has_changed(segment))
			continue;
		do {
			last = list_is_singular(&segment->pages);
			spt_page_drop(sources,
				      list_first_entry(&segment->pages, struct spt_page, link));
			cond_resched();
		} while (!last);
	}
}
