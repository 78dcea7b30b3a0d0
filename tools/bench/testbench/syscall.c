// SPDX-License-Identifier: GPL-2.0
/* The program's system calls, which the signal handler makes for it. */
#include <sys/syscall.h>

#include "testbench.h"

static bool is_ours(int signal)
{
	return signal == SIGTRAP || signal == SIGSEGV || signal == SIGSYS || signal == SIGVTALRM;
}

void bench_syscall(struct spt_cache *cache, struct spt_regs *regs)
{
	u64 *gpr = regs->gpr;

	switch (gpr[SPT_RAX]) {
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
	case SYS_execve:
		bench_die("the program must not start threads or other programs");
	case SYS_exit_group:
		bench_report();
		break;
	case SYS_rt_sigaction:
		if (!is_ours(gpr[SPT_RDI]))
			break;
		gpr[SPT_RAX] = 0;
		return;
	case SYS_munmap:
	case SYS_mprotect:
		bench_forget_pages();
		spt_cache_invalidate(cache, gpr[SPT_RDI], gpr[SPT_RDI] + gpr[SPT_RSI] - 1);
		break;
	}
	host_make_syscall(regs);
}
