// SPDX-License-Identifier: GPL-2.0
/*
 * A software event in a group with one of ours lodges in our PMU's context, and stays
 * there when ours has gone. The core takes no module reference for it, so we do, and
 * wrap the event's destructor to give it back.
 */
#include <linux/module.h>
#include <linux/slab.h>

#include "../compat.h"
#include "pmu.h"

/**
 * struct lodger - another PMU's event that holds the module
 * @link: in the list of all
 * @event: the event
 * @destroy: its own destructor, or NULL
 */
struct lodger {
	struct list_head link;
	struct perf_event *event;
	void (*destroy)(struct perf_event *event);
};

static LIST_HEAD(lodgers);
static DEFINE_MUTEX(lodgers_lock);

static void move_out(struct perf_event *event)
{
	struct lodger *lodger;

	mutex_lock(&lodgers_lock);
	lodger = list_first_entry(&lodgers, struct lodger, link);
	while (lodger->event != event)
		lodger = list_next_entry(lodger, link);
	list_del(&lodger->link);
	mutex_unlock(&lodgers_lock);

	if (lodger->destroy)
		lodger->destroy(event);
	kfree(lodger);
	spt_lodger_pass_on(event);
	/* The module's exit waits for each task to sleep, and so to be out of here. */
	module_put(THIS_MODULE);
}

/* An event in the same context as @leaving, unless one of those holds the module already. */
static struct perf_event *find_heir(const struct perf_event *leaving)
{
	struct perf_event *event, *heir = NULL;

	list_for_each_entry(event, &leaving->ctx->event_list, event_entry) {
		if (!spt_same_pmu_context(event, leaving))
			continue;
		if (event->pmu->module == THIS_MODULE || event->destroy == move_out)
			return NULL;
		heir = event;
	}
	return heir;
}

void spt_lodger_pass_on(const struct perf_event *leaving)
{
	struct perf_event *heir;
	struct lodger *lodger;

	if (!spt_pmu_context_is_shared(leaving))
		return;

	lodger = kmalloc(sizeof(*lodger), GFP_KERNEL | __GFP_NOFAIL);
	mutex_lock(&lodgers_lock);
	/* An event leaves the list before it is destroyed. */
	raw_spin_lock_irq(&leaving->ctx->lock);
	heir = find_heir(leaving);
	if (heir) {
		__module_get(THIS_MODULE);
		*lodger = (struct lodger){ .event = heir, .destroy = heir->destroy };
		list_add(&lodger->link, &lodgers);
		heir->destroy = move_out;
	}
	raw_spin_unlock_irq(&leaving->ctx->lock);
	mutex_unlock(&lodgers_lock);
	if (!heir)
		kfree(lodger);
}
