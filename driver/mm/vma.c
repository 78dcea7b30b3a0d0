// SPDX-License-Identifier: GPL-2.0
/*
 * A cache's VMAs. They map an empty shmem file, so they need no right to anonymous
 * executable memory and do not pin the module. They have our vm_ops only for the guard
 * page's sake, and get shmem's back before the module can go.
 */
#include <linux/mman.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/userfaultfd_k.h>
#include <linux/vmalloc.h>

#include "../compat/version.h"
#include "internal.h"

/* VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY, and GUP from faulting on the guard. */
#define SPT_VM_FLAGS	(VM_IO | VM_MIXEDMAP | VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND)

/*
 * A cache lies in the lower half of so much space below the program's mappings. So those
 * land where they would without us, and the cache can grow without reserving anything.
 */
#define DISTANCE	(256UL * SZ_1G)

#define INSERT_BATCH	32

static const struct vm_operations_struct *shmem_operations;

/* Nothing is mapped on demand. A log that ran into its guard has been drained by now. */
static vm_fault_t spt_vma_fault(struct vm_fault *vmf)
{
	if (READ_ONCE(vmf->vma->vm_file->private_data) != current)
		return VM_FAULT_SIGBUS;
	/* mm_account_fault() is about to count it, and it is not the program's. */
	if (current->min_flt)
		current->min_flt--;
	return VM_FAULT_NOPAGE;
}

static const struct vm_operations_struct spt_vm_operations = { .fault = spt_vma_fault };

static u64 random_base(struct spt_span gap, size_t size)
{
	u64 half = min_t(u64, gap.end - gap.start, DISTANCE) / 2;

	if (half <= size + SPT_CACHE_ALIGN)
		return 0;
	return round_up(gap.end - 2 * half + get_random_u64() % (half - size), SPT_CACHE_ALIGN);
}

/* The highest gap below mmap_base that is DISTANCE wide, or else the widest. */
static struct spt_span find_gap(struct mm_struct *mm)
{
	struct spt_span best = {};
	struct vm_area_struct *vma;
	u64 start = SZ_4G;

	VMA_ITERATOR(iterator, mm, start);

	for_each_vma_range(iterator, vma, mm->mmap_base) {
		if (vma->vm_start > start &&
		    vma->vm_start - start >= min_t(u64, best.end - best.start, DISTANCE))
			best = (struct spt_span){ start, vma->vm_start };
		start = vma->vm_end;
	}
	return best;
}

/**
 * spt_vma_choose_base() - find a place for a cache in the current address space
 * @size: that it may grow to
 *
 * Context: Process context. Takes mmap_lock.
 * Return: an address that is free just now, or 0.
 */
u64 spt_vma_choose_base(size_t size)
{
	struct mm_struct *mm = current->mm;
	u64 base = random_base((struct spt_span){ SZ_4G, mm->mmap_base }, size);

	if (mmap_read_lock_killable(mm))
		return 0;
	/* Some runtimes reserve a terabyte. */
	if (find_vma_intersection(mm, base, base + size))
		base = random_base(find_gap(mm), size);
	mmap_read_unlock(mm);
	return base;
}

/**
 * spt_vma_has_room() - can the current address space take a cache where another had it?
 * @base: its address
 * @size: that it may grow to
 *
 * Context: Process context. Takes mmap_lock.
 * Return: true if that place is free just now.
 */
bool spt_vma_has_room(u64 base, size_t size)
{
	struct mm_struct *mm = current->mm;
	bool free;

	if (mmap_read_lock_killable(mm))
		return false;
	free = !find_vma_intersection(mm, base, base + size);
	mmap_read_unlock(mm);
	return free;
}

/* The VMA for a part of @mapping, unless another thread has meddled with it. */
static struct vm_area_struct *find_intact(const struct spt_mapping *mapping, size_t offset,
					  size_t size, unsigned long prot)
{
	unsigned long address = mapping->cache.base + offset;
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	vm_flags_t access = calc_vm_prot_bits(prot, 0);

	if (!vma || vma->vm_file != mapping->file || vma->vm_start != address ||
	    vma->vm_end != address + size || vma->vm_pgoff != offset >> PAGE_SHIFT ||
	    (vma->vm_flags & (access | VM_WRITE)) != access || userfaultfd_armed(vma))
		return NULL;
	return vma;
}

/**
 * spt_vma_map() - make one VMA, with no pages, in the current address space
 * @mapping: borrowed by the caller, who has called spt_mapping_begin_wait()
 * @offset: from the cache's base
 * @size: in bytes
 * @prot: PROT_*. Without PROT_WRITE, not even mprotect() or ptrace can write to it.
 *
 * Context: Process context. Takes mmap_lock for writing.
 * Return: 0, the error of mmap(), or -EAGAIN if another thread has meddled.
 */
int spt_vma_map(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot)
{
	bool writable = prot & PROT_WRITE;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	unsigned long result;

	result = vm_mmap(mapping->file, mapping->cache.base + offset, size, prot,
			 MAP_FIXED_NOREPLACE | MAP_NORESERVE | (writable ? MAP_SHARED : MAP_PRIVATE),
			 offset);
	if (IS_ERR_VALUE(result))
		return result;

	if (mmap_write_lock_killable(mm))
		return -EINTR;
	vma = find_intact(mapping, offset, size, prot);
	if (vma) {
		/* After mlockall(MCL_FUTURE). mmap_region() does the same for VM_SPECIAL. */
		if (vma->vm_flags & VM_LOCKED)
			mm->locked_vm -= vma_pages(vma);
		spt_vma_change_flags(vma, SPT_VM_FLAGS,
				     VM_LOCKED | VM_LOCKONFAULT | (writable ? 0 : VM_MAYWRITE));
		WRITE_ONCE(shmem_operations, vma->vm_ops);
		vma->vm_ops = &spt_vm_operations;
	}
	mmap_write_unlock(mm);
	return vma ? 0 : -EAGAIN;
}

static int insert_region(struct vm_area_struct *vma, u64 base, const struct spt_region *region)
{
	struct page *pages[INSERT_BATCH];
	unsigned long nr, i;
	size_t done = 0;
	int err = 0;

	while (!err && done < region->size) {
		u64 address = base + region->offset + done;

		nr = min_t(size_t, (region->size - done) >> PAGE_SHIFT, INSERT_BATCH);
		for (i = 0; i < nr; i++, done += PAGE_SIZE)
			pages[i] = vmalloc_to_page(region->view + done);
		err = vm_insert_pages(vma, address, pages, &nr);
	}
	return err;
}

/**
 * spt_vma_insert() - put the regions that lie there into a VMA that spt_vma_map() has made
 * @mapping: borrowed by the caller
 * @offset: as it was then
 * @size: as it was then
 * @prot: as it was then
 *
 * Context: Process context, with mmap_lock held.
 * Return: 0, -ENOMEM, or -EAGAIN if another thread has meddled.
 */
int spt_vma_insert(struct spt_mapping *mapping, size_t offset, size_t size, unsigned long prot)
{
	const struct spt_region *region;
	struct vm_area_struct *vma;
	int err;

	vma = find_intact(mapping, offset, size, prot);
	err = vma && vma->vm_ops == &spt_vm_operations ? 0 : -EAGAIN;
	list_for_each_entry(region, &mapping->regions, link)
		if (!err && region->offset - offset < size)
			err = insert_region(vma, mapping->cache.base, region);
	return err;
}

static void disown(struct vm_area_struct *vma)
{
	if (vma->vm_ops != &spt_vm_operations)
		return;
	/* For its vma_start_write(), which waits for faults that hold only the VMA's lock. */
	spt_vma_change_flags(vma, 0, 0);
	vma->vm_ops = READ_ONCE(shmem_operations);
}

/**
 * spt_vma_disown_all() - leave no pointer to the module in an address space
 * @smm: whose address space has no users left. exit_mmap() may come after the module has gone.
 *
 * exit_mmap() calls this too, before it frees the VMAs, so only the first call looks at them.
 *
 * Context: Process context. Takes mmap_lock for writing.
 */
void spt_vma_disown_all(struct spt_mm *smm)
{
	struct mm_struct *mm = smm->mm;
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, mm, 0);

	if (READ_ONCE(smm->disowned))
		return;
	mmap_write_lock(mm);
	if (!smm->disowned)
		for_each_vma(iterator, vma)
			disown(vma);
	WRITE_ONCE(smm->disowned, true);
	mmap_write_unlock(mm);
}

/* Disown all of @mapping's VMAs, wherever they were moved, and find the first run from @from. */
static struct spt_span next_to_unmap(struct spt_mapping *mapping, u64 from)
{
	struct spt_span span = {};
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, current->mm, 0);

	for_each_vma(iterator, vma) {
		if (vma->vm_file != mapping->file)
			continue;
		disown(vma);
		/* userfaultfd_unmap_complete() would wait for the program to read an event. */
		if (userfaultfd_armed(vma))
			continue;
		if (!span.end && vma->vm_start >= from)
			span.start = vma->vm_start;
		if (vma->vm_start == (span.end ?: span.start))
			span.end = vma->vm_end;
	}
	return span;
}

/**
 * spt_vma_unmap() - remove a cache's VMAs from the current address space
 * @mapping: whose memory has been released
 *
 * A VMA that the program has sealed stays, as a mapping of an empty file.
 *
 * Context: Process context. Takes mmap_lock for writing, so the program can make it wait
 * without end: call it only in one of the program's threads, or in a kthread of its own.
 * Return: false if the thread was killed first. Some VMAs may then still point to the module.
 */
bool spt_vma_unmap(struct spt_mapping *mapping)
{
	struct spt_span span = {};

	while (mapping->file) {
		if (mmap_write_lock_killable(current->mm))
			return false;
		span = next_to_unmap(mapping, span.end);
		mmap_write_unlock(current->mm);
		if (!span.end)
			break;
		if (vm_munmap(span.start, span.end - span.start) == -EINTR)
			return false;
	}
	return true;
}
