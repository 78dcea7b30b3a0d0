/* SPDX-License-Identifier: GPL-2.0 */
/* Steps the kernel's side of a system call. */
#ifndef SOFTPT_ENGINE_KERNEL_STEP_H
#define SOFTPT_ENGINE_KERNEL_STEP_H

#include <linux/ptrace.h>

#include "../core/x86/insn.h"

/**
 * struct spt_stepper - how far one system call has got
 * @nr: its number, for the clients
 * @ip: of the instruction that runs before the next trap
 * @insn: that instruction, and the next if it may delay the trap
 * @nr_insns: how many of @insn are valid
 * @visible: they belong in the trace
 * @own_sp: at or below this stack pointer, the kernel is working for this module
 * @marker: a cleared word of the stack, which an interrupt would overwrite; or NULL
 * @tsc: the time of the last trap
 * @steps: since the last time that a bound was reached
 * @irqs_off_steps: since interrupts were last on
 * @resched_steps: since the scheduler asked for the CPU
 */
struct spt_stepper {
	int nr;
	unsigned long ip;
	struct spt_insn insn[2];
	unsigned int nr_insns;
	bool visible;
	unsigned long own_sp;
	unsigned long *marker;
	u64 tsc;
	unsigned int steps;
	unsigned int irqs_off_steps;
	unsigned int resched_steps;
};

/* When the next step is to be. */
enum spt_next_step {
	SPT_STEP_NOW,
	SPT_STEP_WITH_IRQS,	/* once interrupts are on */
	SPT_STEP_AFTER_SWITCH,	/* once the thread has left the CPU and come back */
};

void spt_stepper_reset(struct spt_stepper *s);
enum spt_next_step spt_stepper_begin(struct spt_stepper *s, const struct pt_regs *regs);
enum spt_next_step spt_stepper_trap(struct spt_stepper *s, struct pt_regs *regs);

#endif /* SOFTPT_ENGINE_KERNEL_STEP_H */
