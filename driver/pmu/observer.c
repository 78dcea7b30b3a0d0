// SPDX-License-Identifier: GPL-2.0
/* Creates and destroys an event's private data. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/bitfield.h>
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "../compat/version.h"
#include "../mm/mm.h"
#include "../params.h"
#include "context_ref.h"
#include "observer.h"

static void spt_event_destroy(struct perf_event *event)
{
	struct spt_observer *observer = event->pmu_private;

	if (!event->parent) {
		spt_owner_revoke(observer->owner);
		spt_context_ref_transfer(event);
	}
	spt_feed_put(observer->feed);
	spt_owner_put(observer->owner);
	put_cred(observer->cred);
	kfree(observer);
}

static int open_observer(struct spt_observer *observer, struct perf_event *event)
{
	u64 engine = FIELD_GET(SOFTPT_ENGINE_MASK, event->attr.config);
	struct task_struct *target = event->hw.target;
	int err;

	if (engine > SPT_ENGINE_TRANSLATE)
		return spt_refuse(EINVAL, "engine must be 0 (default), 1 (step) or 2 (translate)");

	observer->cred = current_cred();
	observer->privileged = ns_capable_noaudit(current_user_ns(), CAP_SYS_PTRACE);
	observer->step = (engine ?: READ_ONCE(spt_param_engine)) == SPT_ENGINE_STEP;
	if (target && !spt_access_task(observer, target))
		return spt_refuse(EACCES, "a task with other credentials needs CAP_SYS_PTRACE");

	err = target ? spt_prepare_context(target) : 0;
	if (err)
		return err;
	observer->owner = spt_owner_create(event->attr.inherit || !target ? observer->cred : NULL);
	return observer->owner ? 0 : -ENOMEM;
}

/**
 * spt_observer_create() - check access, and allocate an event's pmu_private
 * @event: a new event, which also gets a destroy callback
 * @size: of the data, which starts with a struct spt_observer; the rest is zeroed
 *
 * An inherited event copies its parent's observer, so it keeps the original opener's rights.
 *
 * Context: pmu->event_init(). May sleep. A caller that fails afterwards must call and clear
 * @event->destroy.
 * Return: 0, or a negative errno for perf_event_open().
 */
int spt_observer_create(struct perf_event *event, size_t size)
{
	struct spt_observer *observer;
	int err = 0;

	/* perf_pmu_register() publishes a PMU before it has set it up, and loading may yet fail. */
	if (READ_ONCE(THIS_MODULE->state) == MODULE_STATE_COMING)
		return spt_refuse(ENOENT, "the module is still being loaded");

	observer = kzalloc(size, GFP_KERNEL_ACCOUNT);
	if (!observer)
		return -ENOMEM;
	if (event->parent) {
		*observer = *(struct spt_observer *)event->parent->pmu_private;
		spt_owner_get(observer->owner);
		spt_feed_get(observer->feed);
	} else {
		err = open_observer(observer, event);
	}
	if (err) {
		kfree(observer);
		return err;
	}

	get_cred(observer->cred);
	event->pmu_private = observer;
	event->destroy = spt_event_destroy;
	return 0;
}
