// SPDX-License-Identifier: GPL-2.0
/*
 * The VMAs map an empty shmem file, so they need no right to anonymous executable memory and do
 * not pin the module. They have our vm_ops only for the guard pages' sake, and get shmem's back
 * before the module can go.
 */
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/userfaultfd_k.h>
#include <linux/vmalloc.h>

#include "../../compat/version.h"
#include "../../core/jit/cache.h"
#include "../../gfp.h"
#include "area.h"
#include "log_fault.h"

/* VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY, and GUP from faulting on a hole. */
#define SPT_VM_FLAGS	(VM_IO | VM_MIXEDMAP | VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND)

/*
 * An area lies in the lower half of so much space below the program's mappings, so those land
 * where they would without us.
 */
#define DISTANCE	(256UL * SZ_1G)

#define INSERT_BATCH	32

static const struct vm_operations_struct *shmem_operations;

/*
 * Nothing is mapped on demand. A log that ran into its guard page has been drained by now, and
 * spt_mm_begin_log_fault() has made it look as if a signal was pending. Such a fault is given up
 * without being counted, and the thread goes on wherever its registers point. Any other comes back.
 */
static vm_fault_t spt_vma_fault(struct vm_fault *vmf)
{
	local_irq_disable();
	spt_log_fault_unhide();
	local_irq_enable();
	if (vmf->flags & FAULT_FLAG_USER && fault_flag_allow_retry_first(vmf->flags) &&
	    signal_pending(current)) {
		spt_release_fault_lock(vmf);
		return VM_FAULT_RETRY;
	}
	return VM_FAULT_SIGBUS;
}

/* vmf_can_call_fault() takes this as a sign that ->fault() does not need mmap_lock. */
static vm_fault_t spt_vma_map_pages(struct vm_fault *vmf, pgoff_t first, pgoff_t last)
{
	return 0;
}

static const struct vm_operations_struct spt_vm_operations = {
	.fault		= spt_vma_fault,
	.map_pages	= spt_vma_map_pages,
};

/* A program that has turned ASLR off wants the same addresses in each run. */
static u64 place_in(struct spt_span gap, size_t size)
{
	u64 half = min_t(u64, gap.end - gap.start, DISTANCE) / 2;

	if (half <= size)
		return 0;
	return gap.end - 2 * half +
	       (current->flags & PF_RANDOMIZE ? get_random_u64() % (half - size) : 0);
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

/* The start of @size bytes that are free just now, or 0. */
static u64 find_room(size_t size)
{
	struct mm_struct *mm = current->mm;
	u64 start = place_in((struct spt_span){ SZ_4G, mm->mmap_base }, size);

	if (mmap_read_lock_killable(mm))
		return 0;
	/* Some runtimes reserve a terabyte. */
	if (find_vma_intersection(mm, start, start + size))
		start = place_in(find_gap(mm), size);
	mmap_read_unlock(mm);
	return start;
}

/* The VMA that @address is in, unless another thread has meddled with it. */
static struct vm_area_struct *find_intact(const struct spt_area *area, u64 address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	bool is_code = address >= area->code;
	vm_flags_t access = is_code ? VM_EXEC : VM_WRITE;

	if (!vma || vma->vm_file != area->file ||
	    vma->vm_start != (is_code ? area->code : area->start) ||
	    vma->vm_end != (is_code ? area->end : area->code) ||
	    (vma->vm_flags & (access | VM_WRITE)) != access || userfaultfd_armed(vma))
		return NULL;
	return vma;
}

/* PROT_EXEC alone would get the protection key for execute-only memory, so VM_READ goes later. */
static int map_vma(struct spt_area *area, u64 start, u64 end)
{
	bool is_code = start == area->code;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	unsigned long result;

	result = vm_mmap(area->file, start, end - start,
			 is_code ? PROT_READ | PROT_EXEC : PROT_WRITE,
			 MAP_FIXED_NOREPLACE | MAP_NORESERVE | (is_code ? MAP_PRIVATE : MAP_SHARED),
			 start - area->start);
	if (IS_ERR_VALUE(result))
		return result;

	if (mmap_write_lock_killable(mm))
		return -EINTR;
	vma = find_intact(area, start);
	if (vma) {
		/* After mlockall(MCL_FUTURE). mmap_region() does the same for VM_SPECIAL. */
		if (vma->vm_flags & VM_LOCKED)
			mm->locked_vm -= vma_pages(vma);
		/* Without VM_MAYWRITE, not even mprotect() or ptrace can write to the code. */
		spt_vma_change_flags(vma, SPT_VM_FLAGS, VM_READ | VM_LOCKED | VM_LOCKONFAULT |
							(is_code ? VM_MAYWRITE : 0));
		WRITE_ONCE(shmem_operations, vma->vm_ops);
		vma->vm_ops = &spt_vm_operations;
	}
	mmap_write_unlock(mm);
	return vma ? 0 : -EAGAIN;
}

static int make_file(struct spt_area *area)
{
	struct file *file = spt_empty_shmem_file(KBUILD_MODNAME);

	if (IS_ERR(file))
		return PTR_ERR(file);
	/* /proc/PID/maps shows this. As for System V's segments, it need not be unique. */
	file_inode(file)->i_ino = 1;
	area->file = file;
	return 0;
}

/**
 * spt_area_map() - make the VMAs, with no pages, in the current address space
 * @area: that has none
 * @data_size: of the first
 * @code_size: of the second, whose address is a multiple of SPT_CACHE_ALIGN
 *
 * After a failure too, spt_area_unmap() has to follow.
 *
 * Context: Sleeps killably, and takes mmap_lock for writing.
 * Return: 0, the error of mmap(), or -EAGAIN if another thread has meddled.
 */
int spt_area_map(struct spt_area *area, size_t data_size, size_t code_size)
{
	int err = area->file ? 0 : make_file(area);
	u64 room = err ? 0 : find_room(data_size + code_size + SPT_CACHE_ALIGN);

	if (!room)
		return err ?: -ENOMEM;
	area->code = round_up(room + data_size, SPT_CACHE_ALIGN);
	WRITE_ONCE(area->broken, false);
	WRITE_ONCE(area->start, area->code - data_size);
	WRITE_ONCE(area->end, area->code + code_size);
	return map_vma(area, area->start, area->code) ?: map_vma(area, area->code, area->end);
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

/**
 * spt_area_insert() - let the program see some memory
 * @area: in the current address space
 * @address: where; a hole in one of the VMAs
 * @alias: the memory, from spt_account_resize()
 * @size: a multiple of PAGE_SIZE
 *
 * Context: mmap_lock is held. May sleep.
 * Return: 0, -ENOMEM, or -EAGAIN if another thread has meddled. After a failure, the area is
 * broken, and the program may see a part of the memory until spt_area_zap().
 */
int spt_area_insert(struct spt_area *area, u64 address, void *alias, size_t size)
{
	struct vm_area_struct *vma = find_intact(area, address);
	int err = vma && vma->vm_ops == &spt_vm_operations ? 0 : -EAGAIN;
	struct page *pages[INSERT_BATCH];
	unsigned long nr, i;
	size_t done = 0;

	if (!err && !make_room_for_page_tables(size))
		err = -ENOMEM;
	while (!err && done < size) {
		u64 at = address + done;

		nr = min_t(size_t, (size - done) >> PAGE_SHIFT, INSERT_BATCH);
		for (i = 0; i < nr; i++, done += PAGE_SIZE)
			pages[i] = vmalloc_to_page(alias + done);
		err = vm_insert_pages(vma, at, pages, &nr);
	}
	if (err)
		WRITE_ONCE(area->broken, true);
	return err;
}

/*
 * Take all pages away from the program. This finds the VMAs through the file, so also those that
 * were moved or sealed, and takes no lock that the program can keep. Safe in reclaim.
 */
void spt_area_zap(struct spt_area *area)
{
	unmap_mapping_range(area->file->f_mapping, 0, 0, true);
}

/* For the MMU notifier. Returns true if threads have to get out of the cache. */
bool spt_area_note_change(struct spt_area *area, struct spt_span changed)
{
	struct spt_span span = { READ_ONCE(area->start), READ_ONCE(area->end) };

	if (!spt_spans_overlap(changed, span))
		return false;
	WRITE_ONCE(area->broken, true);
	return true;
}

static void disown(struct vm_area_struct *vma)
{
	if (vma->vm_ops != &spt_vm_operations)
		return;
	/* For its vma_start_write(), which waits for faults that hold only the VMA's lock. */
	spt_vma_change_flags(vma, 0, 0);
	vma->vm_ops = READ_ONCE(shmem_operations);
}

/* Leave no pointer to the module in @mm, which has no users. Needs mmap_lock for writing. */
void spt_areas_disown(struct mm_struct *mm)
{
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, mm, 0);

	for_each_vma(iterator, vma)
		disown(vma);
}

/* Disown all of @area's VMAs, wherever they were moved, and find the first run from @from. */
static struct spt_span next_to_unmap(struct spt_area *area, u64 from)
{
	struct spt_span span = {};
	struct vm_area_struct *vma;

	VMA_ITERATOR(iterator, current->mm, 0);

	for_each_vma(iterator, vma) {
		if (vma->vm_file != area->file)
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
 * spt_area_unmap() - remove the VMAs, if there are any, from the current address space
 * @area: that no thread uses
 *
 * A VMA that the program has sealed stays, as a mapping of an empty file.
 *
 * Context: Takes mmap_lock for writing, so the program can make it wait without end: call it
 * only in one of the program's threads, or in a kthread of its own.
 * Return: false if the thread was killed first. Some VMAs may then still point to the module.
 */
bool spt_area_unmap(struct spt_area *area)
{
	struct spt_span span = {};

	while (area->end) {
		if (mmap_write_lock_killable(current->mm))
			return false;
		span = next_to_unmap(area, span.end);
		mmap_write_unlock(current->mm);
		if (!span.end)
			spt_area_forget(area);
		else if (vm_munmap(span.start, span.end - span.start) == -EINTR)
			return false;
	}
	return true;
}

/* The VMAs have gone, or are in an address space that has ended. */
void spt_area_forget(struct spt_area *area)
{
	WRITE_ONCE(area->end, 0);
	WRITE_ONCE(area->start, 0);
}

void spt_area_destroy(struct spt_area *area)
{
	if (area->file)
		fput(area->file);
}
