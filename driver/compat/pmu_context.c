// SPDX-License-Identifier: GPL-2.0
/*
 * The structures are public, but get_pmu_ctx(), put_pmu_ctx() and put_ctx() are static in
 * kernel/events/core.c. Before 6.2 there is no such structure, and nothing here is reached.
 */
#include <linux/module.h>
#include <linux/sched/task.h>

#include "pmu_context.h"
#include "version.h"

#ifdef SPT_HAVE_PMU_CONTEXT

/**
 * spt_compat_shareable_pmu_ctx() - find a context of ours that other PMUs' events can be in
 * @event: one of our events
 *
 * perf_event_open() puts the software events of a group into the context of the group's
 * hardware PMU, which ours counts as unless its task_ctx_nr is perf_sw_context.
 *
 * Context: Any.
 * Return: @event's context if it is such a one, else NULL.
 */
struct perf_event_pmu_context *spt_compat_shareable_pmu_ctx(const struct perf_event *event)
{
	struct perf_event_pmu_context *epc = event->pmu_ctx;

	if (!epc || epc->pmu->module != THIS_MODULE || epc->pmu->task_ctx_nr == perf_sw_context)
		return NULL;
	return epc;
}

/**
 * spt_compat_pmu_ctx_refs() - count the references that events and we have
 * @epc: the caller has one of them
 *
 * Context: Any.
 * Return: the number, which can change at once.
 */
int spt_compat_pmu_ctx_refs(const struct perf_event_pmu_context *epc)
{
	/* Since pmu->cpu_pmu_context holds pointers, perf_pmu_free() owns a reference too. */
	bool pmu_has_one = epc->embedded &&
			   sizeof(*epc->pmu->cpu_pmu_context) != sizeof(struct perf_cpu_pmu_context);

	return atomic_read(&epc->refcount) - pmu_has_one;
}

/**
 * spt_compat_get_pmu_ctx() - take the two references that an event has
 * @epc: the caller has one already
 *
 * Context: Any.
 */
void spt_compat_get_pmu_ctx(struct perf_event_pmu_context *epc)
{
	atomic_inc(&epc->refcount);
	refcount_inc(&epc->ctx->refcount);
}

static void put_context(struct perf_event_context *ctx)
{
	while (ctx && refcount_dec_and_test(&ctx->refcount)) {
		struct perf_event_context *parent = ctx->parent_ctx;

		/* TASK_TOMBSTONE is in the range of errors. */
		if (!IS_ERR_OR_NULL(ctx->task))
			put_task_struct(ctx->task);
		kfree_rcu(ctx, rcu_head);
		ctx = parent;
	}
}

/**
 * spt_compat_put_pmu_ctx() - undo spt_compat_get_pmu_ctx()
 * @epc: not that of an inherited event, for which perf_event_free_task() could be waiting
 *
 * Context: Process context. Takes the perf context's lock.
 */
void spt_compat_put_pmu_ctx(struct perf_event_pmu_context *epc)
{
	struct perf_event_context *ctx = epc->ctx;

	raw_spin_lock_irq(&ctx->lock);
	if (atomic_dec_and_test(&epc->refcount)) {
		WARN_ON_ONCE(epc->nr_events);
		list_del_init(&epc->pmu_ctx_entry);
		epc->ctx = NULL;
	} else {
		epc = NULL;
	}
	raw_spin_unlock_irq(&ctx->lock);

	if (epc && !epc->embedded)
		kfree_rcu(epc, rcu_head);
	put_context(ctx);
}

#else

struct perf_event_pmu_context *spt_compat_shareable_pmu_ctx(const struct perf_event *event)
{
	return NULL;
}

int spt_compat_pmu_ctx_refs(const struct perf_event_pmu_context *epc)
{
	return 0;
}

void spt_compat_get_pmu_ctx(struct perf_event_pmu_context *epc)
{
}

void spt_compat_put_pmu_ctx(struct perf_event_pmu_context *epc)
{
}

#endif /* SPT_HAVE_PMU_CONTEXT */
