// SPDX-License-Identifier: GPL-2.0
/* Turns perf's address filters into ranges. The core follows the files. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/overflow.h>

#include "../params.h"
#include "pt.h"

/**
 * spt_pt_filters_validate() - pmu->addr_filters_validate()
 * @filters: a list of struct perf_addr_filter
 *
 * Context: Process context.
 * Return: 0 or -EOPNOTSUPP, as the hardware driver does.
 */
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

/**
 * spt_pt_filters_apply() - work out which modes an event has to follow
 * @event: with its ranges and its packets set
 *
 * Context: pmu->event_init(), or spt_pt_filters_sync().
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

/**
 * spt_pt_filters_sync() - pmu->addr_filters_sync(): take over where the filters are mapped
 * @event: stopped, and on this CPU
 *
 * Context: perf_event_addr_filters_sync(), with interrupts off and the list's lock held.
 */
void spt_pt_filters_sync(struct perf_event *event)
{
	const struct perf_addr_filter_range *mapped = event->addr_filter_ranges;
	struct spt_pt_event *pt = event->pmu_private;
	struct perf_addr_filter *filter;
	struct spt_ranges ranges = {};

	list_for_each_entry(filter, &perf_event_addr_filters(event)->list, entry) {
		bool stop = filter->action == PERF_ADDR_FILTER_ACTION_STOP;
		u64 start = mapped->start, size = mapped->size;

		mapped++;
		ranges.selective |= !stop;
		/* Its file is not mapped, or it is in a kernel that is not traced. */
		if (!size || (filter->path.dentry && !start) ||
		    (start >= TASK_SIZE_MAX && !includes_kernel(event)))
			continue;
		ranges.range[ranges.nr].first = start;
		ranges.range[ranges.nr].last = size_add(start, size - 1);
		ranges.range[ranges.nr++].zone = stop ? SPT_ZONE_STOP : SPT_ZONE_TRACED;
	}

	if (memcmp(&ranges, &pt->ranges, sizeof(ranges))) {
		pt->ranges = ranges;
		pt->stopped = false;
		spt_pt_filters_apply(event);
	}
}
