/* SPDX-License-Identifier: GPL-2.0 */
/* The list of a task's work, as kernel/task_work.c keeps it. */
#ifndef SOFTPT_COMPAT_TASK_WORK_H
#define SOFTPT_COMPAT_TASK_WORK_H

#include <linux/sched.h>

void spt_compat_task_work_add(struct callback_head *work);
bool spt_compat_task_work_is_alone(const struct callback_head *work);
bool spt_compat_task_work_cancel(struct task_struct *task, struct callback_head *work);
int spt_compat_task_work_check(void);
bool spt_compat_task_work_precedes_user_mode(const struct pt_regs *regs);

#endif /* SOFTPT_COMPAT_TASK_WORK_H */
