// SPDX-License-Identifier: GPL-2.0
/*
 * A cache's memory. We keep our own view of each page that the program has, so nothing
 * that it does to the VMAs can hurt the kernel. From the cache's base, those are:
 *
 *	rw-s	the slots and the log
 *	-w-s	the guard page, with nothing behind it; a program that reads all of its
 *		readable mappings passes it over
 *	r-xp	the table and the first chunk of code
 *	r-xp	more chunks, in a new VMA each time that the code has grown by a quarter
 */
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../compat/version.h"
#include "internal.h"

#define PROT_DATA	(PROT_READ | PROT_WRITE)
#define PROT_CODE	(PROT_READ | PROT_EXEC)

static size_t end_of(const struct spt_region *region)
{
	return region->offset + region->size;
}

static struct spt_region *last_region(const struct spt_mapping *mapping)
{
	return list_first_entry(&mapping->regions, struct spt_region, link);
}

/* Returns the kernel's view, or an error: -ENOSPC if our own limit is in the way. */
static u8 *add_region(struct spt_mapping *mapping, size_t offset, size_t size)
{
	struct spt_region *region;
	u8 *view;

	if (!spt_mapping_charge(mapping, size))
		return ERR_PTR(-ENOSPC);
	region = kmalloc(sizeof(*region), SPT_GFP);
	view = region ? __vmalloc(size, SPT_GFP) : NULL;
	if (!view) {
		kfree(region);
		spt_mapping_uncharge(mapping, size);
		return ERR_PTR(-ENOMEM);
	}

	*region = (struct spt_region){ .offset = offset, .size = size, .view = view };
	list_add(&region->link, &mapping->regions);
	return view;
}

static void remove_last_region(struct spt_mapping *mapping)
{
	struct spt_region *region = last_region(mapping);

	list_del(&region->link);
	spt_mapping_uncharge(mapping, region->size);
	vfree(region->view);
	kfree(region);
}

static bool has_address_space(const struct spt_mm *smm, size_t size)
{
	return atomic_long_read(&smm->mapped) + size <= spt_mm_address_budget(smm);
}

/*
 * vm_insert_pages() takes no GFP flags for its page tables, and the shrinker cannot free the
 * cache meanwhile. So first have reclaim make room for them, with no call to the OOM killer.
 */
static bool make_room_for_page_tables(size_t size)
{
	void *room = kvmalloc(SZ_16K + size / PTRS_PER_PTE, SPT_GFP & ~__GFP_ZERO);
	bool made = room;

	kvfree(room);
	return made;
}

/*
 * Make a VMA, with the pages of the regions that lie there. vm_mmap() takes no GFP flags either,
 * but if memory is short, reclaim can take this very cache. The mapping is then lost.
 */
static int add_vma(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot)
{
	struct spt_mm *smm = mapping->smm;
	int err;

	if (!spt_try_add(&smm->mapped, size, spt_mm_address_budget(smm)))
		return -ENOSPC;
	spt_mapping_begin_wait(mapping);
	err = make_room_for_page_tables(size) ? spt_vma_map(mapping, offset, size, prot) : -ENOMEM;
	spt_mapping_end_wait(mapping);
	if (err) {
		atomic_long_sub(size, &smm->mapped);
		return err;
	}

	mapping->mapped += size;
	/* From here on the notifier reports meddling; spt_vma_insert() finds what came before. */
	WRITE_ONCE(mapping->extent, offset + size);
	err = -EAGAIN;
	if (!mapping->lost && spt_mapping_lock_mm(mapping)) {
		err = spt_vma_insert(mapping, offset, size, prot);
		mmap_read_unlock(current->mm);
	}
	if (err) {
		/* The VMA is there, with some of the pages, so all is as after meddling. */
		raw_spin_lock_irq(&smm->lock);
		mapping->broken = true;
		raw_spin_unlock_irq(&smm->lock);
	}
	return mapping->lost ? -EAGAIN : 0;
}

static bool add_code(struct spt_mapping *mapping, size_t offset, size_t size)
{
	if (!has_address_space(mapping->smm, size) || IS_ERR(add_region(mapping, offset, size)))
		return false;
	if (!add_vma(mapping, offset, size, PROT_CODE))
		return true;
	if (!mapping->lost)
		remove_last_region(mapping);
	return false;
}

/**
 * spt_mapping_grow() - try to have room for the code of the next block
 * @mapping: borrowed by the caller, who then looks whether it has been lost
 *
 * The translator cannot do that itself, as it runs with mmap_lock held.
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 */
void spt_mapping_grow(struct spt_mapping *mapping)
{
	size_t offset = end_of(last_region(mapping)), code = offset - SPT_CODE_OFFSET;
	size_t size = round_down(code / 4, SPT_CHUNK_SIZE);

	if (spt_cache_next_chunk(&mapping->cache) < code / SPT_CHUNK_SIZE)
		return;
	if (size > SPT_CHUNK_SIZE && (add_code(mapping, offset, size) || mapping->lost))
		return;
	add_code(mapping, offset, SPT_CHUNK_SIZE);
}

/**
 * spt_host_map_chunk() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @address: of the chunk after the last one
 *
 * Context: Any.
 * Return: the kernel's view of the chunk, or NULL if spt_mapping_grow() has not made it.
 */
u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	size_t offset = address - cache->base;
	struct spt_region *region;

	list_for_each_entry(region, &spt_mapping_of(cache)->regions, link)
		if (offset - region->offset < region->size)
			return region->view + (offset - region->offset);
	return NULL;
}

/**
 * spt_mapping_alloc() - allocate a mapping, which has no cache yet and is in no list
 * @smm: that it is for, of which the caller is a user
 *
 * Context: Process context. May sleep.
 * Return: the mapping, which counts as borrowed by the caller, or NULL.
 */
struct spt_mapping *spt_mapping_alloc(struct spt_mm *smm)
{
	struct spt_mapping *mapping = kmalloc(sizeof(*mapping), SPT_GFP);

	if (!mapping)
		return NULL;
	mapping->smm = smm;
	INIT_LIST_HEAD(&mapping->link);
	INIT_LIST_HEAD(&mapping->regions);
	INIT_LIST_HEAD(&mapping->files);
	xa_init_flags(&mapping->anon_pages, XA_FLAGS_ACCOUNT);
	xa_init_flags(&mapping->originals, XA_FLAGS_ACCOUNT);
	return mapping;
}

/* The slots, the log, the table, and the first chunk of code. */
static int add_first_regions(struct spt_mapping *mapping)
{
	const size_t end = SPT_CODE_OFFSET + SPT_CHUNK_SIZE;
	struct spt_cache *cache = &mapping->cache;
	u8 *view;

	if (!has_address_space(mapping->smm, SPT_GUARD_OFFSET + PAGE_SIZE + end - SPT_TABLE_OFFSET))
		return -ENOSPC;
	view = add_region(mapping, SPT_SLOTS_OFFSET, SPT_GUARD_OFFSET);
	if (IS_ERR(view))
		return PTR_ERR(view);
	cache->slots = (struct spt_slots *)view;
	cache->log = view + SPT_LOG_OFFSET;

	view = add_region(mapping, SPT_TABLE_OFFSET, end - SPT_TABLE_OFFSET);
	if (IS_ERR(view))
		return PTR_ERR(view);
	cache->table = (u64 *)view;
	return 0;
}

static int add_first_vmas(struct spt_mapping *mapping)
{
	size_t end = end_of(last_region(mapping));
	struct file *file;

	spt_mapping_begin_wait(mapping);
	file = spt_empty_shmem_file(KBUILD_MODNAME);
	spt_mapping_end_wait(mapping);
	if (IS_ERR(file))
		return PTR_ERR(file);
	if (mapping->lost) {
		fput(file);
		return -EAGAIN;
	}
	mapping->file = file;

	return add_vma(mapping, SPT_SLOTS_OFFSET, SPT_GUARD_OFFSET, PROT_DATA) ?:
	       add_vma(mapping, SPT_GUARD_OFFSET, PAGE_SIZE, PROT_WRITE) ?:
	       add_vma(mapping, SPT_TABLE_OFFSET, end - SPT_TABLE_OFFSET, PROT_CODE);
}

/**
 * spt_mapping_setup() - make a cache in the current address space
 * @mapping: from spt_mapping_alloc(), and now in its pool's list
 * @config: for the cache
 *
 * After a failure too, the caller has to destroy @mapping.
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 * Return: 0; -ENOSPC if one of our own limits is in the way; -EACCES or -EPERM from a
 * security module; or another error that may pass.
 */
int spt_mapping_setup(struct spt_mapping *mapping, const struct spt_cache_config *config)
{
	struct spt_cache *cache = &mapping->cache;
	int err;

	spt_mapping_begin_wait(mapping);
	WRITE_ONCE(cache->base, spt_vma_choose_base(SPT_CODE_OFFSET + mapping->smm->limit));
	if (!spt_mapping_end_wait(mapping))
		return -EAGAIN;
	if (!cache->base)
		return -ENOMEM;
	err = add_first_regions(mapping) ?: add_first_vmas(mapping);
	if (err)
		return err;
	return spt_cache_init(cache, config) ? -ENOSPC : 0;
}

/**
 * spt_mapping_detach() - cut a cache off from an address space that has ended
 * @mapping: in no list, and borrowed by the caller
 *
 * Context: Process context. May sleep.
 * Return: false if somebody still has one of its pages, as in a pipe. It must then be freed.
 */
bool spt_mapping_detach(struct spt_mapping *mapping)
{
	struct spt_region *region;
	size_t at;

	unmap_mapping_range(mapping->file->f_mapping, 0, 0, true);
	fput(mapping->file);
	mapping->file = NULL;
	mapping->extent = 0;
	mapping->broken = false;
	mapping->nr_sources = 0;
	spt_files_drop_all(mapping);

	list_for_each_entry(region, &mapping->regions, link)
		for (at = 0; at < region->size; at += PAGE_SIZE)
			if (page_count(vmalloc_to_page(region->view + at)) != 1)
				return false;
	memset(mapping->cache.slots, 0, SPT_GUARD_OFFSET);
	return true;
}

/**
 * spt_mapping_attach() - put a cache that another process has filled where it was there
 * @mapping: that has no VMAs, in its pool's list and borrowed by the caller
 *
 * After a failure, the caller has to destroy @mapping.
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 * Return: true if it is now in the current address space.
 */
bool spt_mapping_attach(struct spt_mapping *mapping)
{
	bool has_room;

	spt_mapping_begin_wait(mapping);
	has_room = spt_vma_has_room(mapping->cache.base, SPT_CODE_OFFSET + mapping->smm->limit);
	return spt_mapping_end_wait(mapping) && has_room && !add_first_vmas(mapping);
}

/**
 * spt_mapping_release_memory() - free all of a cache's memory, and leave its VMAs empty
 * @mapping: borrowed by the caller, for good
 *
 * Context: Process context, reclaim included. May sleep, but takes no lock that the program
 * can keep: not mmap_lock.
 */
void spt_mapping_release_memory(struct spt_mapping *mapping)
{
	/* This finds the VMAs through the file, so also those that were moved or sealed. */
	if (mapping->file)
		unmap_mapping_range(mapping->file->f_mapping, 0, 0, true);
	while (!list_empty(&mapping->regions))
		remove_last_region(mapping);
	spt_cache_destroy(&mapping->cache);
	spt_anon_drop_all(mapping);
	spt_originals_drop_all(mapping);
	spt_files_drop_all(mapping);
	WARN_ON_ONCE(mapping->bytes);
}

/**
 * spt_mapping_free() - take a mapping out of its pool, and free it
 * @mapping: whose memory has been released, and whose VMAs have gone or are about to
 *
 * Context: Process context. Takes @mapping->smm->lock.
 */
void spt_mapping_free(struct spt_mapping *mapping)
{
	struct spt_mm *smm = mapping->smm;

	raw_spin_lock_irq(&smm->lock);
	smm->nr_mappings -= !list_empty(&mapping->link);
	list_del(&mapping->link);
	raw_spin_unlock_irq(&smm->lock);

	atomic_long_sub(mapping->mapped, &smm->mapped);
	if (mapping->file)
		fput(mapping->file);
	kfree(mapping);
}
