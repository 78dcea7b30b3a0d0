// SPDX-License-Identifier: GPL-2.0
/*
 * Which threads an event may act on.
 *
 * perf_event_open() asks only for PTRACE_MODE_READ, and CAP_PERFMON waives even that. We change
 * how a task runs, so we compare credentials as __ptrace_may_access() and
 * cap_ptrace_access_check() do, each time it resumes. No security module is asked again.
 */
#include <linux/capability.h>
#include <linux/user_namespace.h>

#include "../compat/version.h"
#include "observer.h"

/* The child of @ancestor that is @ns or contains it; NULL if there is none. */
static const struct user_namespace *child_toward(const struct user_namespace *ancestor,
						 const struct user_namespace *ns)
{
	while (ns && ns->parent != ancestor)
		ns = ns->parent;
	return ns;
}

/*
 * Does the opener have CAP_SYS_PTRACE over @ns? As in cap_capable(), the owner of a user namespace
 * has every capability in it and below it.
 */
static bool has_ptrace_capability(const struct spt_observer *observer,
				  const struct user_namespace *ns)
{
	const struct cred *opener = observer->cred;
	const struct user_namespace *child;

	if (ns == opener->user_ns)
		return observer->privileged;
	child = child_toward(opener->user_ns, ns);
	return child && (observer->privileged || uid_eq(child->owner, opener->euid));
}

static bool same_credentials(const struct cred *opener, const struct cred *task)
{
	return uid_eq(opener->uid, task->uid) && gid_eq(opener->gid, task->gid) &&
	       uid_eq(opener->euid, task->euid) && gid_eq(opener->egid, task->egid) &&
	       uid_eq(opener->suid, task->suid) && gid_eq(opener->sgid, task->sgid) &&
	       opener->user_ns == task->user_ns &&
	       cap_issubset(task->cap_permitted, opener->cap_permitted);
}

static bool may_observe(const struct spt_observer *observer, const struct cred *task)
{
	return same_credentials(observer->cred, task) ||
	       has_ptrace_capability(observer, task->user_ns);
}

/* A task that is not dumpable may still have secrets from credentials that it has dropped. */
static bool may_inspect_memory(const struct spt_observer *observer)
{
	return spt_is_dumpable() || has_ptrace_capability(observer, spt_memory_user_ns());
}

/* May an event be opened on @task, or trace its system calls? The caller has a reference. */
bool spt_access_task(const struct spt_observer *observer, struct task_struct *task)
{
	bool allowed;

	rcu_read_lock();
	allowed = may_observe(observer, __task_cred(task));
	rcu_read_unlock();
	return allowed;
}

/*
 * May @event act on the current thread? Called on the event's CPU with interrupts off, in a user
 * thread that has an mm.
 */
bool spt_access_current(const struct perf_event *event)
{
	const struct spt_observer *observer = event->pmu_private;

	/*
	 * perf has checked the task of a per-task event, and begin_new_exec() removes the event if
	 * an exec makes it undumpable. Nobody has checked the tasks of a per-CPU event.
	 */
	return may_observe(observer, current_cred()) &&
	       (event->attach_state & PERF_ATTACH_TASK || may_inspect_memory(observer));
}

/* Given spt_access_current(), may @event also reveal the thread's code and data addresses? */
bool spt_access_may_read(const struct perf_event *event)
{
	return may_inspect_memory(event->pmu_private);
}

/*
 * Given spt_access_current(), may @event also make the thread wait? Interrupts must be off, so
 * that RCU keeps event->owner alive.
 */
bool spt_access_may_stall(const struct perf_event *event)
{
	/* The owner of an in-kernel event is TASK_TOMBSTONE, which IS_ERR() matches. */
	struct task_struct *reader = READ_ONCE((event->parent ?: event)->owner);

	/*
	 * A reader that waited for itself would deadlock. Under a per-task event another thread of
	 * its process may do the reading, but a per-CPU event would stall that one too.
	 */
	if (!IS_ERR_OR_NULL(reader) && same_thread_group(reader, current) &&
	    (thread_group_empty(current) || !(event->attach_state & PERF_ATTACH_TASK)))
		return false;
	return may_inspect_memory(event->pmu_private);
}
