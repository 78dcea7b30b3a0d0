// SPDX-License-Identifier: GPL-2.0
#include <asm/hwcap2.h>
#include <err.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "signals.h"

#define STACK_SIZE	(256 << 10)
#define TRAP_FLAG	0x100
#define RESTORER_FLAG	0x04000000
#define RESTORER_SIZE	16

static const u8 context_index[SPT_NR_REGS] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static host_handler_t *user_handler;
static __thread __attribute__((__tls_model__("initial-exec"))) volatile char dispatch;

/* The call of host_run() that this thread is in. */
static __thread struct run {
	struct spt_regs *regs;
	struct spt_regs caller;
	bool started;
	int signal;
	u64 address;
} *volatile current_run;

/* The one place from which a system call is never dispatched to us. */
static __attribute__((__naked__)) void restorer(void)
{
	asm("mov $15, %eax; syscall; .fill 16, 1, 0xcc");	/* rt_sigreturn */
}

/* A signal neither saves nor changes the GS base, and the C library does not use it. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
	greg_t *gregs = ((ucontext_t *)context)->uc_mcontext.gregs;
	struct spt_regs regs = { .ip = gregs[REG_RIP], .flags = gregs[REG_EFL] };
	bool catches;

	dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
	for (int i = 0; i < SPT_NR_REGS; i++)
		regs.gpr[i] = gregs[context_index[i]];
	asm volatile("rdgsbase %0" : "=r"(regs.gs_base));

	catches = user_handler(signal, info, &regs);

	asm volatile("wrgsbase %0" : : "r"(regs.gs_base));
	for (int i = 0; i < SPT_NR_REGS; i++)
		gregs[context_index[i]] = regs.gpr[i];
	gregs[REG_RIP] = regs.ip;
	gregs[REG_EFL] = regs.flags;
	if (catches)
		dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
}

void host_catch_signals(host_handler_t *handler)
{
	static const int signals[] = { SIGTRAP, SIGSEGV, SIGSYS, SIGVTALRM };
	/* The kernel's struct sigaction, as the C library would put in a restorer of its own. */
	struct {
		void *handler;
		unsigned long flags;
		void *restorer;
		u64 mask;
	} action = {
		on_signal, SA_SIGINFO | SA_ONSTACK | SA_RESTART | RESTORER_FLAG, restorer, ~0ULL,
	};

	if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
		errx(1, "this needs a CPU with FSGSBASE");
	user_handler = handler;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		raw_syscall(SYS_rt_sigaction, signals[i], (long)&action, 0, sizeof(u64), 0, 0);
}

void host_catch_syscalls(void)
{
	stack_t stack = { .ss_sp = host_alloc(STACK_SIZE), .ss_size = STACK_SIZE };

	if (sigaltstack(&stack, NULL))
		err(1, "cannot set a signal stack");
	if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, restorer, RESTORER_SIZE,
		  &dispatch))
		errx(1, "syscall user dispatch is missing; it needs Linux 5.11");
}

bool host_switch_on_signal(int signal, const siginfo_t *info, struct spt_regs *regs)
{
	struct run *run = current_run;

	if (run && run->started) {
		*run->regs = *regs;
		*regs = run->caller;
		run->signal = signal;
		run->address = (u64)info->si_addr;
		current_run = NULL;
	} else if (run && signal == SIGTRAP) {
		run->caller = *regs;
		*regs = *run->regs;
		run->started = true;
	} else if (signal != SIGVTALRM) {
		warnx("signal %d at %#llx, for the address %p", signal, regs->ip, info->si_addr);
		abort();
	}
	return current_run && run->started;
}

int host_run(struct spt_regs *regs, u64 *address)
{
	struct run run = { regs };

	current_run = &run;
	asm volatile("int3" ::: "memory");
	current_run = NULL;
	*address = run.address;
	return run.signal;
}

enum spt_leave_cause host_leave_cause(int signal)
{
	return signal == SIGSYS ? SPT_CAUSE_SYSCALL :
	       signal == SIGTRAP ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT;
}

/* A change to the signal mask or stack lasts only until the handler returns. */
void host_make_syscall(struct spt_regs *regs)
{
	u64 *gpr = regs->gpr;

	gpr[SPT_RAX] = raw_syscall(gpr[SPT_RAX], gpr[SPT_RDI], gpr[SPT_RSI], gpr[SPT_RDX],
				   gpr[SPT_R10], gpr[SPT_R8], gpr[SPT_R9]);
	gpr[SPT_RCX] = regs->ip;
	gpr[SPT_R11] = regs->flags;
}

bool host_start_step(struct host_step *step, struct spt_regs *regs)
{
	struct spt_insn insn;
	bool taken;

	if (spt_insn_decode(&insn, (const u8 *)regs->ip, SPT_INSN_MAX, SPT_MODE_64) ||
	    insn.class == SPT_SYSCALL || insn.class == SPT_PUSHF || insn.flags & SPT_INSN_REP)
		return false;
	taken = (insn.class == SPT_JCC || insn.class == SPT_LOOP) &&
		spt_insn_taken(&insn, regs->flags, regs->gpr[SPT_RCX]);
	*step = (struct host_step){ regs->ip, spt_flow_classify(&insn, taken) };
	regs->flags |= TRAP_FLAG;
	return true;
}

void host_end_step(struct host_step *step, int signal, struct spt_regs *regs,
		   struct spt_flow *flow)
{
	if (signal == SIGTRAP)
		spt_flow_retire(flow, step->insn, step->ip, regs->ip, SPT_MODE_64);
	regs->flags &= ~TRAP_FLAG;
	step->ip = 0;
}
