// SPDX-License-Identifier: GPL-2.0
/* softcount's callbacks. perf calls all except event_init with interrupts off. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "../compat/version.h"
#include "../params.h"
#include "count.h"

static struct pmu count_pmu;

static void spt_count_destroy(struct perf_event *event)
{
	struct spt_counter *counter = event->pmu_private;

	spt_branch_stack_destroy(counter);
	counter->destroy(event);
}

/*
 * Kernels differ in whether they call event->destroy() after a failed event_init, so on failure
 * call it here and clear it.
 */
static int init_branch_stack(struct spt_counter *counter, u16 filter)
{
	struct perf_event *event = counter->event;
	int err = spt_branch_stack_init(counter, filter);

	if (err) {
		event->destroy(event);
		event->destroy = NULL;
		return err;
	}
	counter->destroy = event->destroy;
	event->destroy = spt_count_destroy;
	return 0;
}

static int spt_count_event_init(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	struct spt_counter *counter;
	int code = -ENOENT, filter, err;

	/* perf_init_event() offers us generic events if no PMU of the CPU's own takes them. */
	if (attr->type == count_pmu.type)
		code = spt_count_own_code(attr);
	else if (event->parent ? event->parent->pmu == &count_pmu : READ_ONCE(spt_param_generic))
		code = spt_count_generic_code(attr);
	if (code < 0)
		return code;

	if (attr->exclude_user || attr->exclude_host)
		return spt_refuse(EOPNOTSUPP, "only this system's user mode is counted");
	filter = spt_branch_filter(event);
	if (filter < 0)
		return filter;

	err = spt_observer_create(event, sizeof(*counter));
	if (err)
		return err;
	counter = event->pmu_private;
	counter->event = event;
	counter->code = code;
	err = filter ? init_branch_stack(counter, filter) : 0;
	if (err)
		return err;
	if (is_sampling_event(event))
		spt_sample_init(counter);
	return 0;
}

static void spt_count_start(struct perf_event *event, int flags)
{
	spt_engine_sync();
	if (is_sampling_event(event))
		spt_sample_start(event->pmu_private);
	event->hw.state = 0;
	perf_event_update_userpage(event);
}

/*
 * spt_engine_sync() ends the current run, which brings the count up to date. In an NMI it cannot,
 * so leave counter->in_plan set: the report that follows still adds the run's count.
 */
static void spt_count_stop(struct perf_event *event, int flags)
{
	struct spt_counter *counter = event->pmu_private;

	spt_engine_sync();
	counter->elapsed = event->hw.last_period - local64_read(&event->hw.period_left);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int spt_count_add(struct perf_event *event, int flags)
{
	int err;

	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	err = spt_count_client_add(event->pmu_private);
	if (!err && flags & PERF_EF_START)
		spt_count_start(event, 0);
	return err;
}

static void spt_count_del(struct perf_event *event, int flags)
{
	spt_count_stop(event, PERF_EF_UPDATE);
	spt_count_client_remove(event->pmu_private);
	perf_event_update_userpage(event);
}

static void spt_count_read(struct perf_event *event)
{
	spt_engine_sync_for_read();
}

static struct pmu count_pmu = {
	.module		= THIS_MODULE,
	.attr_groups	= spt_count_attr_groups,
	.capabilities	= PERF_PMU_CAP_NO_NMI,
	.task_ctx_nr	= SPT_COUNT_CONTEXT,
	.event_init	= spt_count_event_init,
	.add		= spt_count_add,
	.del		= spt_count_del,
	.start		= spt_count_start,
	.stop		= spt_count_stop,
	.read		= spt_count_read,
};

int spt_count_register(void)
{
	spt_count_client_init();
	return perf_pmu_register(&count_pmu, SOFTPT_COUNT_PMU, -1);
}

void spt_count_unregister(void)
{
	perf_pmu_unregister(&count_pmu);
}
