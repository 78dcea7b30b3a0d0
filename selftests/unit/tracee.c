// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracee.h"

/* The arithmetic flags and DF. The others show that the child is being stepped. */
#define PROGRAM_FLAGS	0xcd5ULL
#define AT(name)	offsetof(struct user_regs_struct, name)

const u8 tracee_end[] = { 0xcc };

static const u8 gpr_offsets[SPT_NR_REGS] = {
	AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
	AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
};

static long request(const struct tracee *tracee, int what, const void *address, void *data)
{
	long result;

	errno = 0;
	result = ptrace(what, tracee->pid, address, data);
	if (errno)
		err(1, "ptrace(%d)", what);
	return result;
}

static int wait_for_signal(const struct tracee *tracee)
{
	int status;

	if (waitpid(tracee->pid, &status, 0) < 0 || !WIFSTOPPED(status))
		errx(1, "the child is gone; this test needs the right to use ptrace");
	return WSTOPSIG(status);
}

static u64 *raw_gpr(struct user_regs_struct *raw, unsigned int reg)
{
	return (u64 *)((u8 *)raw + gpr_offsets[reg]);
}

void tracee_share_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

void tracee_call(struct tracee *tracee, u64 function, u64 gs_base)
{
	static u64 stack[512];
	u64 *top = &stack[ARRAY_SIZE(stack) - 1];

	*top = (u64)tracee_end;
	*tracee = (struct tracee){ .pid = fork(), .regs.ip = function };
	tracee->regs.gs_base = gs_base;
	if (tracee->pid < 0)
		err(1, "fork");
	if (!tracee->pid) {
		if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && !ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			raise(SIGSTOP);
		_exit(1);
	}
	wait_for_signal(tracee);
	request(tracee, PTRACE_GETREGS, NULL, &tracee->raw);
	tracee->regs.gpr[SPT_RSP] = (u64)top;
}

void tracee_kill(struct tracee *tracee)
{
	kill(tracee->pid, SIGKILL);
	waitpid(tracee->pid, NULL, 0);
}

bool tracee_step(struct tracee *tracee)
{
	struct user_regs_struct *raw = &tracee->raw, wanted = *raw;
	struct spt_regs *regs = &tracee->regs;
	siginfo_t info;
	int signal;

	for (unsigned int i = 0; i < SPT_NR_REGS; i++)
		*raw_gpr(&wanted, i) = regs->gpr[i];
	wanted.rip = regs->ip;
	wanted.gs_base = regs->gs_base;
	wanted.eflags = (raw->eflags & ~PROGRAM_FLAGS) | regs->flags;
	wanted.orig_rax = -1;
	if (memcmp(&wanted, raw, sizeof(wanted)))
		request(tracee, PTRACE_SETREGS, NULL, &wanted);

	request(tracee, PTRACE_SINGLESTEP, NULL, NULL);
	signal = wait_for_signal(tracee);

	request(tracee, PTRACE_GETREGS, NULL, raw);
	for (unsigned int i = 0; i < SPT_NR_REGS; i++)
		regs->gpr[i] = *raw_gpr(raw, i);
	regs->ip = raw->rip;
	regs->gs_base = raw->gs_base;
	regs->flags = raw->eflags & PROGRAM_FLAGS;
	if (signal == SIGTRAP)
		return true;
	request(tracee, PTRACE_GETSIGINFO, NULL, &info);
	tracee->fault_address = (u64)info.si_addr;
	return false;
}

void tracee_read(const struct tracee *tracee, const void *address, void *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof(long); i++)
		((long *)words)[i] = request(tracee, PTRACE_PEEKDATA, (const long *)address + i,
					     NULL);
}

void tracee_write(const struct tracee *tracee, u64 address, u64 word)
{
	request(tracee, PTRACE_POKEDATA, (void *)address, (void *)word);
}
