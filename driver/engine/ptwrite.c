// SPDX-License-Identifier: GPL-2.0
/* Emulates PTWRITE, which is the one instruction that softpt runs for a program. */
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "../core/pt/encoder.h"
#include "cpu.h"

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

/* Returns false if the operand is not in memory; the work will see to that. */
bool spt_ptwrite_emulate(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_insn *insn,
			 struct spt_encoder *enc)
{
	unsigned int size = insn->rex & SPT_REX_W ? 8 : 4;
	struct spt_site site = { .ip = regs->ip };
	struct spt_cpu_state state;
	u64 payload = 0;

	if (insn->flags & SPT_INSN_MEM) {
		site.load = spt_data_address(insn, regs, regs->ip, false);
		if (copy_from_user_nofault(&payload, u64_to_user_ptr(site.load), size)) {
			cpu->work->fault_in = site.load;
			cpu->work->fault_size = size;
			return false;
		}
	} else {
		spt_get_gprs(&state, regs);
		payload = state.gpr[(insn->modrm & 7) | (insn->rex & SPT_REX_B ? 8 : 0)];
	}

	if (enc) {
		spt_enc_time(enc, rdtsc(), true);
		spt_enc_ptwrite(enc, regs->ip, payload, size);
	}
	regs->ip += insn->len;
	regs->flags &= ~X86_EFLAGS_RF;
	spt_retire(cpu, spt_flow_classify(insn, false), &site, regs->ip, insn->mode);

	/* Somebody is stepping the thread, and expects a trap. */
	if (regs->flags & X86_EFLAGS_TF)
		send_fault(SIGTRAP, TRAP_TRACE, regs->ip);
	return true;
}

/* Do what the page fault would have done. */
void spt_ptwrite_fault_in(const struct spt_work *work)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct k_sigaction *action = &sighand->action[SIGSEGV - 1];

	if (!work->fault_size ||
	    !fault_in_readable(u64_to_user_ptr(work->fault_in), work->fault_size))
		return;

	/* Only force_sig() gets past a mask, but it takes no address. */
	if (sigismember(&current->blocked, SIGSEGV) || READ_ONCE(action->sa.sa_handler) == SIG_IGN)
		force_sig(SIGSEGV);
	else
		send_fault(SIGSEGV, SEGV_MAPERR, work->fault_in);
}
