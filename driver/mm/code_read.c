// SPDX-License-Identifier: GPL-2.0
/* Reads the program's code for the translator, and judges how it could change. */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/pagemap.h>
#include <linux/pkeys.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>
#include <linux/userfaultfd_k.h>

#include "../compat/version.h"
#include "../stats.h"
#include "internal.h"

/*
 * Is it a page of a file that cannot change with no call to the MMU notifier? A file can be
 * written through any descriptor or mapping, and memfd_create() does not count its descriptor
 * in i_writecount.
 */
static bool is_stable_file_page(const struct vm_area_struct *vma, struct page *page)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	if (vma->vm_flags & (VM_WRITE | VM_SHARED) || PageAnon(page))
		return false;
	return !inode || (!inode_is_open_for_write(inode) &&
			  (inode->i_nlink || inode->i_sb->s_bdev));
}

/* A copy would be readable whatever the protection key, and a check of the original might not. */
static bool may_copy_from(struct vm_area_struct *vma)
{
	const vm_flags_t needed = VM_READ | VM_EXEC;

	return vma && (vma->vm_flags & needed) == needed && !(vma->vm_flags & VM_IO) &&
	       !vma_pkey(vma);
}

/*
 * Map a page that is in memory, as the program's own fault would. Its code must not run from a
 * cache until then: nothing tells the notifier when ptrace writes to a page that is not mapped.
 */
static struct page *map_cached_page(struct vm_area_struct *vma, u64 address)
{
	struct page *cached = NULL, *page = NULL;
	unsigned int flags;

	if (vma->anon_vma || !vma->vm_ops || userfaultfd_armed(vma))
		return NULL;
	if (vma->vm_file && vma->vm_ops->map_pages)
		cached = find_get_page(vma->vm_file->f_mapping, linear_page_index(vma, address));

	/* So no I/O is needed, but maybe a page table, which must not call the OOM killer. */
	if (cached ? PageUptodate(cached) && !folio_test_readahead(page_folio(cached)) :
		     vma->vm_start == (unsigned long)vma->vm_mm->context.vdso) {
		flags = memalloc_noreclaim_save();
		page = spt_get_user_page(address, FOLL_NOWAIT);
		memalloc_noreclaim_restore(flags);
	}
	if (cached)
		put_page(cached);
	return page;
}

/* Unless @ahead, never faults a page in: that is for the program to do, if it gets there. */
static struct page *get_code_page(struct spt_mapping *mapping, struct vm_area_struct *vma,
				  u64 address, bool ahead)
{
	struct page *page;

	if (!may_copy_from(vma))
		return NULL;
	/* The notifier reports a change that begins after this, and we wait for any other to end. */
	spt_sources_add(mapping, (struct spt_span){ vma->vm_start, vma->vm_end });
	mmu_interval_read_begin(&mapping->smm->notifier);
	/* gup_fast_folio_allowed() would refuse the vDSO, whose pages have no mapping. */
	page = spt_get_user_page(address, FOLL_NOFAULT);
	return !page && ahead ? map_cached_page(vma, address) : page;
}

static void close_page(struct spt_open_page *open)
{
	if (open->page)
		put_page(open->page);
	*open = (struct spt_open_page){};
}

static void close_pages(struct spt_mapping *mapping)
{
	unsigned int i;

	for (i = 0; i < SPT_OPEN_PAGES; i++)
		close_page(&mapping->open[i]);
}

static void judge_page(struct spt_mapping *mapping, struct vm_area_struct *vma,
		       struct spt_open_page *open)
{
	open->origin = spt_code_origin(vma);
	if (is_stable_file_page(vma, open->page)) {
		if (READ_ONCE(mapping->smm->shares))
			open->original = spt_original_open(mapping, open->address, spt_place_of(vma));
		return;
	}
	/* Such code is the process's own, and its bytes stay in the cache. */
	WRITE_ONCE(mapping->smm->shares, false);
	open->unstable = !PageAnon(open->page) ||
			 !spt_anon_protect(mapping, vma, open->address, open->page);
}

/* Returns false if @may_share, and the page is to be shared first. */
static bool try_to_open(struct spt_mapping *mapping, struct spt_open_page *open, u64 address,
			bool may_share)
{
	struct vm_area_struct *vma;
	bool share = false;

	if (mmap_read_lock_killable(current->mm))
		return true;
	vma = vma_lookup(current->mm, address);
	open->page = get_code_page(mapping, vma, address, false);
	open->address = address;
	if (open->page) {
		share = may_share && PageAnon(open->page) &&
			spt_anon_wants_sharing(mapping, vma, address, open->page);
		if (!share)
			judge_page(mapping, vma, open);
	}
	mmap_read_unlock(current->mm);
	return !share;
}

static struct spt_open_page *open_page(struct spt_mapping *mapping, u64 address)
{
	struct spt_open_page *open = &mapping->open[(address >> PAGE_SHIFT) % SPT_OPEN_PAGES];

	if (open->page && open->address == address)
		return open;
	close_page(open);
	if (!try_to_open(mapping, open, address, true)) {
		/* The others may be parts of the same huge page. */
		close_pages(mapping);
		spt_anon_share(mapping, address);
		try_to_open(mapping, open, address, false);
	}
	return open->page ? open : NULL;
}

/**
 * spt_code_is_unchanged() - has the current process the code that another one had?
 * @mapping: borrowed by the caller; from now on it notes changes to that code
 * @address: of a page
 * @original: what was read from there
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 * Return: true if reading it here would give the same.
 */
bool spt_code_is_unchanged(struct spt_mapping *mapping, u64 address,
			   const struct spt_original *original)
{
	struct vm_area_struct *vma;
	struct page *page;
	bool unchanged;

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = vma_lookup(current->mm, address);
	page = get_code_page(mapping, vma, address, true);
	/* Code that a feed's reader cannot find in a file has to be read, so that it is sent. */
	unchanged = page && is_stable_file_page(vma, page) &&
		    !(mapping->cache.config.tag && spt_code_origin(vma).fileless) &&
		    spt_original_matches(original, page);
	mmap_read_unlock(current->mm);
	if (page)
		put_page(page);
	return unchanged;
}

/**
 * spt_host_read() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @ip: in the current address space
 * @bytes: gets the code
 * @size: the most to read
 * @unstable: set if the code can change with no call to the MMU notifier
 *
 * Context: Inside spt_mapping_translate(). Takes mmap_lock.
 * Return: how many bytes were read.
 */
size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable)
{
	struct spt_mapping *mapping = spt_mapping_of(cache);
	struct spt_open_page *open;
	size_t done = 0;

	size = spt_bytes_before_futex_unlock(ip, size);
	while (done < size && (open = open_page(mapping, (ip + done) & PAGE_MASK))) {
		size_t offset = offset_in_page(ip + done);
		size_t part = min(size - done, PAGE_SIZE - offset);

		memcpy_from_page(bytes + done, open->page, offset, part);
		if (open->original)
			spt_original_keep(mapping, open, offset, bytes + done, part);
		*unstable |= open->unstable;
		if (cache->config.tag) {
			size_t sent = spt_feed_send_copy(cache->config.tag, open, ip + done,
							 bytes + done, part);

			if (sent < part)
				return done + sent;
		}
		done += part;
	}
	return done;
}

/**
 * spt_host_peek() - the core's hook; see cache.h
 * @cache: unused
 * @address: in the current address space, or anywhere else
 *
 * Context: Inside spt_mapping_translate(). Faults no page in.
 * Return: the eight bytes there, or 0.
 */
u64 spt_host_peek(struct spt_cache *cache, u64 address)
{
	u64 value;

	return copy_from_user_nofault(&value, u64_to_user_ptr(address), sizeof(value)) ? 0 : value;
}

/**
 * spt_mapping_translate() - translate the code at an address
 * @mapping: borrowed by the caller
 * @ip: in the current address space
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 * Return: 0, or -EFAULT if there is no code there that may be copied.
 */
int spt_mapping_translate(struct spt_mapping *mapping, u64 ip)
{
	struct spt_cache *cache = &mapping->cache;
	u32 generation = spt_cache_generation(cache);
	u64 flushes = cache->nr_flushes, blocks = cache->nr_translated;
	int err;

	mapping->nr_translations++;
	mapping->sources_read = 0;
	if (!spt_mm_still_shares(mapping->smm))
		spt_originals_drop_all(mapping);
	err = spt_cache_translate(cache, ip);
	close_pages(mapping);
	if (spt_cache_generation(cache) != generation) {
		spt_sources_drop_unread(mapping);
		spt_originals_drop_unread(mapping);
		spt_parked_forget_all(mapping);
		spt_anon_drop_unread(mapping, mapping->emptied_in);
		mapping->emptied_in = mapping->nr_translations;
	}

	atomic_add(cache->nr_translated - blocks, &mapping->smm->nr_blocks);
	spt_stat_add(SPT_STAT_BLOCKS, cache->nr_translated - blocks);
	spt_stat_add(SPT_STAT_FLUSHES, cache->nr_flushes - flushes);
	return err;
}
