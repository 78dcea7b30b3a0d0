// SPDX-License-Identifier: GPL-2.0
/* The body of the task work: waits for room in a lossless trace, and translates. */
#include <linux/hrtimer.h>
#include <linux/sched/jobctl.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/wait_bit.h>

#include "../stats.h"
#include "cached.h"
#include "code.h"
#include "dispatch.h"
#include "fetch.h"
#include "ptwrite.h"
#include "signal_defer.h"
#include "slowpath.h"

/* A reader frees space with a mere store to aux_tail, so a thread that waits has to poll. */
#define STALL_MIN_NS	(100 * NSEC_PER_USEC)
#define STALL_MAX_NS	(20 * NSEC_PER_MSEC)
/* One that will be woken polls only for what wakes nobody: a disabled event, or a freezer. */
#define SLEEP_MIN_NS	(1ULL * NSEC_PER_SEC)
#define SLEEP_MAX_NS	(8ULL * NSEC_PER_SEC)

#define STALL_STATE	(TASK_KILLABLE | TASK_NOLOAD | TASK_FREEZABLE)

static void sleep_with_backoff(u64 *delay, u64 shortest, u64 longest)
{
	ktime_t timeout;

	*delay = clamp(*delay * 2, shortest, longest);
	timeout = ns_to_ktime(*delay);
	schedule_hrtimeout_range(&timeout, *delay / 4, HRTIMER_MODE_REL);
}

static void sleep_on_var(void *var, u64 *delay)
{
	struct wait_queue_head *queue = __var_waitqueue(var);
	struct wait_bit_queue_entry entry;
	struct spt_plan plan;

	init_wait_var_entry(&entry, var, 0);
	prepare_to_wait(queue, &entry.wq_entry, STALL_STATE);
	/* The wake-up may have come since the last plan. */
	local_irq_disable();
	spt_clients_reserve(&plan, NULL);
	local_irq_enable();
	if (plan.wake_var == var)
		sleep_with_backoff(delay, SLEEP_MIN_NS, SLEEP_MAX_NS);
	finish_wait(queue, &entry.wq_entry);
}

static void stall(void *wake_var, u64 *delay)
{
	if (!*delay)
		spt_stat_add(SPT_STAT_STALLS, 1);
	if (wake_var) {
		sleep_on_var(wake_var, delay);
	} else {
		set_current_state(STALL_STATE);
		sleep_with_backoff(delay, STALL_MIN_NS, STALL_MAX_NS);
	}
}

/*
 * cgroup_freeze_task() wakes no killable sleep, and wants the thread in get_signal(). If there
 * is still no room after that, the user-return notifier sends it back here.
 */
static bool must_stop_waiting(void)
{
	return fatal_signal_pending(current) || READ_ONCE(current->jobctl) & JOBCTL_TRAP_FREEZE;
}

/**
 * spt_slowpath() - get ready what the user-return notifier will need
 * @deferred: what the engines have left to do
 *
 * It holds no event while it sleeps, so any of them can go away.
 *
 * Context: The task work, with the thread SPT_NATIVE. May sleep.
 * Return: true if it has waited for room, or for a translation.
 */
bool spt_slowpath(struct spt_deferred *deferred)
{
	struct pt_regs *regs = task_pt_regs(current);
	/* restore_sigcontext() has set orig_ax to -1, which no other system call does. */
	bool sigreturn = deferred->called_kernel && !spt_in_syscall(regs);
	struct spt_translation request;
	struct spt_plan plan;
	bool translated;
	u64 delay = 0;

	spt_cached_finish(deferred);
	if (deferred->ready || current->flags & PF_EXITING)
		return false;
	spt_ptwrite_fault_in(deferred);
	spt_code_send(deferred);

	for (;;) {
		if (must_stop_waiting())
			return false;
		local_irq_disable();
		spt_clients_reserve(&plan, NULL);
		if (!plan.wait)
			break;
		local_irq_enable();
		if (plan.prepare)
			plan.prepare();
		else
			stall(plan.wake_var, &delay);
	}

	if (sigreturn && spt_plan_needs_engine(&plan) && spt_signals_defer_if_starved()) {
		local_irq_enable();
		return false;
	}
	spt_cached_request(&request, regs, &plan, deferred);
	local_irq_enable();
	translated = spt_cached_translate(&request, deferred);
	/* If that has used up the time slice, the wait for the next is our doing too. */
	cond_resched();
	return delay || translated;
}
