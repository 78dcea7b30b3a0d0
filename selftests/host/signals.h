/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Signals in place of the kernel's entries, for threads of this process that run a cache. SIGTRAP
 * is an INT3 or a single step, SIGSEGV a full log, and SIGSYS, by syscall user dispatch, a system
 * call that has not been made. SIGVTALRM is an interrupt.
 */
#ifndef SOFTPT_HOST_SIGNALS_H
#define SOFTPT_HOST_SIGNALS_H

#include <signal.h>

#include "host.h"

/* An instruction that runs in place, under the trap flag. */
struct host_step {
	u64 ip;		/* 0 if there is none */
	struct spt_retired insn;
};

/*
 * Runs with all signals blocked, and may change @regs, the GS base included. If it returns true,
 * the thread's system calls raise SIGSYS from then on.
 */
typedef bool host_handler_t(int signal, const siginfo_t *info, struct spt_regs *regs);

void host_catch_signals(host_handler_t *handler);
/* Each thread calls this before its first signal. */
void host_catch_syscalls(void);

/*
 * With host_switch_on_signal() as the handler, host_run() is a coroutine: it runs from @regs up to
 * the next signal, which it returns. A fault's address goes to @address. The vector registers are
 * the caller's, and may change between two calls.
 */
host_handler_t host_switch_on_signal;
int host_run(struct spt_regs *regs, u64 *address);

enum spt_leave_cause host_leave_cause(int signal);

/* Make the system call that @regs ask for, with the IP already past the SYSCALL. */
void host_make_syscall(struct spt_regs *regs);

/* Returns false for SYSCALL, PUSHF and REP strings, which the trap flag would disturb. */
bool host_start_step(struct host_step *step, struct spt_regs *regs);
/* At the next signal. An interrupt can only come before the instruction, as SIGTRAP goes first. */
void host_end_step(struct host_step *step, int signal, struct spt_regs *regs,
		   struct spt_flow *flow);

/* Sets no errno, which belongs to the program. */
static inline long raw_syscall(long nr, long a, long b, long c, long d, long e, long f)
{
	register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;

	asm volatile("syscall" : "+a"(nr) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory");
	return nr;
}

#endif /* SOFTPT_HOST_SIGNALS_H */
