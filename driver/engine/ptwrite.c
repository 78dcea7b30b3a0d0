// SPDX-License-Identifier: GPL-2.0
/* Emulates PTWRITE, which is the one instruction that softpt runs for a program. */
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "fetch.h"
#include "ptwrite.h"
#include "retire.h"

/* With interrupts off and native @regs. @insn gets the instruction. */
bool spt_ptwrite_is_next(struct spt_insn *insn, const struct pt_regs *regs)
{
	return !spt_fetch(insn, regs, regs->ip) && insn->class == SPT_PTWRITE;
}

static void send_fault(int signal, int code, u64 address)
{
	struct kernel_siginfo info;

	clear_siginfo(&info);
	info.si_signo = signal;
	info.si_code = code;
	info.si_addr = u64_to_user_ptr(address);
	send_sig_info(signal, &info, current);
}

/**
 * spt_ptwrite_emulate() - run and retire a PTWRITE
 * @regs: the current thread's native registers
 * @insn: from spt_ptwrite_is_next()
 *
 * Context: The user-return notifier, with the task work queued.
 * Return: false if the operand is not in memory; the task work will see to that.
 */
bool spt_ptwrite_emulate(struct pt_regs *regs, const struct spt_insn *insn)
{
	unsigned int size = insn->rex & SPT_REX_W ? 8 : 4;
	struct spt_site site = { .ip = regs->ip };
	struct spt_regs state;
	u64 payload = 0;

	if (insn->flags & SPT_INSN_MEM) {
		site.load = spt_data_address(insn, regs, regs->ip, false);
		if (copy_from_user_nofault(&payload, u64_to_user_ptr(site.load), size)) {
			spt_task_work_deferred()->fault_in = site.load;
			spt_task_work_deferred()->fault_size = size;
			return false;
		}
	} else {
		spt_get_gprs(&state, regs);
		payload = state.gpr[(insn->modrm & 7) | (insn->rex & SPT_REX_B ? 8 : 0)];
	}

	spt_run_save_regs(regs);
	spt_flow_ptwrite(spt_run_flow(), regs->ip, payload, size, rdtsc());
	regs->ip += insn->len;
	regs->flags &= ~X86_EFLAGS_RF;
	spt_run_retire(spt_flow_classify(insn, false), &site, regs->ip, insn->mode);

	/* Somebody is stepping the thread, and expects a trap. */
	if (regs->flags & X86_EFLAGS_TF)
		send_fault(SIGTRAP, TRAP_TRACE, regs->ip);
	return true;
}

/*
 * In the task work: do what the page fault on the operand would have done, if spt_ptwrite_emulate()
 * could not read it. This sleeps for as long as a userfaultfd or FUSE server likes.
 */
void spt_ptwrite_fault_in(const struct spt_deferred *deferred)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct k_sigaction *action = &sighand->action[SIGSEGV - 1];
	bool unreadable;

	/* So that rmmod is refused meanwhile, and does not hang in spt_task_work_exit(). */
	if (!deferred->fault_size || !try_module_get(THIS_MODULE))
		return;
	unreadable = fault_in_readable(u64_to_user_ptr(deferred->fault_in), deferred->fault_size);
	module_put(THIS_MODULE);
	if (!unreadable)
		return;

	/* Only force_sig() gets past a mask, but it takes no address. */
	if (sigismember(&current->blocked, SIGSEGV) || READ_ONCE(action->sa.sa_handler) == SIG_IGN)
		force_sig(SIGSEGV);
	else
		send_fault(SIGSEGV, SEGV_MAPERR, deferred->fault_in);
}
