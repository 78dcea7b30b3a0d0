// SPDX-License-Identifier: GPL-2.0
/*
 * A software event in a group with a counter gets the counter's pmu_ctx, and keeps it until
 * __free_event(): after the counter has gone, and after exec, exit or CPU hotplug has taken it
 * off every list. The core follows pmu_ctx->pmu meanwhile, but holds no module for it. Nothing
 * tells us of such an event, so we hold the context and the module, and watch the refcount.
 */
#include <linux/module.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "../compat/pmu_context.h"
#include "context_ref.h"

#define POLL_DELAY	(HZ / 10)

/* The contexts to which we have a reference, by address. Each also pins the module. */
static DEFINE_XARRAY(held);
static DEFINE_MUTEX(held_lock);

static void spt_poll_contexts(struct work_struct *work);
static DECLARE_DELAYED_WORK(poll_work, spt_poll_contexts);

static unsigned long index_of(const struct perf_event_pmu_context *epc)
{
	return (unsigned long)epc / sizeof(long);
}

static void release_context(struct perf_event_pmu_context *epc)
{
	lockdep_assert_held(&held_lock);

	xa_erase(&held, index_of(epc));
	spt_compat_put_pmu_ctx(epc);
	/* Safe from our own work item, since spt_context_ref_exit() waits for it to return. */
	module_put(THIS_MODULE);
}

static void spt_poll_contexts(struct work_struct *work)
{
	struct perf_event_pmu_context *epc;
	unsigned long index;

	mutex_lock(&held_lock);
	xa_for_each(&held, index, epc) {
		/*
		 * Only our reference is left. Another PMU's event can now enter the context only
		 * with a new counter, whose destruction calls spt_context_ref_transfer() again.
		 */
		if (spt_compat_pmu_ctx_refs(epc) == 1)
			release_context(epc);
		cond_resched();
	}
	if (!xa_empty(&held))
		queue_delayed_work(system_long_wq, &poll_work, POLL_DELAY);
	mutex_unlock(&held_lock);
}

/**
 * spt_context_ref_transfer() - pin the module while other events use a dying event's context
 * @event: one of ours that is being destroyed, and not an inherited one
 *
 * Inherited events need no such care: each event in a child's context has a reference to its
 * parent event, which is in the parent's context.
 *
 * Context: event->destroy(). May sleep. Takes held_lock, and inside it the perf context's lock.
 */
void spt_context_ref_transfer(const struct perf_event *event)
{
	struct perf_event_pmu_context *epc = spt_compat_shareable_pmu_ctx(event);
	bool is_held, shared;

	if (!epc)
		return;

	mutex_lock(&held_lock);
	is_held = xa_load(&held, index_of(epc));
	/* Are there references besides @event's and our own? */
	shared = spt_compat_pmu_ctx_refs(epc) > 1 + is_held;
	if (shared && !is_held) {
		__module_get(THIS_MODULE);
		spt_compat_get_pmu_ctx(epc);
		WARN_ON_ONCE(xa_insert(&held, index_of(epc), epc, GFP_KERNEL | __GFP_NOFAIL));
		queue_delayed_work(system_long_wq, &poll_work, POLL_DELAY);
	} else if (!shared && is_held) {
		release_context(epc);
	}
	mutex_unlock(&held_lock);
}

void spt_context_ref_exit(void)
{
	cancel_delayed_work_sync(&poll_work);
}
