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

/*
 * @event's PMU context, if it is ours and other PMUs' events can be in it; otherwise NULL.
 *
 * perf_event_open() moves a group's software events into the context of its hardware PMU, and
 * takes any PMU for hardware unless its task_ctx_nr is perf_sw_context.
 */
struct perf_event_pmu_context *spt_compat_shareable_pmu_ctx(const struct perf_event *event)
{
	struct perf_event_pmu_context *epc = event->pmu_ctx;

	if (!epc || epc->pmu->module != THIS_MODULE || epc->pmu->task_ctx_nr == perf_sw_context)
		return NULL;
	return epc;
}

/* How many references events and this module have to @epc. The caller has one of them. */
int spt_compat_pmu_ctx_refs(const struct perf_event_pmu_context *epc)
{
	/* Since pmu->cpu_pmu_context holds pointers, perf_pmu_free() owns a reference too. */
	bool pmu_has_one = epc->embedded &&
			   sizeof(*epc->pmu->cpu_pmu_context) != sizeof(struct perf_cpu_pmu_context);

	return atomic_read(&epc->refcount) - pmu_has_one;
}

/* Pins @epc and its perf context, as an event does. The caller has a reference already. */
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

/*
 * Undoes spt_compat_get_pmu_ctx(), in process context; takes the perf context's lock. @epc must
 * not be an inherited event's, since this omits put_ctx()'s wakeup of perf_event_free_task().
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
