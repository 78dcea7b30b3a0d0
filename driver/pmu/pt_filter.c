// SPDX-License-Identifier: GPL-2.0
/*
 * Turns perf's address filters into ranges.
 *
 * We look for their files ourselves, as event->addr_filter_ranges is often wrong. After an attach,
 * perf_addr_filter_apply() takes the first mapping, executable or not. perf_event_alloc() gives a
 * child the addresses of the task that the event was opened on, whatever was executed between.
 * And perf_addr_filters_adjust() tells only the thread that maps a file.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/overflow.h>

#include "../compat/version.h"
#include "../params.h"
#include "pt.h"

/* pmu->addr_filters_validate(). The errno is the hardware driver's. */
int spt_pt_filters_validate(struct list_head *filters)
{
	struct perf_addr_filter *filter;
	unsigned int nr = 0;

	list_for_each_entry(filter, filters, entry) {
		if (!filter->size)
			return spt_refuse(EOPNOTSUPP, "an address filter needs a size");
		if (filter->action == PERF_ADDR_FILTER_ACTION_START)
			return spt_refuse(EOPNOTSUPP, "use \"filter\" or \"stop\", not \"start\"");
		if (++nr > SPT_MAX_RANGES)
			return spt_refuse(EOPNOTSUPP, "more than %d address filters",
					  SPT_MAX_RANGES);
	}
	return 0;
}

static bool includes_kernel(const struct perf_event *event)
{
	return spt_param_kernel && !event->attr.exclude_kernel;
}

/*
 * Sets pt->user and pt->kernel from the event's ranges and packets, so that a mode with no range
 * in it runs at full speed. The event must be new, or stopped on this CPU.
 */
void spt_pt_filters_apply(struct perf_event *event)
{
	struct spt_pt_event *pt = event->pmu_private;
	const struct spt_ranges *ranges = &pt->ranges;
	/* With no range at all, spt_enc_demand() decides. */
	bool user = !ranges->selective || !ranges->nr, kernel = !ranges->selective;
	unsigned int i;

	for (i = 0; i < ranges->nr; i++) {
		user |= ranges->range[i].first < TASK_SIZE_MAX;
		kernel |= ranges->range[i].last >= __START_KERNEL_map;
	}
	pt->user = user && !event->attr.exclude_user;
	pt->kernel = kernel && includes_kernel(event) && pt->packets.branches;
}

static bool is_code_of(const struct vm_area_struct *vma, const struct inode *inode)
{
	return vma->vm_flags & VM_EXEC && vma->vm_file &&
	       (file_inode(vma->vm_file) == inode || spt_file_user_inode(vma->vm_file) == inode);
}

/*
 * Finds the addresses of a filter's part of its file. A mapping's bias is its address minus its
 * file offset, so VMAs with the same bias are pieces of one mapping. The first mapping wins,
 * unless a later one matches the hint. Returns false if no executable mapping overlaps the filter.
 */
static bool locate_in_file(const struct spt_pt_filter *filter, struct mm_struct *mm, u64 *first,
			   u64 *last)
{
	VMA_ITERATOR(vmi, mm, 0);
	struct vm_area_struct *vma;
	bool found = false;
	u64 found_bias = 0;

	for_each_vma(vmi, vma) {
		u64 offset = (u64)vma->vm_pgoff << PAGE_SHIFT, bias = vma->vm_start - offset;
		u64 from = max(offset, filter->offset);
		u64 to = min_t(u64, vma->vm_end - bias, size_add(filter->offset, filter->size));

		cond_resched();
		if (!is_code_of(vma, filter->inode) || from >= to)
			continue;
		if (!found || (bias != found_bias && from + bias == filter->hint)) {
			found = true;
			found_bias = bias;
			*first = from + bias;
		}
		/* mprotect() and madvise() split a mapping. */
		if (bias == found_bias)
			*last = to - 1 + bias;
	}
	return found;
}

/**
 * spt_pt_filters_locate() - convert filters to address ranges
 * @filters: a copy of an event's filters
 * @mm: where to look for their files; if NULL, the files count as not mapped
 * @ranges: the result, which omits filters whose files are not mapped
 *
 * Context: Any if @mm is NULL. Otherwise under its mmap_lock, and may sleep.
 */
void spt_pt_filters_locate(const struct spt_pt_filters *filters, struct mm_struct *mm,
			   struct spt_ranges *ranges)
{
	const struct spt_pt_filter *filter;

	*ranges = (struct spt_ranges){ .selective = filters->selective };
	for (filter = filters->at; filter < filters->at + filters->nr; filter++) {
		u64 first = filter->offset, last = size_add(first, filter->size - 1);

		if (filter->inode && !(mm && locate_in_file(filter, mm, &first, &last)))
			continue;
		ranges->range[ranges->nr].first = first;
		ranges->range[ranges->nr].last = last;
		ranges->range[ranges->nr++].zone = filter->zone;
	}
}

/*
 * Must the ranges be looked up again for the current thread? They must in another address space,
 * and when exec_vm shows that code was mapped or unmapped. Interrupts are off.
 */
bool spt_pt_filters_are_stale(const struct perf_event *event)
{
	const struct spt_pt_event *pt = event->pmu_private;

	return pt->filters.files && (pt->ranges_mm != current->mm->context.ctx_id ||
				     pt->ranges_exec_vm != READ_ONCE(current->mm->exec_vm));
}

/*
 * pmu->addr_filters_sync(): the filters or their mappings have changed. The event is stopped on
 * this CPU, interrupts are off and the list's lock is held, so only copy the filters. Clearing
 * ranges_mm makes the next plan look for their files.
 */
void spt_pt_filters_sync(struct perf_event *event)
{
	const struct perf_addr_filter_range *mapped = event->addr_filter_ranges;
	struct spt_pt_event *pt = event->pmu_private;
	struct spt_pt_filters filters = {};
	struct perf_addr_filter *filter;

	list_for_each_entry(filter, &perf_event_addr_filters(event)->list, entry) {
		bool stop = filter->action == PERF_ADDR_FILTER_ACTION_STOP;
		struct spt_pt_filter copy = {
			.inode = filter->path.dentry ? d_inode(filter->path.dentry) : NULL,
			.offset = filter->offset,
			.size = filter->size,
			.hint = mapped++->start,
			.zone = stop ? SPT_ZONE_STOP : SPT_ZONE_TRACED,
		};

		filters.selective |= !stop;
		filters.files += !!copy.inode;
		if (copy.inode || copy.offset < TASK_SIZE_MAX || includes_kernel(event))
			filters.at[filters.nr++] = copy;
	}

	pt->ranges_mm = 0;
	if (memcmp(&filters, &pt->filters, sizeof(filters))) {
		pt->filters = filters;
		pt->stopped = false;
		spt_pt_filters_locate(&filters, NULL, &pt->ranges);
		spt_pt_filters_apply(event);
	}
}
