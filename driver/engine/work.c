// SPDX-License-Identifier: GPL-2.0
/*
 * The task work that a held thread carries. It is all that the engines keep for a
 * thread, and it holds no reference to the module: a thread that sleeps for ever
 * with its work pending must not stop an unload.
 */
#include <linux/delay.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>

#include "../compat.h"
#include "cpu.h"

/* All works, so that an unload can find them. */
static LIST_HEAD(works);
static DEFINE_RAW_SPINLOCK(works_lock);
static bool unloading;

static void recycle(struct spt_work *work)
{
	struct spt_cpu *cpu;

	local_irq_disable();
	cpu = this_cpu_ptr(&spt_cpu);
	if (!cpu->spare && !READ_ONCE(unloading)) {
		work->task = NULL;
		cpu->spare = work;
		work = NULL;
	} else {
		raw_spin_lock(&works_lock);
		list_del(&work->link);
		raw_spin_unlock(&works_lock);
	}
	local_irq_enable();
	kfree(work);
}

static void run(struct callback_head *head)
{
	struct spt_work *work = container_of(head, struct spt_work, head);
	struct spt_cpu *cpu;

	local_irq_disable();
	cpu = this_cpu_ptr(&spt_cpu);
	spt_leave(cpu, SPT_ENTRY_OTHER);
	cpu->work = NULL;
	local_irq_enable();

	spt_boundary_work(work);
	recycle(work);
}

/* See that the current thread has a work pending. Returns false if memory is short. */
bool spt_work_queue(struct spt_cpu *cpu)
{
	struct spt_work *work = cpu->spare;

	if (cpu->work)
		return true;

	if (!work) {
		work = kmalloc(sizeof(*work), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
		if (!work)
			return false;
		raw_spin_lock(&works_lock);
		list_add(&work->link, &works);
		raw_spin_unlock(&works_lock);
	}
	work->head.func = run;
	work->task = current;
	work->cache_ip = 0;
	work->area = NULL;
	work->fault_size = 0;
	work->called_kernel = false;
	spt_task_work_add(&work->head);
	cpu->spare = NULL;
	cpu->work = work;
	return true;
}

/*
 * A trap that was ours alone needs no work: let it wait for the next entry. Interrupts
 * have been off since user mode, so the flag is set for nothing else. A signal
 * would still run the work, and the notifier sets the flag again.
 */
void spt_work_defer(struct spt_cpu *cpu)
{
	if (spt_task_work_is_alone(&cpu->work->head))
		clear_thread_flag(TIF_NOTIFY_RESUME);
}

/* The thread is going out of our sight. Its work will run before it is in user mode again. */
void spt_work_release(struct spt_cpu *cpu)
{
	if (cpu->work)
		set_thread_flag(TIF_NOTIFY_RESUME);
	cpu->work = NULL;
}

static bool cancel_all(void)
{
	struct spt_work *work, *next;
	LIST_HEAD(cancelled);
	bool done;

	/*
	 * A task cannot finish exiting while its work is on our list. One that still
	 * has an area is in a short page fault, and gives it back after that.
	 */
	raw_spin_lock_irq(&works_lock);
	list_for_each_entry_safe(work, next, &works, link)
		if (!work->task || (!work->area && spt_task_work_cancel(work->task, &work->head)))
			list_move(&work->link, &cancelled);
	done = list_empty(&works);
	raw_spin_unlock_irq(&works_lock);

	list_for_each_entry_safe(work, next, &cancelled, link)
		kfree(work);
	return done;
}

/* There are no events any more, so no work is queued and none stalls. */
void spt_work_exit(void)
{
	WRITE_ONCE(unloading, true);
	synchronize_rcu();
	while (!cancel_all())
		msleep(20);
	/* The last of them may not have returned yet. */
	synchronize_rcu_tasks();
}
