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
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../compat/version.h"
#include "../stats.h"
#include "internal.h"

#define PROT_DATA	(PROT_READ | PROT_WRITE)
#define PROT_CODE	(PROT_READ | PROT_EXEC)

/**
 * struct spt_region - the memory behind one VMA
 * @link: in its mapping's list
 * @offset: from the cache's base
 * @view: where the kernel has it
 */
struct spt_region {
	struct list_head link;
	size_t offset;
	u8 *view;
};

static bool try_add(atomic_long_t *total, size_t size, size_t limit)
{
	if ((size_t)atomic_long_add_return(size, total) <= limit)
		return true;
	atomic_long_sub(size, total);
	return false;
}

static bool charge(struct spt_mapping *mapping, size_t size)
{
	if (!try_add(&mapping->smm->bytes, size, mapping->smm->limit))
		return false;
	mapping->bytes += size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, size);
	return true;
}

static void uncharge(struct spt_mapping *mapping, size_t size)
{
	atomic_long_sub(size, &mapping->smm->bytes);
	mapping->bytes -= size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, -size);
}

/**
 * spt_host_alloc() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @size: in bytes
 *
 * Context: Process context. May sleep.
 * Return: zeroed memory, or NULL.
 */
void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	void *memory;

	if (!charge(spt_mapping_of(cache), size))
		return NULL;
	memory = kvmalloc(size, SPT_GFP);
	if (!memory)
		uncharge(spt_mapping_of(cache), size);
	return memory;
}

/**
 * spt_host_free() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @memory: from spt_host_alloc()
 * @size: as it was then
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	kvfree(memory);
	uncharge(spt_mapping_of(cache), size);
}

/*
 * Make a VMA, with the pages of @view in it unless that is NULL.
 *
 * vm_mmap() and vm_insert_page() take no GFP flags, and would call the OOM killer in a full
 * memory cgroup. With PF_MEMALLOC, try_charge_memcg() goes over the limit instead, until the
 * next reclaim. That is a VMA and a few page tables, after far more has just been granted.
 */
static int add_vma(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot,
		   u8 *view)
{
	struct spt_mm *smm = mapping->smm;
	unsigned int flags;
	int err;

	if (!try_add(&smm->mapped, size, spt_mm_address_budget(smm)))
		return -ENOSPC;
	flags = memalloc_noreclaim_save();
	err = spt_vma_map(mapping, offset, size, prot);
	if (err) {
		atomic_long_sub(size, &smm->mapped);
		goto out;
	}

	mapping->mapped += size;
	/* From here on the notifier reports meddling; spt_vma_insert() finds what came before. */
	WRITE_ONCE(mapping->extent, offset + size);
	if (view && spt_vma_insert(mapping, offset, size, prot, view)) {
		/* The VMA is there, with some of the pages, so all is as after meddling. */
		raw_spin_lock_irq(&smm->lock);
		mapping->broken = true;
		raw_spin_unlock_irq(&smm->lock);
	}
out:
	memalloc_noreclaim_restore(flags);
	return err;
}

/* Returns the kernel's view, or an error: -ENOSPC if one of our own limits is in the way. */
static u8 *add_region(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot)
{
	struct spt_mm *smm = mapping->smm;
	struct spt_region *region;
	u8 *view;
	int err;

	if (atomic_long_read(&smm->mapped) + size > spt_mm_address_budget(smm) ||
	    !charge(mapping, size))
		return ERR_PTR(-ENOSPC);

	region = kmalloc(sizeof(*region), SPT_GFP);
	view = region ? __vmalloc(size, SPT_GFP) : NULL;
	err = view ? add_vma(mapping, offset, size, prot, view) : -ENOMEM;
	if (err) {
		vfree(view);
		kfree(region);
		uncharge(mapping, size);
		return ERR_PTR(err);
	}

	region->offset = offset;
	region->view = view;
	list_add(&region->link, &mapping->regions);
	return view;
}

/**
 * spt_host_map_chunk() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @address: of the chunk after the last one
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 * Return: the kernel's view of the chunk, or NULL.
 */
u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	struct spt_mapping *mapping = spt_mapping_of(cache);
	struct spt_region *last = list_first_entry(&mapping->regions, struct spt_region, link);
	size_t offset = address - cache->base;
	size_t size = round_down((offset - SPT_CODE_OFFSET) / 4, SPT_CHUNK_SIZE);
	u8 *view = ERR_PTR(-ENOSPC);

	if (WARN_ON_ONCE(offset < last->offset || offset > mapping->extent))
		return NULL;
	if (offset < mapping->extent)
		return last->view + (offset - last->offset);

	if (size > SPT_CHUNK_SIZE)
		view = add_region(mapping, offset, size, PROT_CODE);
	if (IS_ERR(view))
		view = add_region(mapping, offset, SPT_CHUNK_SIZE, PROT_CODE);
	return IS_ERR(view) ? NULL : view;
}

/**
 * spt_mapping_setup() - make a cache in the current address space
 * @mapping: zeroed, but for its pool's fields, and borrowed by the caller
 * @config: for the cache
 *
 * After a failure too, the caller has to release, unmap and free @mapping.
 *
 * Context: Process context. May sleep, and takes mmap_lock for writing.
 * Return: 0; -ENOSPC if one of our own limits is in the way; -EACCES or -EPERM from a
 * security module; or another error that may pass.
 */
int spt_mapping_setup(struct spt_mapping *mapping, const struct spt_cache_config *config)
{
	struct spt_cache *cache = &mapping->cache;
	unsigned int flags;
	struct file *file;
	u8 *view;
	int err;

	INIT_LIST_HEAD(&mapping->regions);
	WRITE_ONCE(cache->base, spt_vma_choose_base(SPT_CODE_OFFSET + mapping->smm->limit));
	if (!cache->base)
		return -ENOMEM;
	/* For the same reason as in add_vma(). */
	flags = memalloc_noreclaim_save();
	file = spt_empty_shmem_file(KBUILD_MODNAME);
	memalloc_noreclaim_restore(flags);
	if (IS_ERR(file))
		return PTR_ERR(file);
	mapping->file = file;

	view = add_region(mapping, SPT_SLOTS_OFFSET, SPT_GUARD_OFFSET, PROT_DATA);
	if (IS_ERR(view))
		return PTR_ERR(view);
	cache->slots = (struct spt_slots *)view;
	cache->log = view + SPT_LOG_OFFSET;

	err = add_vma(mapping, SPT_GUARD_OFFSET, PAGE_SIZE, PROT_WRITE, NULL);
	if (err)
		return err;

	view = add_region(mapping, SPT_TABLE_OFFSET, SPT_TABLE_SIZE + SPT_CHUNK_SIZE, PROT_CODE);
	if (IS_ERR(view))
		return PTR_ERR(view);
	cache->table = (u64 *)view;
	return spt_cache_init(cache, config) ? -ENOSPC : 0;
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
	struct spt_region *region, *next;

	/* This finds the VMAs through the file, so also those that were moved or sealed. */
	if (mapping->file)
		unmap_mapping_range(mapping->file->f_mapping, 0, 0, true);
	list_for_each_entry_safe(region, next, &mapping->regions, link) {
		vfree(region->view);
		kfree(region);
	}
	spt_cache_destroy(&mapping->cache);
	uncharge(mapping, mapping->bytes);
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
	list_del(&mapping->link);
	smm->nr_mappings--;
	raw_spin_unlock_irq(&smm->lock);

	atomic_long_sub(mapping->mapped, &smm->mapped);
	if (mapping->file)
		fput(mapping->file);
	kfree(mapping);
}
