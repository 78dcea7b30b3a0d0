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
	const struct cred *opener = observer->cred;
	const struct user_namespace *child;

	if (ns == opener->user_ns)
		return observer->privileged;
	child = child_toward(opener->user_ns, ns);
	return child && (observer->privileged || uid_eq(child->owner, opener->euid));
}

static bool is_equal(const struct cred *opener, const struct cred *task)
{
	return uid_eq(opener->uid, task->uid) && gid_eq(opener->gid, task->gid) &&
	       uid_eq(opener->euid, task->euid) && gid_eq(opener->egid, task->egid) &&
	       uid_eq(opener->suid, task->suid) && gid_eq(opener->sgid, task->sgid) &&
	       opener->user_ns == task->user_ns &&
	       cap_issubset(task->cap_permitted, opener->cap_permitted);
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

/**
 * spt_access_task() - may an event be opened on this task, or follow its system calls?
 * @observer: of the event
 * @task: with a reference
 *
 * Context: Any.
 * Return: true if so.
 */
bool spt_access_task(const struct spt_observer *observer, struct task_struct *task)
{
	bool allowed;

	rcu_read_lock();
	allowed = may_observe(observer, __task_cred(task));
	rcu_read_unlock();
	return allowed;
}

/**
 * spt_access_current() - may an event act on the current thread?
 * @event: one that is on this CPU
 *
 * Context: Interrupts off, in a user thread that has an address space.
 * Return: true if so.
 */
bool spt_access_current(const struct perf_event *event)
{
	const struct spt_observer *observer = event->pmu_private;

	/* perf has vetted the task of a per-task event, and begin_new_exec() does so again. */
	return may_observe(observer, current_cred()) &&
	       (event->attach_state & PERF_ATTACH_TASK || may_inspect_memory(observer));
}

/**
 * spt_access_may_read() - may an event also show the current thread's code?
 * @event: for which spt_access_current() is true
 *
 * Context: Interrupts off.
 * Return: true if so.
 */
bool spt_access_may_read(const struct perf_event *event)
{
	return may_inspect_memory(event->pmu_private);
}

/**
 * spt_access_may_stall() - may an event also make the current thread wait?
 * @event: for which spt_access_current() is true
 *
 * Context: Interrupts off, so that RCU keeps the task that opened it.
 * Return: true if so.
 */
bool spt_access_may_stall(const struct perf_event *event)
{
	/* That of perf_event_create_kernel_counter() is TASK_TOMBSTONE, in the range of errors. */
	struct task_struct *reader = READ_ONCE((event->parent ?: event)->owner);

	/* Not the reader itself. A per-CPU event would catch it whichever thread it is. */
	if (!IS_ERR_OR_NULL(reader) && same_thread_group(reader, current) &&
	    (thread_group_empty(current) || !(event->attach_state & PERF_ATTACH_TASK)))
		return false;
	return may_inspect_memory(event->pmu_private);
}
