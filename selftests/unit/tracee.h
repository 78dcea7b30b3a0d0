/* SPDX-License-Identifier: GPL-2.0 */
/* A child that runs one instruction at a time under ptrace, with the registers that we give it. */
#ifndef SOFTPT_TRACEE_H
#define SOFTPT_TRACEE_H

#include <sys/types.h>
#include <sys/user.h>

#include "x86/insn.h"

struct tracee {
	pid_t pid;
	struct user_regs_struct raw;
	struct spt_regs regs;
	u64 fault_address;
};

/* Where a function that tracee_call() started returns to. It holds an INT3. */
extern const u8 tracee_end[];

/* Keeps this process and its children on one CPU. Waking another is slow in a virtual machine. */
void tracee_share_cpu(void);

/* Forks, and stops the child as if it had just called @function. Each call is the same. */
void tracee_call(struct tracee *tracee, u64 function, u64 gs_base);
void tracee_kill(struct tracee *tracee);

/* Runs one instruction from @tracee->regs, and updates them. Returns false if it faulted. */
bool tracee_step(struct tracee *tracee);

void tracee_read(const struct tracee *tracee, const void *address, void *words, size_t size);
void tracee_write(const struct tracee *tracee, u64 address, u64 word);

#endif /* SOFTPT_TRACEE_H */
