// SPDX-License-Identifier: GPL-2.0
/*
 * Mainline does not export task_work_add() or task_work_cancel(), so these follow the rules
 * of task->task_works: anybody pushes with cmpxchg, and removal needs pi_lock as well.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/fs.h>

#include "task_work.h"

/*
 * task_work_add() with TWA_NONE, for the current thread, which must not have passed
 * exit_task_work(). @work runs once the caller sets TIF_NOTIFY_RESUME, or before a signal is
 * delivered. Any context.
 */
void spt_compat_task_work_add(struct callback_head *work)
{
	work->next = READ_ONCE(current->task_works);
	while (!try_cmpxchg(&current->task_works, &work->next, work))
		;
}

/* Is @work the current thread's only task work? */
bool spt_compat_task_work_is_alone(const struct callback_head *work)
{
	return READ_ONCE(current->task_works) == work && !READ_ONCE(work->next);
}

/*
 * Takes @work off the list of @task, which the caller keeps alive. Returns false if
 * task_work_run() has taken it already. Takes pi_lock, so not for NMIs.
 */
bool spt_compat_task_work_cancel(struct task_struct *task, struct callback_head *work)
{
	struct callback_head **link = &task->task_works, *found;
	unsigned long flags;

	raw_spin_lock_irqsave(&task->pi_lock, flags);
	while ((found = READ_ONCE(*link))) {
		if (found != work)
			link = &found->next;
		else if (cmpxchg(link, work, work->next) == work)
			break;
	}
	raw_spin_unlock_irqrestore(&task->pi_lock, flags);
	return found;
}

/*
 * At module init, checks that the kernel queues task work as we do: the last fput() of a file must
 * put a work that lies inside that file on our list. Returns -EOPNOTSUPP if it does not.
 */
int spt_compat_task_work_check(void)
{
	static const struct file_operations no_operations;
	struct callback_head *before = READ_ONCE(current->task_works), *head;
	struct file *file;

	file = anon_inode_getfile(KBUILD_MODNAME, &no_operations, NULL, O_RDONLY);
	if (IS_ERR(file))
		return PTR_ERR(file);
	/* The file outlives this module if loading fails. */
	file->f_op = &simple_dir_operations;
	fput(file);

	/* The tick may have queued its own meanwhile, as task_tick_mm_cid() does. */
	raw_spin_lock_irq(&current->pi_lock);
	head = READ_ONCE(current->task_works);
	while (head && (unsigned long)head - (unsigned long)file >= sizeof(*file))
		head = head == before ? NULL : READ_ONCE(head->next);
	raw_spin_unlock_irq(&current->pi_lock);
	return head ? 0 : -EOPNOTSUPP;
}

/*
 * In a task work: is the thread on its way back to user mode? io_uring and KVM_RUN also run task
 * work in the middle of a system call. The entry code leaves -ENOSYS in RAX until a call returns.
 */
bool spt_compat_task_work_precedes_user_mode(const struct pt_regs *regs)
{
	return !(current->flags & PF_EXITING) && (regs->orig_ax == -1UL || regs->ax != -ENOSYS);
}
