/* SPDX-License-Identifier: GPL-2.0 */
/* The records behind struct spt_sources. Only this folder uses them. */
#ifndef SOFTPT_MM_PAGES_H
#define SOFTPT_MM_PAGES_H

#include <linux/mm.h>

#include "../../feed/feed.h"
#include "anon.h"
#include "sources.h"
#include "watch.h"

/* Marks a page in &spt_sources.pages that is checked until the next try to protect it is due. */
#define SPT_PAGE_RETRY		XA_MARK_0

enum spt_page_kind {
	SPT_PAGE_UNUSED,	/* no cache has code from it */
	SPT_PAGE_FILE,		/* a file's or the vDSO's, which cannot change without notice */
	SPT_PAGE_PROTECTED,	/* anonymous, and write-protected by anon.c */
	SPT_PAGE_CHECKED,	/* any other: its blocks compare it with their copy as they run */
};

/**
 * struct spt_segment - one mapping of a file or of the vDSO, which moves as a whole
 * @link: in &spt_sources.segments
 * @inode: of the file, or NULL; only for comparing
 * @bias: the address that the file's first byte would have
 * @watch: of the file
 * @pages: those that code is from. It is freed with the last.
 * @id: what the translator knows it by; 0 if there were too many, and it cannot move
 * @detached: it is from an earlier process, and its pages are not in &spt_sources.pages
 */
struct spt_segment {
	struct list_head link;
	const struct inode *inode;
	u64 bias;
	struct spt_watch watch;
	struct list_head pages;
	u8 id;
	bool detached;
};

/**
 * struct spt_page - a page of the program's that the translator has tried to read
 * @address: of the page
 * @origin: of its VMA, when it was last judged
 * @segment: that an SPT_PAGE_FILE is in
 * @link: in that segment's list
 * @unverified: in that list of the sources, or empty
 * @hash: of an SPT_PAGE_FILE's bytes
 * @anon: for an anonymous page. It outlasts the code, to remember the back-off.
 * @kind: an enum spt_page_kind
 * @faulted: it was absent, and has had its one try to be mapped for the next comparison
 */
struct spt_page {
	u64 address;
	struct spt_code_origin origin;
	struct spt_segment *segment;
	struct list_head link;
	struct list_head unverified;
	u64 hash;
	struct spt_anon_page anon;
	u8 kind;
	bool faulted;
};

static inline unsigned long spt_page_index(const struct spt_page *page)
{
	return page->address >> PAGE_SHIFT;
}

static inline struct spt_span spt_page_span(const struct spt_page *page)
{
	return (struct spt_span){ page->address, page->address + PAGE_SIZE };
}

static inline struct spt_gate *spt_sources_gate(const struct spt_sources *sources)
{
	return sources->changes->gate;
}

/* pages.c */
bool spt_may_copy_from(struct vm_area_struct *vma);
u64 spt_hash_page(struct page *page);
struct spt_page *spt_page_add(struct spt_sources *sources, u64 address);
void spt_page_free(struct spt_sources *sources, struct spt_page *page);
void spt_page_drop(struct spt_sources *sources, struct spt_page *page);
void spt_page_doubt(struct spt_sources *sources, struct spt_page *page);
void spt_page_plan_retry(struct spt_sources *sources, struct spt_page *page);
void spt_sources_invalidate(struct spt_sources *sources, struct spt_span span);

/* segments.c */
bool spt_segment_is_mapped_by(const struct spt_segment *segment, struct vm_area_struct *vma);
int spt_segment_add_page(struct spt_sources *sources, struct spt_page *page,
			 struct vm_area_struct *vma);
void spt_segment_attach(struct spt_sources *sources, struct vm_area_struct *vma);
void spt_segments_drop_changed(struct spt_sources *sources);

#endif /* SOFTPT_MM_PAGES_H */
