// SPDX-License-Identifier: GPL-2.0
/* The trace PMU, and those of its callbacks that may sleep. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/device.h>
#include <linux/module.h>

#include "../compat/perf_buffer.h"
#include "../compat/version.h"
#include "../params.h"
#include "aux_buffer.h"
#include "pt.h"

static struct pmu pt_pmu;

static int spt_pt_event_init(struct perf_event *event)
{
	const struct spt_pt_event *parent = event->parent ? event->parent->pmu_private : NULL;
	struct spt_feed *feed = NULL;
	struct spt_pt_calls calls;
	struct spt_pt_event *pt;
	int err;

	if (event->attr.type != pt_pmu.type)
		return -ENOENT;

	err = spt_pt_config_check(&event->attr);
	if (!err && !parent)
		err = spt_pt_kernel_check(&event->attr, &calls);
	if (err)
		return err;
	if ((event->attr.config & SOFTPT_LOSSLESS || READ_ONCE(spt_param_lossless)) && !parent &&
	    !spt_compat_ring_can_wake())
		return spt_refuse(EOPNOTSUPP, "lossless needs a perf ring that this module knows");
	if (event->attr.config & SOFTPT_CODE && !parent)
		feed = spt_feed_open(event->attr.config1 & SOFTPT_CODE_FD_MASK);
	if (feed == ERR_PTR(-EINVAL))
		return spt_refuse(EINVAL, "code needs the writing end of a pipe in code_fd");
	if (IS_ERR(feed))
		return PTR_ERR(feed);
	err = spt_observer_create(event, sizeof(*pt));
	if (err) {
		spt_feed_put(feed);
		return err;
	}

	pt = event->pmu_private;
	if (feed)
		pt->observer.feed = feed;
	spt_pt_config_apply(pt, &event->attr);
	if (parent)
		pt->lossless = parent->lossless;
	pt->calls = parent ? parent->calls : calls;
	spt_pt_filters_apply(event);
	return 0;
}

static bool has_aux_samplers(struct perf_event *event)
{
	bool found = event->attr.aux_sample_size;
	struct perf_event_context *ctx;
	struct perf_event *sibling;

	/* We hold mmap_lock, which nests inside ctx->mutex. ctx->lock also protects the list. */
	rcu_read_lock();
	ctx = READ_ONCE(event->ctx);
	raw_spin_lock_irq(&ctx->lock);
	if (event->group_leader == event)
		list_for_each_entry(sibling, &event->sibling_list, sibling_list)
			found |= sibling->attr.aux_sample_size;
	raw_spin_unlock_irq(&ctx->lock);
	rcu_read_unlock();
	return found;
}

static int spt_is_other_aux_pmu(struct device *dev, void *unused)
{
	const struct pmu *pmu;
	bool found;

	/* A module's memory outlives its device by a grace period. */
	rcu_read_lock();
	pmu = device_is_registered(dev) ? dev_get_drvdata(dev) : NULL;
	found = pmu && pmu != &pt_pmu && pmu->setup_aux;
	rcu_read_unlock();
	return found;
}

static void *spt_pt_setup_aux(struct perf_event *event, void **pages, int nr_pages, bool snapshot)
{
	if (!snapshot && has_aux_samplers(event)) {
		pr_debug("refused: aux_sample_size needs a read-only (snapshot) AUX mapping\n");
		return NULL;
	}
	/*
	 * perf_event_set_output() compares only the two events' PMUs, so through a third event
	 * another driver can be redirected to our AUX area. It would use our struct spt_buffer as
	 * its own private data.
	 */
	if (bus_for_each_dev(pt_pmu.dev->bus, NULL, NULL, spt_is_other_aux_pmu) &&
	    !perfmon_capable()) {
		pr_debug("refused: beside another AUX PMU, an AUX mapping needs CAP_PERFMON\n");
		return NULL;
	}
	return spt_buffer_create(event, pages, nr_pages, snapshot);
}

static struct pmu pt_pmu = {
	.module			= THIS_MODULE,
	.attr_groups		= spt_pt_attr_groups,
	.capabilities		= PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE |
				  SPT_PMU_CAP_AUX_PAUSE,
	.task_ctx_nr		= perf_sw_context,
	.nr_addr_filters	= SPT_MAX_RANGES,
	.event_init		= spt_pt_event_init,
	.add			= spt_pt_add,
	.del			= spt_pt_del,
	.start			= spt_pt_start,
	.stop			= spt_pt_stop,
	.read			= spt_pt_read,
	.setup_aux		= spt_pt_setup_aux,
	.free_aux		= spt_buffer_destroy,
	.snapshot_aux		= spt_pt_snapshot_aux,
	.addr_filters_validate	= spt_pt_filters_validate,
	.addr_filters_sync	= spt_pt_filters_sync,
};

/* perf keeps @name, so it must last until spt_pt_unregister(). */
int spt_pt_register(const char *name)
{
	int err = spt_compat_ring_check();

	if (err)
		return err;
	/* Without it, perf_get_aux_event() refuses aux_sample_size. */
	if (!spt_compat_ring_can_copy())
		pt_pmu.snapshot_aux = NULL;
	spt_pt_config_init();
	spt_pt_client_init();
	return perf_pmu_register(&pt_pmu, name, -1);
}

void spt_pt_unregister(void)
{
	perf_pmu_unregister(&pt_pmu);
	spt_pt_client_exit();
	spt_buffers_exit();
}
