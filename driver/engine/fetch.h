/* SPDX-License-Identifier: GPL-2.0 */
/* The current thread's code, registers and segments. */
#ifndef SOFTPT_ENGINE_FETCH_H
#define SOFTPT_ENGINE_FETCH_H

#include <linux/ptrace.h>

#include "../core/x86/insn.h"

/* The entry code sets orig_ax to -1 for all but system calls, and so does sigreturn. */
static inline bool spt_in_syscall(const struct pt_regs *regs)
{
	return regs->orig_ax != -1UL;
}

enum spt_mode spt_user_mode(const struct pt_regs *regs);
int spt_fetch(struct spt_insn *insn, const struct pt_regs *regs, u64 ip);
void spt_get_gprs(struct spt_regs *state, const struct pt_regs *regs);
void spt_set_gprs(struct pt_regs *regs, const struct spt_regs *state);
u64 spt_data_address(const struct spt_insn *insn, const struct pt_regs *regs, u64 ip, bool store);
u64 spt_stack_address(const struct pt_regs *regs);

#endif /* SOFTPT_ENGINE_FETCH_H */
