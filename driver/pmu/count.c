// SPDX-License-Identifier: GPL-2.0
/* softcount, the counting PMU. But for event_init, interrupts are off in its callbacks. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/bitfield.h>
#include <linux/module.h>

#include "../compat.h"
#include "../params.h"
#include "count.h"

#define FORMAT_EVENT		GENMASK_ULL(7, 0)

/* The architectural event codes, which Intel and AMD share for instructions. */
#define RAW_INSTRUCTIONS	0xc0
#define RAW_BRANCHES		0xc4

static DEFINE_PER_CPU(struct hlist_head, counters);
static struct pmu count_pmu;

void spt_count_plan(struct spt_plan *plan)
{
	struct spt_counter *counter;

	memset(plan->budget, 0xff, sizeof(plan->budget));
	hlist_for_each_entry(counter, this_cpu_ptr(&counters), link) {
		struct perf_event *event = counter->event;
		u64 *budget = &plan->budget[counter->count];

		counter->admitted = !(event->hw.state & PERF_HES_STOPPED) &&
				    spt_observer_admit(event, plan);
		if (!counter->admitted)
			continue;
		plan->counts |= BIT(counter->count);
		if (is_sampling_event(event)) {
			plan->sampled |= BIT(counter->count);
			*budget = clamp_t(s64, local64_read(&event->hw.period_left), 1,
					  min_t(u64, *budget, S64_MAX));
		}
	}
}

void spt_count_report(const struct spt_flow *flow, const struct spt_sample_site *sites)
{
	struct hlist_head *list = this_cpu_ptr(&counters);
	struct spt_counter *counter;

	hlist_for_each_entry(counter, list, link)
		if (counter->admitted)
			local64_add(flow->counts[counter->count], &counter->event->count);

	/* In a second pass, because a sample can read the rest of its group. */
	hlist_for_each_entry(counter, list, link) {
		u64 amount = flow->counts[counter->count];

		if (counter->admitted && amount && is_sampling_event(counter->event) &&
		    local64_sub_return(amount, &counter->event->hw.period_left) <= 0)
			spt_sample_take(counter, &sites[counter->count]);
	}
}

/* The core offers us generic events only if no PMU of the CPU's own has claimed them. */
static int generic_count(const struct perf_event_attr *attr)
{
	bool raw = attr->type == PERF_TYPE_RAW;

	if (!raw && attr->type != PERF_TYPE_HARDWARE)
		return -ENOENT;
	if (attr->config == (raw ? RAW_INSTRUCTIONS : PERF_COUNT_HW_INSTRUCTIONS))
		return SPT_COUNT_INSTRUCTIONS;
	if (attr->config == (raw ? RAW_BRANCHES : PERF_COUNT_HW_BRANCH_INSTRUCTIONS))
		return SPT_COUNT_BRANCHES;
	return -ENOENT;
}

static int own_count(const struct perf_event_attr *attr)
{
	if (attr->config & ~(FORMAT_EVENT | SPT_FORMAT_ENGINE))
		return spt_refuse(EINVAL, "config bits %#llx are reserved",
				  attr->config & ~(FORMAT_EVENT | SPT_FORMAT_ENGINE));
	if (FIELD_GET(FORMAT_EVENT, attr->config) >= SPT_NR_COUNTS)
		return spt_refuse(EINVAL, "no such event; see events/ in sysfs");
	return FIELD_GET(FORMAT_EVENT, attr->config);
}

static int count_event_init(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	struct spt_counter *counter;
	int count = -ENOENT, err;

	if (attr->type == count_pmu.type)
		count = own_count(attr);
	else if (event->parent ? event->parent->pmu == &count_pmu : READ_ONCE(spt_param_generic))
		count = generic_count(attr);
	if (count < 0)
		return count;

	if (attr->exclude_user || attr->exclude_host)
		return spt_refuse(EOPNOTSUPP, "only this system's user mode is counted");
	if (has_branch_stack(event))
		return spt_refuse(EOPNOTSUPP, "there is no branch stack; record a trace instead");

	err = spt_observer_create(event, sizeof(*counter),
				  FIELD_GET(SPT_FORMAT_ENGINE, attr->config));
	if (err)
		return err;
	counter = event->pmu_private;
	counter->event = event;
	counter->count = count;
	if (is_sampling_event(event))
		spt_sample_init(counter);
	return 0;
}

static void count_start(struct perf_event *event, int flags)
{
	spt_engine_sync();
	if (is_sampling_event(event))
		spt_sample_start(event->pmu_private);
	event->hw.state = 0;
	perf_event_update_userpage(event);
}

static void count_stop(struct perf_event *event, int flags)
{
	struct spt_counter *counter = event->pmu_private;

	spt_engine_sync();
	counter->elapsed = event->hw.last_period - local64_read(&event->hw.period_left);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int count_add(struct perf_event *event, int flags)
{
	struct spt_counter *counter = event->pmu_private;

	spt_engine_watch();
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	hlist_add_head(&counter->link, this_cpu_ptr(&counters));
	if (flags & PERF_EF_START)
		count_start(event, 0);
	return 0;
}

static void count_del(struct perf_event *event, int flags)
{
	struct spt_counter *counter = event->pmu_private;

	count_stop(event, PERF_EF_UPDATE);
	hlist_del(&counter->link);
	spt_engine_unwatch();
	perf_event_update_userpage(event);
}

static void count_read(struct perf_event *event)
{
	spt_engine_sync();
}

static ssize_t count_show(struct device *dev, struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "event=%#llx\n",
			  container_of(attr, struct perf_pmu_events_attr, attr)->id);
}

#define EVENT(name, count)	PMU_EVENT_ATTR_ID(name, count_show, SPT_COUNT_##count)

static struct attribute *event_attrs[] = {
	EVENT(instructions, INSTRUCTIONS),
	EVENT(branches, BRANCHES),
	EVENT(branches-taken, TAKEN),
	EVENT(conditional-branches, CONDITIONAL),
	EVENT(calls, CALLS),
	EVENT(returns, RETURNS),
	EVENT(indirect-branches, INDIRECT),
	EVENT(loads, LOADS),
	EVENT(stores, STORES),
	NULL
};

PMU_FORMAT_ATTR(event, "config:0-7");

static struct attribute *format_attrs[] = {
	&format_attr_event.attr,
	&spt_format_engine.attr,
	&spt_format_step.attr,
	&spt_format_translate.attr,
	NULL
};

static const struct attribute_group event_group = { .name = "events", .attrs = event_attrs };
static const struct attribute_group format_group = { .name = "format", .attrs = format_attrs };
static const struct attribute_group *attr_groups[] = { &event_group, &format_group, NULL };

static struct pmu count_pmu = {
	.module		= THIS_MODULE,
	.attr_groups	= attr_groups,
	.capabilities	= PERF_PMU_CAP_NO_NMI,
	.task_ctx_nr	= SPT_COUNT_CONTEXT,
	.event_init	= count_event_init,
	.add		= count_add,
	.del		= count_del,
	.start		= count_start,
	.stop		= count_stop,
	.read		= count_read,
};

int spt_count_register(void)
{
	return perf_pmu_register(&count_pmu, SPT_COUNT_NAME, -1);
}

void spt_count_unregister(void)
{
	perf_pmu_unregister(&count_pmu);
}
