// SPDX-License-Identifier: GPL-2.0
/*
 * One step of a system call: report the instruction that has run, and decode the next.
 *
 * exc_debug_kernel() runs as an NMI does, over code that may hold any lock. It can still write
 * packets, because only this module touches an encoder, always with interrupts off, and such
 * code of ours is never stepped. perf_aux_output_end() is meant to be called from an NMI.
 */
#include <linux/uaccess.h>
#include <asm/msr.h>

#include "../compat/kernel_text.h"
#include "../stats.h"
#include "dispatch.h"
#include "kernel_step.h"

/* A step takes microseconds, so these keep well clear of the lockup detectors. */
#define MAX_IRQS_OFF_STEPS	BIT(15)
#define MAX_RESCHED_STEPS	BIT(17)
/* A loop that retries until it is quick enough may never end while it is stepped. */
#define MAX_STEPS		BIT(22)

#define STEPS_PER_TIME_POINT	64

static int fetch(struct spt_insn *insn, unsigned long ip)
{
	size_t size = min_t(size_t, SPT_INSN_MAX, PAGE_SIZE - offset_in_page(ip));
	u8 bytes[SPT_INSN_MAX];
	int err;

	/* The next page may not be mapped, and a fault here would change CR2. */
	err = copy_from_kernel_nofault(bytes, (void *)ip, size) ?:
	      spt_insn_decode(insn, bytes, size, SPT_MODE_64);
	if (err != -ENODATA)
		return err;
	return copy_from_kernel_nofault(bytes, (void *)ip, SPT_INSN_MAX) ?:
	       spt_insn_decode(insn, bytes, SPT_INSN_MAX, SPT_MODE_64);
}

static bool is_swapgs(const struct spt_insn *insn)
{
	return insn->map == 1 && insn->opcode == 1 && insn->modrm == 0xf8;
}

/* Decode what comes before the next trap, and say when it can be stepped. */
static enum spt_next_step fetch_step(struct spt_stepper *s)
{
	unsigned long ip = s->ip;
	struct spt_insn *insn;

	/* Code below the kernel's image is the firmware's, such as EFI's runtime services. */
	if (ip < __START_KERNEL_map)
		return SPT_STEP_AFTER_SWITCH;

	s->nr_insns = 0;
	do {
		insn = &s->insn[s->nr_insns++];
		if (fetch(insn, ip))
			return SPT_STEP_AFTER_SWITCH;
		/*
		 * Each fork and exec swaps GS, with interrupts off. For the rest we send no
		 * interrupt: while it is pending, KVM would never get into its guest.
		 */
		if (!spt_insn_steps_in_kernel(insn))
			return is_swapgs(insn) ? SPT_STEP_WITH_IRQS : SPT_STEP_AFTER_SWITCH;
		ip += insn->len;
	} while (spt_insn_may_delay_trap(insn) && s->nr_insns < ARRAY_SIZE(s->insn));
	return SPT_STEP_NOW;
}

/* Is this our code, or a function that it has called? */
static bool is_driver_work(struct spt_stepper *s, const struct pt_regs *regs, bool own_text)
{
	if (own_text)
		s->own_sp = max(s->own_sp, regs->sp);
	else if (regs->sp > s->own_sp)
		s->own_sp = 0;
	return s->own_sp;
}

static enum spt_next_step cut_trace(struct spt_stepper *s, enum spt_next_step until)
{
	s->own_sp = 0;
	spt_clients_call_cut();
	return until;
}

static enum spt_next_step plan_step(struct spt_stepper *s, const struct pt_regs *regs)
{
	bool own_text = within_module(regs->ip, THIS_MODULE);
	bool irqs_on = regs->flags & X86_EFLAGS_IF;
	enum spt_next_step next;

	s->ip = regs->ip;
	s->marker = NULL;
	/* This also ends the stepping at our sched_switch probe, before the stacks change. */
	if (own_text && !irqs_on)
		return SPT_STEP_WITH_IRQS;

	s->irqs_off_steps = irqs_on ? 0 : s->irqs_off_steps + 1;
	s->resched_steps = tif_need_resched() ? s->resched_steps + 1 : 0;
	if (s->irqs_off_steps > MAX_IRQS_OFF_STEPS)
		return cut_trace(s, SPT_STEP_WITH_IRQS);
	if (++s->steps > MAX_STEPS || s->resched_steps > MAX_RESCHED_STEPS) {
		s->steps = 0;
		return cut_trace(s, SPT_STEP_AFTER_SWITCH);
	}
	next = fetch_step(s);
	if (next != SPT_STEP_NOW)
		return next == SPT_STEP_AFTER_SWITCH ? cut_trace(s, next) : next;

	/* A decoder has no reliable copy of BPF programs, trampolines and kprobes' slots. */
	s->visible = !is_driver_work(s, regs, own_text) && spt_compat_is_kernel_text(s->ip);
	return SPT_STEP_NOW;
}

/* KASAN knows nothing of what the CPU puts on a stack. */
static noinline __no_sanitize_address void write_stack(unsigned long *word, unsigned long value)
{
	WRITE_ONCE(*word, value);
}

/*
 * Handlers run without the trap flag, and leave no sign but their frame below the stack
 * pointer. With interrupts on, nothing else can be kept there. We are on an IST stack.
 */
static void place_marker(struct spt_stepper *s, const struct pt_regs *regs)
{
	struct pt_regs *frame = (struct pt_regs *)ALIGN_DOWN(regs->sp, 16) - 1;

	if (!(regs->flags & X86_EFLAGS_IF))
		return;
	s->marker = &frame->flags;
	write_stack(s->marker, 0);
}

static bool can_reach(const struct spt_insn *insn, unsigned long ip, unsigned long next)
{
	unsigned long after = ip + insn->len;

	switch (insn->class) {
	case SPT_JCC:
	case SPT_LOOP:
		return next == after || next == after + insn->imm;
	case SPT_JMP:
	case SPT_CALL:
		return next == after + insn->imm;
	case SPT_JMP_INDIRECT:
	case SPT_CALL_INDIRECT:
	case SPT_RET:
	case SPT_IRET:
		return true;
	case SPT_INT:
	case SPT_INT3:
		/* A kprobe or a patch. The trap comes an instruction after wherever it returns. */
		return false;
	default:
		return next == after;
	}
}

static void retire(struct spt_flow *flow, const struct spt_insn *insn, unsigned long ip,
		   unsigned long next)
{
	spt_flow_retire(flow, spt_flow_classify(insn, next != ip + insn->len), ip, next,
			SPT_MODE_64);
}

/* Returns how many of @s->insn have retired, or -1 if the thread has gone elsewhere. */
static int count_retired(const struct spt_stepper *s, unsigned long next)
{
	unsigned long ip = s->ip;
	unsigned int i;

	for (i = 0; i < s->nr_insns; ip += s->insn[i++].len) {
		if (next == ip && s->insn[i].flags & SPT_INSN_REP)
			return i;
		if (can_reach(&s->insn[i], ip, next))
			return i + 1;
	}
	return -1;
}

static void report_step(struct spt_stepper *s, struct spt_flow *flow, int retired,
			unsigned long next, u64 now)
{
	unsigned long ip = s->ip;
	int i;

	if (s->marker && READ_ONCE_NOCHECK(*s->marker))
		spt_flow_interrupt(flow, s->tsc);
	if (retired < 0) {
		/* An exception's fix-up, most often. */
		spt_flow_interrupt(flow, now);
		return;
	}

	spt_flow_resume(flow, ip, SPT_MODE_64, now);
	if (!(s->steps % STEPS_PER_TIME_POINT))
		spt_flow_time(flow, now, false);
	for (i = 0; i < retired; ip += s->insn[i++].len)
		retire(flow, &s->insn[i], ip, i == retired - 1 ? next : ip + s->insn[i].len);
}

/* Forget the last instruction, since the call has run without the trap flag. */
void spt_stepper_reset(struct spt_stepper *s)
{
	s->nr_insns = 0;
	s->visible = false;
	s->marker = NULL;
}

/**
 * spt_stepper_begin() - get ready to step from where an interrupt or a fault will return to
 * @s: of the current thread's call
 * @regs: that handler's frame
 *
 * Context: An interrupt.
 * Return: SPT_STEP_NOW if the caller is to set the trap flag in @regs.
 */
enum spt_next_step spt_stepper_begin(struct spt_stepper *s, const struct pt_regs *regs)
{
	spt_stepper_reset(s);
	if (!spt_clients_follow_call(s->nr, NULL))
		return SPT_STEP_AFTER_SWITCH;
	return plan_step(s, regs);
}

/**
 * spt_stepper_trap() - report what has run since the last trap
 * @s: of the current thread's call
 * @regs: of the trap
 *
 * Context: The die notifier, in kernel mode, so like an NMI.
 * Return: SPT_STEP_NOW if the caller is to set the trap flag in @regs, which POPF and IRET clear.
 */
enum spt_next_step spt_stepper_trap(struct spt_stepper *s, struct pt_regs *regs)
{
	int retired = count_retired(s, regs->ip);
	bool visible = s->visible;
	struct spt_flow flow = {};
	enum spt_next_step next;
	u64 now = rdtsc();

	/* Clear the flag in what PUSHF has saved, or a POPF could set it after we have stopped. */
	if (retired > 0 && s->insn[retired - 1].class == SPT_PUSHF)
		write_stack((unsigned long *)regs->sp,
			    regs->flags & ~(X86_EFLAGS_TF | X86_EFLAGS_RF));

	spt_stat_add(SPT_STAT_KERNEL_STEPS, 1);
	if (!spt_clients_follow_call(s->nr, &flow))
		return SPT_STEP_AFTER_SWITCH;
	if (visible)
		report_step(s, &flow, retired, regs->ip, now);
	s->tsc = now;

	next = plan_step(s, regs);
	if (next == SPT_STEP_NOW)
		place_marker(s, regs);
	if (visible && (next != SPT_STEP_NOW || !s->visible))
		spt_flow_interrupt(&flow, now);
	return next;
}
