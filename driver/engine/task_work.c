// SPDX-License-Identifier: GPL-2.0
/*
 * The task work that a thread carries while an engine runs it. It is all that we keep for a
 * thread, and it holds no reference to the module: a thread that sleeps for ever with its
 * work pending must not stop an unload.
 */
#include <linux/delay.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>

#include "../compat/task_work.h"
#include "task_work.h"

/**
 * struct spt_task_work - one thread's work
 * @head: on the thread's list
 * @link: in all_works
 * @task: the thread, or NULL while this is a CPU's spare
 * @func: what it calls
 * @deferred: with this
 */
struct spt_task_work {
	struct callback_head head;
	struct list_head link;
	struct task_struct *task;
	spt_task_work_func_t func;
	struct spt_deferred deferred;
};

/**
 * struct task_work_cpu - only this CPU uses it, with interrupts off
 * @pending: the current thread's work. There is one unless the thread is SPT_NATIVE.
 * @spare: saves an allocation for each entry to the kernel
 * @forced: @pending has to run even after a trap of our own
 */
struct task_work_cpu {
	struct spt_task_work *pending;
	struct spt_task_work *spare;
	bool forced;
};

static DEFINE_PER_CPU(struct task_work_cpu, task_work_cpu);

/* So that an unload can find them. The lock ranks above each task's pi_lock. */
static LIST_HEAD(all_works);
static DEFINE_RAW_SPINLOCK(all_works_lock);
static bool unloading;

static void spt_task_work_run(struct callback_head *head)
{
	struct spt_task_work *work = container_of(head, struct spt_task_work, head);
	struct task_work_cpu *cpu;

	/* It returns with interrupts off, so the next context switch is sure to find a spare. */
	work->func(&work->deferred);

	cpu = this_cpu_ptr(&task_work_cpu);
	WARN_ON_ONCE(cpu->pending == work);
	if (!cpu->spare && !READ_ONCE(unloading)) {
		work->task = NULL;
		cpu->spare = work;
		work = NULL;
	} else {
		raw_spin_lock(&all_works_lock);
		list_del(&work->link);
		raw_spin_unlock(&all_works_lock);
	}
	local_irq_enable();
	kfree(work);
}

/**
 * spt_task_work_queue() - see that the current thread has a work pending
 * @func: called with interrupts on; it has to call spt_task_work_forget(), and turn them off
 *
 * Context: The user-return notifier. The work needs spt_task_work_arm() to be sure to run.
 * Return: false if memory is short.
 */
bool spt_task_work_queue(spt_task_work_func_t func)
{
	struct task_work_cpu *cpu = this_cpu_ptr(&task_work_cpu);
	struct spt_task_work *work = cpu->spare;

	cpu->forced = false;
	if (cpu->pending)
		return true;

	if (!work) {
		work = kmalloc(sizeof(*work), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
		if (!work)
			return false;
		raw_spin_lock(&all_works_lock);
		list_add(&work->link, &all_works);
		raw_spin_unlock(&all_works_lock);
	}
	work->head.func = spt_task_work_run;
	work->task = current;
	work->func = func;
	work->deferred = (struct spt_deferred){};
	spt_compat_task_work_add(&work->head);
	cpu->spare = NULL;
	cpu->pending = work;
	return true;
}

/* spt_task_work_queue() that never allocates, and so is safe under the run queue's lock. */
bool spt_task_work_try_queue(spt_task_work_func_t func)
{
	const struct task_work_cpu *cpu = this_cpu_ptr(&task_work_cpu);

	return cpu->pending ||
	       (cpu->spare && !(current->flags & PF_EXITING) && spt_task_work_queue(func));
}

/* Valid with interrupts off, from spt_task_work_queue() until spt_task_work_forget(). */
struct spt_deferred *spt_task_work_deferred(void)
{
	return &__this_cpu_read(task_work_cpu.pending)->deferred;
}

/* After spt_task_work_queue(): keep spt_task_work_postpone() from skipping the next entry. */
void spt_task_work_force(void)
{
	__this_cpu_write(task_work_cpu.forced, true);
}

/* Has anybody else queued task work for the current thread? Ours has to be pending. */
bool spt_task_work_others_queued(void)
{
	return !spt_compat_task_work_is_alone(&__this_cpu_read(task_work_cpu.pending)->head);
}

/**
 * spt_task_work_postpone() - let the work wait for the entry after this one
 *
 * get_signal() would still run it, and the notifier sets TIF_NOTIFY_RESUME again.
 *
 * Context: A trap that was ours alone. Interrupts have been off since user mode, so no
 * context switch or interrupt has set that flag for anything else.
 */
void spt_task_work_postpone(void)
{
	if (!__this_cpu_read(task_work_cpu.forced) && !spt_task_work_others_queued())
		clear_thread_flag(TIF_NOTIFY_RESUME);
}

/* Have a pending work run before the next return to user mode. */
void spt_task_work_arm(void)
{
	if (__this_cpu_read(task_work_cpu.pending))
		set_thread_flag(TIF_NOTIFY_RESUME);
}

/* Detach the current thread's work from this CPU. It must be running, or have been armed. */
void spt_task_work_forget(void)
{
	__this_cpu_write(task_work_cpu.pending, NULL);
}

/* Free the first work or move it to the end. Returns false if there is none. */
static bool cancel_first(bool *running)
{
	struct spt_task_work *work;

	/* A task cannot get past exit_task_work() while its work is on our list. */
	raw_spin_lock_irq(&all_works_lock);
	work = list_first_entry_or_null(&all_works, struct spt_task_work, link);
	*running = work && work->task && !spt_compat_task_work_cancel(work->task, &work->head);
	if (*running) {
		list_move_tail(&work->link, &all_works);
	} else if (work) {
		WARN_ON_ONCE(work->task && work->deferred.log_fault);
		list_del(&work->link);
	}
	raw_spin_unlock_irq(&all_works_lock);

	if (!*running)
		kfree(work);
	return work;
}

/*
 * Cancel all works, and wait for those that are running. With no events, no more are queued. One
 * that could sleep for long holds the module, as does one that is to end a log fault.
 */
void spt_task_work_exit(void)
{
	bool running;

	WRITE_ONCE(unloading, true);
	synchronize_rcu();
	while (cancel_first(&running)) {
		if (running)
			msleep(20);
		cond_resched();
	}
	/* The last of them may not have returned yet. */
	synchronize_rcu_tasks();
}
