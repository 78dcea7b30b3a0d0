// SPDX-License-Identifier: GPL-2.0
/*
 * The step engine: decode the next instruction, let it run under the trap flag,
 * and see at the next entry to the kernel whether it has.
 *
 * An instruction that enters the kernel runs without the flag, so no system call
 * ever sees it: not in R11, a signal frame or a child.
 */
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "../compat.h"
#include "../stats.h"
#include "../core/pt/encoder.h"
#include "cpu.h"

#define DATA_COUNTS	(BIT(SPT_COUNT_LOADS) | BIT(SPT_COUNT_STORES))

/* MOV SS delays the trap by an instruction. Some hypervisors do that for PAUSE and CPUID. */
static bool may_delay_trap(const struct spt_insn *insn)
{
	if (insn->encoding != SPT_LEGACY)
		return false;
	return insn->class == SPT_MOV_SS || (insn->map == 1 && insn->opcode == 0xa2) ||
	       (!insn->map && insn->opcode == 0x90 && insn->len == 2);
}

static bool enters_kernel(const struct spt_pending *pending)
{
	return pending->insn.transfer == SPT_FLOW_KERNEL;
}

static u64 wrap_ip(u64 ip, unsigned int bytes)
{
	return ip & GENMASK_ULL(8 * bytes - 1, 0);
}

static void expect(struct spt_pending *pending, const struct spt_insn *insn,
		   const struct pt_regs *regs, u64 ip)
{
	bool direct = insn->class == SPT_JMP || insn->class == SPT_CALL;

	if (insn->class == SPT_JCC || insn->class == SPT_LOOP)
		direct = spt_insn_taken(insn, regs->flags, regs->cx);

	pending->site.ip = ip;
	pending->insn = spt_flow_classify(insn, direct);
	pending->class = insn->class;
	pending->repeats = insn->flags & SPT_INSN_REP;
	pending->next = direct ? wrap_ip(ip + insn->len + insn->imm, insn->op_bytes) :
				 ip + insn->len;
}

void spt_step_enter(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_plan *plan)
{
	struct spt_stepper *stepper = &cpu->stepper;
	struct spt_pending *pending = NULL;
	struct spt_insn insn;
	u64 ip = regs->ip;

	stepper->sp = regs->sp;
	stepper->fallback = !plan->step;
	stepper->nr = 0;

	/* If we cannot read it, the CPU will fault on it, and we try again after that. */
	while (stepper->nr < SPT_MAX_PENDING && !spt_fetch(&insn, regs, ip)) {
		pending = &stepper->pending[stepper->nr++];
		expect(pending, &insn, regs, ip);
		/* A REP string keeps the addresses of its first iteration. */
		if (plan->sampled & DATA_COUNTS && stepper->unfinished != ip) {
			pending->site.load = spt_data_address(&insn, regs, ip, false);
			pending->site.store = spt_data_address(&insn, regs, ip, true);
		}
		if (!may_delay_trap(&insn))
			break;
		ip = pending->next;
	}

	if (pending && enters_kernel(pending)) {
		stepper->own_trap_flag = false;
		/* We hear of it only when the call sleeps or is over. */
		if (cpu->flow.enc)
			spt_enc_time(cpu->flow.enc, rdtsc(), true);
	} else {
		stepper->own_trap_flag = !(regs->flags & X86_EFLAGS_TF);
		regs->flags |= X86_EFLAGS_TF;
	}
}

static void retire(struct spt_cpu *cpu, const struct spt_pending *pending, u64 next,
		   enum spt_mode mode)
{
	struct spt_encoder *enc = cpu->flow.enc;
	enum spt_transfer transfer = pending->insn.transfer;

	/* A decoder gives a time to the packet after it, and these have none. */
	if (enc && transfer != SPT_FLOW_NONE && transfer != SPT_FLOW_JUMP &&
	    transfer != SPT_FLOW_CALL && transfer != SPT_FLOW_KERNEL)
		spt_enc_time(enc, rdtsc(), false);
	if (enc && pending->class == SPT_RDTSC)
		spt_enc_time(enc, rdtsc(), true);

	spt_retire(cpu, pending->insn, &pending->site, next, mode);
}

/* A system call can come back to its own address, but sigreturn does so on another stack. */
static bool has_entered_kernel(const struct pt_regs *regs, u64 ip, u64 sp)
{
	return regs->ip != ip || regs->sp != sp || regs->orig_ax != -1UL;
}

/* The translate engine let the thread go at a SYSCALL. */
void spt_step_syscall(struct spt_cpu *cpu, struct pt_regs *regs, u64 ip, u64 sp)
{
	const struct spt_insn insn = { .class = SPT_SYSCALL, .len = 2 };
	const struct spt_site site = { .ip = ip };

	if (has_entered_kernel(regs, ip, sp))
		spt_retire(cpu, spt_flow_classify(&insn, false), &site, 0, SPT_MODE_64);
}

/* Another thread could have seen the flag on this stack; it had no business looking. */
static void hide_pushed_flag(const struct pt_regs *regs)
{
	u8 __user *pushed = u64_to_user_ptr(spt_stack_address(regs) + 1);
	u8 byte;

	if (copy_from_user_nofault(&byte, pushed, 1))
		return;
	byte &= ~(X86_EFLAGS_TF >> 8);
	copy_to_user_nofault(pushed, &byte, 1);
}

static bool has_fixed_target(const struct spt_pending *pending)
{
	return pending->insn.transfer <= SPT_FLOW_CALL;
}

enum outcome { NOT_RUN, RETIRED, UNKNOWN };

static enum outcome judge(struct spt_stepper *stepper, const struct spt_pending *pending,
			  const struct pt_regs *regs, bool trapped)
{
	if (enters_kernel(pending)) {
		/* The decoder reads the code that a breakpoint has replaced. */
		if (pending->class == SPT_INT3 && (current->ptrace || spt_has_uprobes()))
			return NOT_RUN;
		return has_entered_kernel(regs, pending->site.ip, stepper->sp) ? RETIRED : NOT_RUN;
	}

	if (regs->ip == pending->site.ip) {
		if (pending->repeats)
			stepper->unfinished = regs->ip;
		if (pending->repeats || !trapped)
			return NOT_RUN;
	}
	/* With no trap, the kernel has emulated it. */
	if (regs->ip == pending->next && has_fixed_target(pending))
		return RETIRED;
	if (trapped && !has_fixed_target(pending))
		return RETIRED;
	/* A transaction aborts at the first trap, and goes on elsewhere. */
	return pending->class == SPT_IN_PLACE ? NOT_RUN : UNKNOWN;
}

bool spt_step_leave(struct spt_cpu *cpu, struct pt_regs *regs, bool trapped)
{
	struct spt_stepper *stepper = &cpu->stepper;
	const struct spt_pending *pending = stepper->pending, *last = pending + stepper->nr - 1;
	enum spt_mode mode = spt_user_mode(regs);
	enum outcome outcome = trapped ? UNKNOWN : NOT_RUN;
	bool flags_loaded = false;

	stepper->unfinished = 0;
	for (; pending < last && (trapped || regs->ip != pending->site.ip); pending++) {
		retire(cpu, pending, pending->next, cpu->flow.enc ? cpu->flow.enc->mode : mode);
		/* If the trap was not delayed after all, it is spent. */
		trapped &= regs->ip != pending->next;
		outcome = NOT_RUN;
	}

	if (pending == last)
		outcome = judge(stepper, last, regs, trapped);
	if (outcome == RETIRED) {
		retire(cpu, last, regs->ip, mode);
		flags_loaded = last->class == SPT_POPF || last->class == SPT_IRET;
		if (last->class == SPT_PUSHF && stepper->own_trap_flag)
			hide_pushed_flag(regs);
		spt_stat_add(SPT_STAT_STEPS, 1);
		spt_stat_add(SPT_STAT_FALLBACKS, stepper->fallback);
	}

	if (stepper->own_trap_flag && !flags_loaded)
		regs->flags &= ~X86_EFLAGS_TF;
	return outcome != UNKNOWN;
}
