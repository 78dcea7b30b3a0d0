// SPDX-License-Identifier: GPL-2.0
/*
 * A cache's memory, and its two mappings in the process: data that it can write,
 * and code that it cannot. We keep our own view of each page, so nothing that the
 * process does to the mappings can hurt the kernel.
 *
 * The VMAs map an empty shmem file, so they pass the checks on executable memory
 * and do not pin the module. They have our operations only for the guard page, and
 * get shmem's back before the module can go.
 */
#include <linux/mman.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../compat.h"
#include "../stats.h"
#include "area.h"

#define AREA_GFP	(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)
/* VM_IO keeps madvise() from undoing VM_DONTCOPY, and GUP from faulting on the guard. */
#define AREA_VM_FLAGS	(VM_IO | VM_MIXEDMAP | VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND)

/* Far enough below the program's mappings that they land where they would without us. */
#define PLACE_DISTANCE	(128UL * SZ_1G)
#define PLACE_SPREAD	(128UL * SZ_1G)
#define PLACE_TRIES	8

static const struct vm_operations_struct *shmem_operations;

/* Nothing is mapped on demand. A log that ran into its guard has been drained by now. */
static vm_fault_t area_fault(struct vm_fault *vmf)
{
	const struct spt_area *area = vmf->vma->vm_private_data;

	return READ_ONCE(area->faulting) == current ? VM_FAULT_NOPAGE : VM_FAULT_SIGBUS;
}

static const struct vm_operations_struct area_operations = { .fault = area_fault };

static bool charge(struct spt_area *area, size_t size)
{
	struct spt_space *space = area->space;

	if (atomic_long_add_return(size, &space->bytes) > space->limit) {
		atomic_long_sub(size, &space->bytes);
		return false;
	}
	area->bytes += size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, size);
	return true;
}

static void uncharge(struct spt_area *area, size_t size)
{
	atomic_long_sub(size, &area->space->bytes);
	area->bytes -= size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, -size);
}

void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	void *memory;

	if (!charge(spt_area_of(cache), size))
		return NULL;
	memory = kvmalloc(size, AREA_GFP);
	if (!memory)
		uncharge(spt_area_of(cache), size);
	return memory;
}

void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	kvfree(memory);
	uncharge(spt_area_of(cache), size);
}

/* Put memory behind @address and return our view of it. The caller holds mmap_lock. */
static void *populate(struct spt_area *area, u64 address, size_t size)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	size_t offset;
	u8 *view;
	int err = 0;

	if (!vma || vma->vm_file != area->file || vma->vm_ops != &area_operations ||
	    address + size > vma->vm_end ||
	    vma->vm_start - (vma->vm_pgoff << PAGE_SHIFT) != area->cache.base ||
	    !charge(area, size))
		return NULL;

	view = __vmalloc(size, AREA_GFP);
	for (offset = 0; view && !err && offset < size; offset += PAGE_SIZE)
		err = vm_insert_page(vma, address + offset, vmalloc_to_page(view + offset));
	if (view && !err)
		return view;

	/* The pages that did go in would be in the way of another try. */
	if (view)
		WRITE_ONCE(area->broken, true);
	vfree(view);
	uncharge(area, size);
	return NULL;
}

u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address)
{
	return populate(spt_area_of(cache), address, SPT_CHUNK_SIZE);
}

static int map(struct spt_area *area, size_t start, size_t end, bool code)
{
	unsigned long address = area->cache.base + start, result;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err = -EAGAIN;

	result = vm_mmap(area->file, address, end - start,
			 PROT_READ | (code ? PROT_EXEC : PROT_WRITE),
			 MAP_FIXED_NOREPLACE | MAP_NORESERVE | (code ? MAP_PRIVATE : MAP_SHARED),
			 start);
	if (IS_ERR_VALUE(result))
		return result;

	mmap_write_lock(mm);
	vma = vma_lookup(mm, address);
	if (vma && vma->vm_file == area->file && vma->vm_start == address &&
	    vma->vm_end == area->cache.base + end && !(code && vma->vm_flags & VM_WRITE)) {
		spt_vma_change_flags(vma, AREA_VM_FLAGS, code ? VM_MAYWRITE : 0);
		WRITE_ONCE(shmem_operations, vma->vm_ops);
		vma->vm_ops = &area_operations;
		vma->vm_private_data = area;
		err = 0;
	}
	mmap_write_unlock(mm);
	return err;
}

static void disown(struct vm_area_struct *vma)
{
	if (vma->vm_ops != &area_operations)
		return;
	/* For its side effect: it waits for faults that hold only the VMA's own lock. */
	spt_vma_change_flags(vma, 0, 0);
	vma->vm_ops = READ_ONCE(shmem_operations);
	vma->vm_private_data = NULL;
}

/* @mm is about to be torn down, perhaps after the module has gone. */
void spt_areas_disown(struct mm_struct *mm)
{
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, mm, 0);

	mmap_write_lock(mm);
	for_each_vma(iterator, vma)
		disown(vma);
	mmap_write_unlock(mm);
}

/* Disown all of the area's VMAs, wherever they were moved, and find the first from @from on. */
static struct spt_span next_mapping(struct spt_area *area, u64 from)
{
	struct spt_span span = {};
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, current->mm, 0);

	mmap_write_lock(current->mm);
	for_each_vma(iterator, vma) {
		if (vma->vm_file != area->file)
			continue;
		disown(vma);
		if (!span.end && vma->vm_start >= from)
			span.start = vma->vm_start;
		if (vma->vm_start == (span.end ?: span.start))
			span.end = vma->vm_end;
	}
	mmap_write_unlock(current->mm);
	return span;
}

static void unmap(struct spt_area *area)
{
	struct spt_span span = {};

	/* A mapping that the process has sealed stays, and keeps its pages. */
	while ((span = next_mapping(area, span.end)).end)
		vm_munmap(span.start, span.end - span.start);
}

static int place(struct spt_area *area)
{
	u64 top = current->mm->mmap_base;
	int tries, err = -EEXIST;

	for (tries = 0; tries < PLACE_TRIES && err == -EEXIST; tries++) {
		u64 base = top - PLACE_DISTANCE - get_random_u64() % PLACE_SPREAD;

		WRITE_ONCE(area->cache.base, round_down(base, SPT_CACHE_ALIGN));
		err = map(area, 0, SPT_TABLE_OFFSET, false);
		if (err)
			continue;
		err = map(area, SPT_TABLE_OFFSET, spt_area_size(area), true);
		if (err == -EEXIST)
			unmap(area);
	}
	return err;
}

/* After a failure too, the area is left for spt_area_destroy(). */
int spt_area_setup(struct spt_area *area, const struct spt_cache_config *config)
{
	struct spt_cache *cache = &area->cache;
	struct file *file = spt_empty_shmem_file(KBUILD_MODNAME);
	int err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	area->file = file;
	err = place(area);
	if (err)
		return err;

	mmap_read_lock(current->mm);
	cache->slots = populate(area, cache->base + SPT_SLOTS_OFFSET, SPT_GUARD_OFFSET);
	cache->table = populate(area, cache->base + SPT_TABLE_OFFSET, SPT_TABLE_SIZE);
	err = -ENOMEM;
	if (cache->slots && cache->table) {
		cache->log = (u8 *)cache->slots + SPT_LOG_OFFSET;
		err = spt_cache_init(cache, config);
	}
	mmap_read_unlock(current->mm);
	return err;
}

void spt_area_destroy(struct spt_area *area)
{
	struct spt_cache *cache = &area->cache;
	u32 i;

	if (area->file) {
		if (current->mm)
			unmap(area);
		fput(area->file);
	}
	for (i = 0; i < cache->chunks.nr; i++)
		vfree(((u8 **)cache->chunks.items)[i]);
	spt_cache_destroy(cache);
	vfree(cache->table);
	vfree(cache->slots);
	uncharge(area, area->bytes);
	kfree(area);
}
