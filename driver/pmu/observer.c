// SPDX-License-Identifier: GPL-2.0
/*
 * Which threads an event may act on, and the engines' one view of all events.
 *
 * perf asks only for the right to read a task, and CAP_PERFMON waives even that. We
 * change how the task runs, so we ask what ptrace would, each time it resumes.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/capability.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "../compat.h"
#include "../params.h"
#include "../stats.h"
#include "pmu.h"

/* The child of @ancestor that @ns is or lies in; NULL if there is none. */
static const struct user_namespace *child_toward(const struct user_namespace *ancestor,
						 const struct user_namespace *ns)
{
	while (ns && ns->parent != ancestor)
		ns = ns->parent;
	return ns;
}

static bool has_ptrace_capability(const struct spt_observer *observer,
				  const struct user_namespace *ns)
{
	const struct cred *owner = observer->cred;
	const struct user_namespace *child;

	if (ns == owner->user_ns)
		return observer->privileged;
	child = child_toward(owner->user_ns, ns);
	return child && (observer->privileged || uid_eq(child->owner, owner->euid));
}

static bool is_equal(const struct cred *owner, const struct cred *task)
{
	return uid_eq(owner->uid, task->uid) && gid_eq(owner->gid, task->gid) &&
	       uid_eq(owner->euid, task->euid) && gid_eq(owner->egid, task->egid) &&
	       uid_eq(owner->suid, task->suid) && gid_eq(owner->sgid, task->sgid) &&
	       owner->user_ns == task->user_ns &&
	       cap_issubset(task->cap_permitted, owner->cap_permitted);
}

static bool may_observe(const struct spt_observer *observer, const struct cred *task)
{
	return is_equal(observer->cred, task) || has_ptrace_capability(observer, task->user_ns);
}

/* A task that is not dumpable holds secrets that its credentials no longer show. */
static bool may_inspect_memory(const struct spt_observer *observer)
{
	return spt_is_dumpable() || has_ptrace_capability(observer, spt_memory_user_ns());
}

bool spt_observer_admit(const struct perf_event *event, struct spt_plan *plan)
{
	const struct spt_observer *observer = event->pmu_private;

	if (!may_observe(observer, current_cred()))
		return false;
	/* perf has vetted the task of a per-task event, and does again at each exec. */
	if (!(event->attach_state & PERF_ATTACH_TASK) && !may_inspect_memory(observer))
		return false;

	plan->owner = plan->owner ?: observer->id;
	plan->step |= observer->step;
	return true;
}

bool spt_observer_may_stall(const struct perf_event *event)
{
	/* With interrupts off, RCU keeps the task. */
	struct task_struct *owner = READ_ONCE((event->parent ?: event)->owner);

	/* Not the reader itself. A per-CPU event would catch it whichever thread it is. */
	if (owner && same_thread_group(owner, current) &&
	    (thread_group_empty(current) || !(event->attach_state & PERF_ATTACH_TASK)))
		return false;
	return may_inspect_memory(event->pmu_private);
}

static void destroy(struct perf_event *event)
{
	struct spt_observer *observer = event->pmu_private;

	if (!event->parent)
		spt_engine_forget(observer->id);
	put_cred(observer->cred);
	kfree(observer);
	spt_lodger_pass_on(event);
}

static int open_observer(struct spt_observer *observer, struct perf_event *event, u64 engine)
{
	bool allowed;

	if (engine > SPT_ENGINE_TRANSLATE)
		return spt_refuse(EINVAL, "engine must be 0 (default), 1 (step) or 2 (translate)");

	observer->cred = current_cred();
	observer->id = event->id;
	observer->privileged = ns_capable_noaudit(current_user_ns(), CAP_SYS_PTRACE);
	observer->step = (engine ?: READ_ONCE(spt_param_engine)) == SPT_ENGINE_STEP;

	rcu_read_lock();
	allowed = !event->hw.target || may_observe(observer, __task_cred(event->hw.target));
	rcu_read_unlock();
	if (!allowed)
		return spt_refuse(EACCES, "a task with other credentials needs CAP_SYS_PTRACE");
	return event->hw.target ? spt_prepare_context(event->hw.target) : 0;
}

int spt_observer_create(struct perf_event *event, size_t size, u64 engine)
{
	struct spt_observer *observer;
	int err = 0;

	/* The core can find a PMU before it has set it up, and loading may yet fail. */
	if (READ_ONCE(THIS_MODULE->state) == MODULE_STATE_COMING)
		return spt_refuse(ENOENT, "the module is still being loaded");

	observer = kzalloc(size, GFP_KERNEL_ACCOUNT);
	if (!observer)
		return -ENOMEM;
	if (event->parent)
		*observer = *(struct spt_observer *)event->parent->pmu_private;
	else
		err = open_observer(observer, event, engine);
	if (err) {
		kfree(observer);
		return err;
	}

	get_cred(observer->cred);
	event->pmu_private = observer;
	event->destroy = destroy;
	return 0;
}

/* perf takes only numbers in terms, so each engine has a name of its own too. */
#define SHARED_FORMAT(name, bits)							\
	static ssize_t name##_show(struct device *dev, struct device_attribute *attr,	\
				   char *page)						\
	{										\
		return sysfs_emit(page, "config:%s\n", bits);				\
	}										\
	struct device_attribute spt_format_##name = __ATTR_RO(name)

SHARED_FORMAT(engine, "60-61");
SHARED_FORMAT(step, "60");
SHARED_FORMAT(translate, "61");

void spt_observers_plan(struct spt_plan *plan)
{
	*plan = (struct spt_plan){};
	spt_pt_plan(plan);
	spt_count_plan(plan);
}

void spt_observers_report(const struct spt_flow *flow, const struct spt_sample_site *sites)
{
	/* The trace first: a sample may carry a copy of it. */
	spt_pt_report();
	if (flow->wanted)
		spt_count_report(flow, sites);
}

void spt_observers_gap(void)
{
	spt_stat_add(SPT_STAT_LOSSES, 1);
	spt_pt_gap();
}

void spt_observers_switch(void)
{
	spt_pt_switch();
}
