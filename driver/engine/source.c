// SPDX-License-Identifier: GPL-2.0
/* Reads the program's code for the translator, and judges how it could change. */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/pkeys.h>

#include "../stats.h"
#include "area.h"

/*
 * Can the page change with no word from the MMU notifier? A debugger writes to an
 * anonymous page in place. A file can be written through any descriptor or
 * mapping, and a memfd does not count its writers.
 */
static bool is_unstable(const struct vm_area_struct *vma, struct page *page)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	if (vma->vm_flags & (VM_WRITE | VM_SHARED) || PageAnon(page))
		return true;
	return inode && (inode_is_open_for_write(inode) ||
			 (!inode->i_nlink && !inode->i_sb->s_bdev));
}

static void drop_page(struct spt_area *area)
{
	if (area->page)
		put_page(area->page);
	area->page = NULL;
}

/* Never faults a page in: that is for the program to do, if it really gets there. */
static bool hold_page(struct spt_area *area, u64 address)
{
	const vm_flags_t needed = VM_READ | VM_EXEC;
	struct vm_area_struct *vma;

	if (area->page && area->page_address == address)
		return true;
	drop_page(area);

	/* A copy would be readable whatever the key, and a check of the original might not be. */
	vma = vma_lookup(current->mm, address);
	if (!vma || (vma->vm_flags & needed) != needed || vma->vm_flags & VM_IO || vma_pkey(vma))
		return false;

	/* First, so that we hear of any change that this read does not see. */
	spt_area_watch(area, vma->vm_start, vma->vm_end);
	if (!get_user_page_fast_only(address, 0, &area->page)) {
		area->page = NULL;
		return false;
	}
	area->page_address = address;
	area->page_unstable = is_unstable(vma, area->page);
	return true;
}

size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable)
{
	struct spt_area *area = spt_area_of(cache);
	size_t done = 0;

	while (done < size && hold_page(area, (ip + done) & PAGE_MASK)) {
		size_t offset = offset_in_page(ip + done);
		size_t part = min(size - done, PAGE_SIZE - offset);

		memcpy_from_page(bytes + done, area->page, offset, part);
		*unstable |= area->page_unstable;
		done += part;
	}
	return done;
}

void spt_area_translate(struct spt_area *area, u64 ip)
{
	u64 flushes = area->cache.nr_flushes;
	int err;

	if (mmap_read_lock_killable(current->mm))
		return;
	err = spt_cache_translate(&area->cache, ip);
	drop_page(area);
	mmap_read_unlock(current->mm);

	spt_stat_add(SPT_STAT_BLOCKS, !err);
	spt_stat_add(SPT_STAT_FLUSHES, area->cache.nr_flushes - flushes);
}
