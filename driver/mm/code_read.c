// SPDX-License-Identifier: GPL-2.0
/* Reads the program's code for the translator, and judges how it could change. */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/pagemap.h>
#include <linux/pkeys.h>
#include <linux/uaccess.h>
#include <linux/userfaultfd_k.h>

#include "../compat/version.h"
#include "internal.h"

/* Returns 0 if it is a page of a file, or of the vDSO, and we will be told of any change. */
static int watch_file_page(struct spt_mapping *mapping, const struct vm_area_struct *vma,
			   struct page *page)
{
	/* do_mmap() clears VM_SHARED if the descriptor is read-only, but not VM_MAYSHARE. */
	if (vma->vm_flags & (VM_WRITE | VM_MAYSHARE) || PageAnon(page))
		return -ETXTBSY;
	return vma->vm_file ? spt_files_watch(mapping, vma) : 0;
}

/* A copy would be readable whatever the protection key, and a check of the original might not. */
static bool may_copy_from(struct vm_area_struct *vma)
{
	const vm_flags_t needed = VM_READ | VM_EXEC;

	return vma && (vma->vm_flags & needed) == needed && !(vma->vm_flags & VM_IO) &&
	       !vma_pkey(vma);
}

static bool is_in_memory(struct vm_area_struct *vma, u64 address)
{
	struct page *cached;
	bool ready;

	if (!vma->vm_file)
		return vma->vm_start == (unsigned long)vma->vm_mm->context.vdso;
	if (!vma->vm_ops->map_pages)
		return false;
	cached = find_get_page(vma->vm_file->f_mapping, linear_page_index(vma, address));
	if (!cached)
		return false;
	ready = PageUptodate(cached) && !folio_test_readahead(page_folio(cached));
	put_page(cached);
	return ready;
}

/**
 * spt_code_map_ahead() - map a file's page, as the program's own fault would, if it needs no I/O
 * @mapping: borrowed by the caller, who then looks whether it has been lost
 * @address: of the page
 *
 * Its code must not run from a cache until then: nothing tells the notifier when ptrace writes
 * to a page that is not mapped.
 *
 * Context: Process context, with mmap_lock held. May sleep.
 */
void spt_code_map_ahead(struct spt_mapping *mapping, u64 address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	struct page *page;

	if (!may_copy_from(vma) || vma->anon_vma || !vma->vm_ops || userfaultfd_armed(vma) ||
	    !is_in_memory(vma, address))
		return;
	/* If the page has just been evicted, the file system is asked after all. */
	spt_mapping_begin_wait(mapping);
	page = spt_get_user_page(address, FOLL_NOWAIT);
	if (page)
		put_page(page);
	spt_mapping_end_wait(mapping);
}

static void note_obstacle(struct spt_mapping *mapping, enum spt_obstacle obstacle, u64 address)
{
	if (mapping->obstacle)
		return;
	mapping->obstacle = obstacle;
	mapping->obstacle_at = address;
}

/* Never faults a page in: that is for the program to do, if it gets there. */
static struct page *get_code_page(struct spt_mapping *mapping, struct vm_area_struct *vma,
				  u64 address)
{
	if (!may_copy_from(vma))
		return NULL;
	/* The notifier reports a change that begins after this, and none may be under way. */
	spt_sources_add(mapping, (struct spt_span){ vma->vm_start, vma->vm_end });
	if (spt_mm_is_changing(mapping->smm, address)) {
		note_obstacle(mapping, SPT_PAGE_CHANGING, address);
		return NULL;
	}
	/* gup_fast_folio_allowed() would refuse the vDSO, whose pages have no mapping. */
	return spt_get_user_page(address, FOLL_NOFAULT);
}

static void close_page(struct spt_open_page *open)
{
	if (open->page)
		put_page(open->page);
	*open = (struct spt_open_page){};
}

/**
 * spt_code_close_pages() - let go of the pages that spt_host_read() has read last
 * @mapping: borrowed by the caller
 *
 * Context: Process context.
 */
void spt_code_close_pages(struct spt_mapping *mapping)
{
	unsigned int i;

	for (i = 0; i < SPT_OPEN_PAGES; i++)
		close_page(&mapping->open[i]);
}

static enum spt_obstacle judge_page(struct spt_mapping *mapping, struct vm_area_struct *vma,
				    struct spt_open_page *open)
{
	int err = watch_file_page(mapping, vma, open->page);

	if (err == -ENOMEM)
		return SPT_NO_MEMORY;
	open->origin = spt_code_origin(vma);
	if (!err) {
		if (READ_ONCE(mapping->smm->shares))
			open->original = spt_original_open(mapping, open->address);
		return SPT_NO_OBSTACLE;
	}
	if (PageAnon(open->page) && spt_anon_wants_sharing(mapping, vma, open->address, open->page))
		return SPT_PAGE_WRITABLE;

	/* Such code is the process's own, and its bytes stay in the cache. */
	WRITE_ONCE(mapping->smm->shares, false);
	open->unstable = !PageAnon(open->page) ||
			 !spt_anon_protect(mapping, vma, open->address, open->page);
	return SPT_NO_OBSTACLE;
}

static struct spt_open_page *open_page(struct spt_mapping *mapping, u64 address)
{
	struct spt_open_page *open = &mapping->open[(address >> PAGE_SHIFT) % SPT_OPEN_PAGES];
	enum spt_obstacle obstacle;
	struct vm_area_struct *vma;

	if (open->page && open->address == address)
		return open;
	close_page(open);
	vma = vma_lookup(current->mm, address);
	open->page = get_code_page(mapping, vma, address);
	if (!open->page)
		return NULL;
	open->address = address;
	obstacle = judge_page(mapping, vma, open);
	if (!obstacle)
		return open;
	note_obstacle(mapping, obstacle, address);
	close_page(open);
	return NULL;
}

/**
 * spt_code_is_unchanged() - has the current process the code that another one had?
 * @mapping: borrowed by the caller; from now on it notes changes to that code
 * @original: what was read from a page
 *
 * Context: Process context, with mmap_lock held. May sleep.
 * Return: true if reading it here would give the same.
 */
bool spt_code_is_unchanged(struct spt_mapping *mapping, const struct spt_original *original)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, original->address);
	struct page *page = get_code_page(mapping, vma, original->address);
	bool unchanged;

	if (!page)
		return false;
	/* Code that a feed's reader cannot find in a file has to be read, so that it is sent. */
	unchanged = !watch_file_page(mapping, vma, page) &&
		    !(mapping->cache.config.tag && spt_code_origin(vma).fileless) &&
		    spt_original_matches(original, page);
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
 * Context: Inside spt_mapping_translate(), with mmap_lock held.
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
