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

#include "../compat/version.h"
#include "../stats.h"
#include "dispatch.h"
#include "fetch.h"
#include "retire.h"
#include "step.h"
#include "vdso.h"
#include "xol.h"

#define DATA_COUNTS	(BIT(SPT_COUNT_LOADS) | BIT(SPT_COUNT_STORES))

/**
 * struct pending_insn - an instruction that is about to run
 * @site: where it is
 * @next: where it goes on, if has_fixed_target()
 * @abort: where it goes on if it is an XBEGIN whose transaction aborts, else 0
 * @insn: what to report
 * @class: an enum spt_class
 * @repeats: it is a REP string, which traps after each iteration
 */
struct pending_insn {
	struct spt_site site;
	u64 next;
	u64 abort;
	struct spt_retired insn;
	u8 class;
	bool repeats;
};

/**
 * struct step_cpu - only this CPU uses it, with interrupts off
 * @pending: what will have run at the next trap
 * @nr: how many of @pending are valid; 0 if the instruction could not be read
 * @unread: it or one in its MOV SS shadow could not be read; @regs are then from before them
 * @native: the thread runs freely until it next enters the kernel, and that is a gap
 * @mode: that it runs in
 * @sp: before it
 * @own_trap_flag: we set the flag, not the program or a debugger
 * @fallback: the translate engine was asked for
 * @why: and why it was not used
 * @sampled: the counts that are sampled
 * @in_string: @pending[0] is a REP string that has yet to finish
 * @string_begun: and an iteration of it has run in place, so a breakpoint has seen it
 * @pid: of the thread that began it
 * @regs: before its first iteration, if any count is sampled
 */
struct step_cpu {
	struct pending_insn pending[SPT_MAX_SITES];
	unsigned int nr;
	bool unread;
	bool native;
	enum spt_mode mode;
	u64 sp;
	bool own_trap_flag;
	bool fallback;
	enum softpt_fallback why;
	u16 sampled;
	bool in_string;
	bool string_begun;
	pid_t pid;
	struct pt_regs regs;
};

static DEFINE_PER_CPU(struct step_cpu, step_cpu);

static bool is_xbegin(const struct spt_insn *insn)
{
	return insn->encoding == SPT_LEGACY && !insn->map && insn->opcode == 0xc7 &&
	       insn->modrm == 0xf8;
}

static bool enters_kernel(const struct pending_insn *pending)
{
	return pending->insn.transfer == SPT_FLOW_KERNEL;
}

static bool has_fixed_target(const struct pending_insn *pending)
{
	return pending->insn.transfer <= SPT_FLOW_CALL;
}

static u64 wrap_ip(u64 ip, unsigned int bytes)
{
	return ip & GENMASK_ULL(8 * bytes - 1, 0);
}

static void predict(struct pending_insn *pending, const struct spt_insn *insn,
		    const struct pt_regs *regs, u64 ip)
{
	bool direct = insn->class == SPT_JMP || insn->class == SPT_CALL;
	u64 after = ip + insn->len;

	if (insn->class == SPT_JCC || insn->class == SPT_LOOP)
		direct = spt_insn_taken(insn, regs->flags, regs->cx);

	pending->site.ip = ip;
	pending->insn = spt_flow_classify(insn, direct);
	pending->class = insn->class;
	pending->repeats = insn->flags & SPT_INSN_REP;
	pending->next = direct ? wrap_ip(after + insn->imm, insn->op_bytes) : after;
	pending->abort = is_xbegin(insn) ? after + insn->imm : 0;
}

/* Decode what can run from @regs before the next trap. Returns the last of it, or NULL. */
static const struct pending_insn *read_pending(struct step_cpu *step, const struct pt_regs *regs)
{
	struct pending_insn *pending = NULL;
	struct spt_insn insn;
	u64 ip = regs->ip;

	for (step->nr = 0; step->nr < SPT_MAX_SITES; ip = pending->next) {
		step->unread = spt_fetch(&insn, regs, ip);
		if (step->unread)
			break;
		pending = &step->pending[step->nr++];
		predict(pending, &insn, regs, ip);
		if (step->sampled & DATA_COUNTS) {
			pending->site.load = spt_data_address(&insn, &step->regs, ip, false);
			pending->site.store = spt_data_address(&insn, &step->regs, ip, true);
		}
		if (!spt_insn_may_delay_trap(&insn))
			break;
	}
	return pending;
}

static bool resumes_string(const struct step_cpu *step, const struct pt_regs *regs, u16 sampled)
{
	return step->in_string && step->pid == current->pid && step->sampled == sampled &&
	       step->pending[0].site.ip == regs->ip && step->sp == regs->sp;
}

/**
 * spt_step_enter() - let the current thread run one instruction
 * @regs: its registers
 * @plan: of this run
 * @why: the translate engine has refused it, unless the plan asks for steps
 *
 * Context: The user-return notifier, with the task work queued.
 */
void spt_step_enter(struct pt_regs *regs, const struct spt_plan *plan, enum softpt_fallback why)
{
	struct step_cpu *step = this_cpu_ptr(&step_cpu);
	u16 sampled = plan->demand.sampled;
	bool resumes = resumes_string(step, regs, sampled);
	const struct pending_insn *last;

	if (sampled) {
		/* A sample of a REP string has the registers from before its first iteration. */
		if (!resumes)
			step->regs = *regs;
		spt_run_save_regs(&step->regs);
	}
	step->string_begun &= resumes;
	step->pid = current->pid;
	step->sampled = sampled;
	step->mode = spt_user_mode(regs);
	step->sp = regs->sp;
	step->fallback = !plan->step;
	step->why = why;
	step->own_trap_flag = false;

	last = read_pending(step, regs);
	if (step->unread && !sampled)
		step->regs = *regs;
	step->native = last && !(regs->flags & X86_EFLAGS_TF) &&
		       spt_vdso_is_stuck(regs->ip, last->insn.counts & BIT(SPT_COUNT_LOADS));
	if (step->native || (step->string_begun && spt_xol_enter(regs, plan)))
		return;

	if (last && enters_kernel(last)) {
		/* The next hook comes only when the call sleeps or returns, so time it now. */
		spt_flow_time(spt_run_flow(), rdtsc(), true);
	} else if (!(regs->flags & X86_EFLAGS_TF)) {
		step->own_trap_flag = true;
		regs->flags |= X86_EFLAGS_TF;
		spt_trap_after_next_insn(regs);
	}
}

/* The thread runs in a cache, so its next step does not continue its last. */
void spt_step_forget(void)
{
	__this_cpu_write(step_cpu.in_string, false);
	spt_vdso_swap_ticks(0);
}

/* After spt_step_enter(): the bytes of code that can run before the next trap; 0 if that faults. */
size_t spt_step_size(void)
{
	const struct step_cpu *step = this_cpu_ptr(&step_cpu);
	size_t size = 0;
	unsigned int i;

	for (i = 0; i < step->nr; i++)
		size += step->pending[i].insn.len;
	return size;
}

/* False if the program or a debugger set the flag, or if nobody did. */
bool spt_step_owns_trap_flag(void)
{
	return __this_cpu_read(step_cpu.own_trap_flag);
}

static void retire_pending(const struct pending_insn *pending, u64 next, enum spt_mode next_mode)
{
	enum spt_transfer transfer = pending->insn.transfer;

	/* A decoder applies a timestamp to the next packet, and these transfers make none. */
	if (transfer != SPT_FLOW_NONE && transfer != SPT_FLOW_JUMP && transfer != SPT_FLOW_CALL &&
	    transfer != SPT_FLOW_KERNEL)
		spt_flow_time(spt_run_flow(), rdtsc(), false);
	if (pending->class == SPT_RDTSC)
		spt_flow_time(spt_run_flow(), rdtsc(), true);

	spt_run_retire(pending->insn, &pending->site, next, next_mode);
}

/* PUSHF has saved our flag. Only another thread that reads this stack can have seen it. */
static void hide_pushed_flag(const struct pt_regs *regs)
{
	u8 __user *pushed = u64_to_user_ptr(spt_stack_address(regs) + 1);
	u8 byte;

	if (copy_from_user_nofault(&byte, pushed, 1))
		return;
	byte &= ~(X86_EFLAGS_TF >> 8);
	copy_to_user_nofault(pushed, &byte, 1);
}

enum outcome { NOT_RUN, RETIRED, UNKNOWN };

static enum outcome find_outcome(struct step_cpu *step, const struct pending_insn *pending,
				 const struct pt_regs *regs, bool trapped)
{
	if (enters_kernel(pending)) {
		/* The decoder reads the code that a breakpoint has replaced. */
		if (pending->class == SPT_INT3 && (current->ptrace || spt_has_uprobes()))
			return NOT_RUN;
		return spt_has_entered_kernel(regs, pending->site.ip, step->sp) ? RETIRED : NOT_RUN;
	}
	/* Another thread has put a system call there. After an exec, nothing is ours to touch. */
	if (spt_in_syscall(regs))
		return UNKNOWN;

	if (regs->ip == pending->site.ip) {
		step->in_string = pending->repeats;
		step->string_begun |= pending->repeats && trapped;
		if (pending->repeats || !trapped)
			return NOT_RUN;
	}
	/* With no trap, the kernel has emulated it. */
	if (regs->ip == pending->next && has_fixed_target(pending))
		return RETIRED;
	if (trapped && !has_fixed_target(pending))
		return RETIRED;
	/* The trap aborts a transaction. If that swallowed it, one more instruction has run. */
	if (pending->abort)
		return regs->ip == pending->abort ? NOT_RUN : UNKNOWN;
	return pending->class == SPT_IN_PLACE ? NOT_RUN : UNKNOWN;
}

static void count_step(const struct step_cpu *step)
{
	spt_stat_add(SPT_STAT_STEPS, 1);
	if (!step->fallback)
		return;
	spt_stat_add(SPT_STAT_FALLBACKS, 1);
	spt_stat_add(SPT_STAT_FALLBACKS_BY_REASON + step->why, 1);
	spt_clients_note(SOFTPT_FALLBACKS);
	spt_clients_note(SOFTPT_FALLBACKS_BY_REASON + step->why);
}

/**
 * spt_step_leave() - report what has run since spt_step_enter(), and clear the trap flag
 * @regs: the current thread's registers
 * @trapped: a single-step trap has brought it in
 *
 * Context: spt_leave().
 * Return: false if instructions ran unseen.
 */
bool spt_step_leave(struct pt_regs *regs, bool trapped)
{
	struct step_cpu *step = this_cpu_ptr(&step_cpu);
	const struct pending_insn *pending = step->pending, *last;
	enum outcome outcome = trapped || spt_in_syscall(regs) ? UNKNOWN : NOT_RUN;
	bool flags_loaded = false;

	step->in_string = false;
	if (step->native)
		return false;
	spt_xol_leave(regs);
	/*
	 * Code that we could not read normally faults. But another thread, or the end of a page
	 * migration, may have mapped it before the CPU got there. Then we can read it now.
	 */
	if (step->unread && outcome == UNKNOWN)
		read_pending(step, &step->regs);

	last = pending + step->nr - 1;
	for (; pending < last && (trapped || regs->ip != pending->site.ip); pending++) {
		retire_pending(pending, pending->next, step->mode);
		/* If the trap came after this instruction, it says nothing of the next. */
		trapped &= regs->ip != pending->next;
		outcome = NOT_RUN;
	}

	if (pending == last)
		outcome = find_outcome(step, last, regs, trapped);
	if (outcome == RETIRED) {
		retire_pending(last, regs->ip, spt_user_mode(regs));
		flags_loaded = last->class == SPT_POPF || last->class == SPT_IRET;
		if (last->class == SPT_PUSHF && step->own_trap_flag)
			hide_pushed_flag(regs);
		/* Only a SYSCALL that we could not read runs with our flag, and saves it in R11. */
		if (last->class == SPT_SYSCALL && step->own_trap_flag && regs->r11 == regs->flags)
			regs->r11 &= ~X86_EFLAGS_TF;
		count_step(step);
	}

	if (step->own_trap_flag && !flags_loaded)
		regs->flags &= ~X86_EFLAGS_TF;
	return outcome != UNKNOWN;
}
