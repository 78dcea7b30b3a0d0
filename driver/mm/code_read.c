// SPDX-License-Identifier: GPL-2.0
/* Reads the program's code for the translator, and judges how it could change. */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/pkeys.h>

#include "../compat/version.h"
#include "../stats.h"
#include "internal.h"

/*
 * Can the page change with no call to the MMU notifier? access_process_vm() writes to an
 * anonymous page in place. A file can be written through any descriptor or mapping, and
 * memfd_create() does not count its descriptor in i_writecount.
 */
static bool is_unstable(const struct vm_area_struct *vma, struct page *page)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	if (vma->vm_flags & (VM_WRITE | VM_SHARED) || PageAnon(page))
		return true;
	return inode && (inode_is_open_for_write(inode) ||
			 (!inode->i_nlink && !inode->i_sb->s_bdev));
}

/* A copy would be readable whatever the protection key, and a check of the original might not. */
static bool may_copy_from(struct vm_area_struct *vma)
{
	const vm_flags_t needed = VM_READ | VM_EXEC;

	return vma && (vma->vm_flags & needed) == needed && !(vma->vm_flags & VM_IO) &&
	       !vma_pkey(vma);
}

static void put_code_page(struct spt_mapping *mapping)
{
	if (mapping->page)
		put_page(mapping->page);
	mapping->page = NULL;
}

/* Never faults a page in: that is for the program to do, if it really gets there. */
static bool get_code_page(struct spt_mapping *mapping, u64 address)
{
	struct vm_area_struct *vma;

	if (mapping->page && mapping->page_address == address)
		return true;
	put_code_page(mapping);

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = vma_lookup(current->mm, address);
	if (may_copy_from(vma)) {
		/* First, so that the notifier reports any change that this read does not see. */
		spt_sources_add(mapping, (struct spt_span){ vma->vm_start, vma->vm_end });
		/* gup_fast_folio_allowed() would refuse the vDSO, whose pages have no mapping. */
		mapping->page = spt_get_present_page(address);
		mapping->page_address = address;
		mapping->page_unstable = mapping->page && is_unstable(vma, mapping->page);
		mapping->page_origin = spt_code_origin(vma);
	}
	mmap_read_unlock(current->mm);
	return mapping->page;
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
	size_t done = 0;

	size = spt_bytes_before_futex_unlock(ip, size);
	while (done < size && get_code_page(mapping, (ip + done) & PAGE_MASK)) {
		size_t offset = offset_in_page(ip + done);
		size_t part = min(size - done, PAGE_SIZE - offset);

		memcpy_from_page(bytes + done, mapping->page, offset, part);
		*unstable |= mapping->page_unstable;
		if (cache->config.tag) {
			size_t sent = spt_feed_send_copy(cache->config.tag, mapping->page_origin,
							 ip + done, bytes + done, part);

			if (sent < part)
				return done + sent;
		}
		done += part;
	}
	return done;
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
	u64 flushes = cache->nr_flushes;
	int err;

	mapping->sources_read = 0;
	err = spt_cache_translate(cache, ip);
	put_code_page(mapping);
	if (spt_cache_generation(cache) != generation)
		spt_sources_drop_unread(mapping);

	spt_stat_add(SPT_STAT_BLOCKS, !err);
	spt_stat_add(SPT_STAT_FLUSHES, cache->nr_flushes - flushes);
	return err;
}
