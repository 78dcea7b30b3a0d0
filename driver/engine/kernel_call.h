/* SPDX-License-Identifier: GPL-2.0 */
/* Follows system calls, for the hooks. */
#ifndef SOFTPT_ENGINE_KERNEL_CALL_H
#define SOFTPT_ENGINE_KERNEL_CALL_H

#include <linux/ptrace.h>
#include <linux/sched.h>

void spt_call_enter(long nr);
void spt_call_return(void);
bool spt_call_trap(struct pt_regs *regs);
void spt_call_switch(struct task_struct *next);
int spt_calls_init(void);
void spt_calls_stop(void);
void spt_calls_exit(void);

#endif /* SOFTPT_ENGINE_KERNEL_CALL_H */
