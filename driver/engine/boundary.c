// SPDX-License-Identifier: GPL-2.0
/*
 * Takes hold of a thread as it returns to user mode, and lets go when it is back.
 *
 * The user-return notifier runs after signals, rseq and ptrace have had their say.
 * The task work that it leaves behind runs before they next do. Whatever else can
 * see the registers comes after a context switch or a trap, and hooks.c has those.
 */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <asm/msr.h>

#include "../compat.h"
#include "../stats.h"
#include "../core/pt/encoder.h"
#include "../core/jit/cache.h"
#include "cpu.h"

/* A reader frees space with a mere store, so a stalled thread has to poll. */
#define STALL_MIN_NS	(100 * NSEC_PER_USEC)
#define STALL_MAX_NS	(20 * NSEC_PER_MSEC)

DEFINE_PER_CPU(struct spt_cpu, spt_cpu);

static void report(struct spt_cpu *cpu)
{
	spt_observers_report(&cpu->flow, cpu->sites);
}

/* One instruction, outside the cache. Each sample is due at one of these. */
void spt_retire(struct spt_cpu *cpu, struct spt_retired insn, const struct spt_site *site,
		u64 next, enum spt_mode mode)
{
	unsigned long sampled = insn.counts & cpu->sampled;
	unsigned int i;

	cpu->work->called_kernel = insn.transfer == SPT_FLOW_KERNEL;
	spt_flow_retire(&cpu->flow, insn, next, mode);
	for_each_set_bit(i, &sampled, SPT_NR_COUNTS) {
		if (cpu->flow.counts[i] > cpu->budget[i])
			continue;
		cpu->sites[i].ip = site->ip;
		cpu->sites[i].address = i == SPT_COUNT_LOADS ? site->load :
					i == SPT_COUNT_STORES ? site->store : 0;
	}
}

void spt_leave(struct spt_cpu *cpu, enum spt_entry entry)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct spt_encoder *enc = cpu->flow.enc;
	enum spt_hold hold = cpu->hold;
	bool ours = entry != SPT_ENTRY_OTHER, whole;

	lockdep_assert_irqs_disabled();

	if (!ours)
		spt_timers_release(cpu);

	/* First, because a report can take a sample, and that can call us again. */
	cpu->hold = SPT_NATIVE;
	switch (hold) {
	case SPT_NATIVE:
		return;
	case SPT_PARKED:
		if (regs->ip != cpu->parked_ip)
			spt_observers_gap();
		return;
	case SPT_STEPPING:
		ours &= cpu->stepper.own_trap_flag;
		whole = spt_step_leave(cpu, regs, entry == SPT_ENTRY_STEP);
		break;
	case SPT_IN_CACHE:
		whole = spt_translate_leave(cpu, regs, entry);
		break;
	}

	if (!whole) {
		spt_observers_gap();
	} else if (enc && !ours) {
		spt_enc_time(enc, rdtsc(), true);
		spt_enc_interrupt(enc);
	}
	report(cpu);
}

/* Have the thread come straight back, so that the work runs and we get another try. */
static void park(struct spt_cpu *cpu, const struct pt_regs *regs)
{
	if (spt_work_queue(cpu)) {
		cpu->parked_ip = regs->ip;
		cpu->hold = SPT_PARKED;
	}
	irq_work_queue(&cpu->bounce);
}

static void begin_flow(struct spt_cpu *cpu, const struct pt_regs *regs, const struct spt_plan *plan)
{
	/* The decoder has no code for the page that uprobes step in. */
	struct spt_encoder *enc = spt_in_uprobe_step() ? NULL : plan->enc;

	cpu->flow = (struct spt_flow){ .enc = plan->branches ? enc : NULL, .wanted = plan->counts };
	cpu->sampled = plan->sampled;
	if (plan->sampled)
		memcpy(cpu->budget, plan->budget, sizeof(cpu->budget));
	if (!enc)
		return;
	if (!enc->on || enc->ip != regs->ip)
		spt_enc_time(enc, rdtsc(), true);
	spt_enc_resume(enc, regs->ip, spt_user_mode(regs));
}

/* Returns true if it emulated a PTWRITE, and the thread is still to be dealt with. */
static bool enter(struct spt_cpu *cpu, struct pt_regs *regs, bool may_emulate)
{
	struct spt_plan plan;
	struct spt_insn insn;
	bool follow, ptwrite;

	spt_observers_plan(&plan);
	follow = spt_plan_follows(&plan);
	ptwrite = plan.ptwrite && spt_ptwrite_is_next(&insn, regs);
	if (plan.wait || (ptwrite && !may_emulate) ||
	    ((follow || ptwrite) && !spt_work_queue(cpu))) {
		park(cpu, regs);
		return false;
	}

	begin_flow(cpu, regs, &plan);
	if (ptwrite) {
		if (!spt_ptwrite_emulate(cpu, regs, &insn, plan.enc)) {
			park(cpu, regs);
			return false;
		}
		report(cpu);
		if (!signal_pending(current))
			return true;
		park(cpu, regs);
		return false;
	}
	if (!follow)
		return false;

	cpu->wants_work = false;
	if (!cpu->timers.steps_left && spt_translate_enter(cpu, regs, &plan)) {
		cpu->hold = SPT_IN_CACHE;
	} else {
		spt_step_enter(cpu, regs, &plan);
		cpu->hold = SPT_STEPPING;
	}
	return false;
}

static void on_user_return(struct user_return_notifier *notifier)
{
	struct spt_cpu *cpu = container_of(notifier, struct spt_cpu, notifier);
	struct pt_regs *regs = task_pt_regs(current);

	/* One PTWRITE at a time: a run of them must not keep interrupts off. */
	if (enter(cpu, regs, true))
		enter(cpu, regs, false);
	spt_timers_resume(cpu);
	if (cpu->work)
		set_thread_flag(TIF_NOTIFY_RESUME);
}

static void stall(u64 *delay)
{
	ktime_t timeout;

	if (!*delay)
		spt_stat_add(SPT_STAT_STALLS, 1);
	*delay = clamp(*delay * 2, STALL_MIN_NS, STALL_MAX_NS);
	timeout = ns_to_ktime(*delay);
	set_current_state(TASK_KILLABLE | TASK_NOLOAD | TASK_FREEZABLE);
	schedule_hrtimeout_range(&timeout, *delay / 4, HRTIMER_MODE_REL);
}

/* All that has to sleep. We hold no event meanwhile, so any of them can go away. */
void spt_boundary_work(struct spt_work *work)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct spt_cache_config config;
	struct spt_plan plan;
	/* Of all system calls, only this one comes back as if it were none. */
	bool sigreturn = work->called_kernel && regs->orig_ax == -1UL;
	bool translate;
	u64 delay = 0;

	spt_translate_finish(work);
	if (current->flags & PF_EXITING)
		return;
	spt_ptwrite_fault_in(work);

	for (;;) {
		local_irq_disable();
		spt_observers_plan(&plan);
		translate = spt_translate_config(&config, regs, &plan);
		if (sigreturn && !plan.wait && spt_plan_follows(&plan))
			translate &= !spt_timers_hold(this_cpu_ptr(&spt_cpu));
		local_irq_enable();
		if (fatal_signal_pending(current))
			return;
		if (!plan.wait)
			break;
		stall(&delay);
	}
	if (translate)
		spt_translate_prepare(&config, regs->ip);
}

void spt_engine_sync(void)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);

	/* An NMI returns to user mode without the notifier. */
	if (in_nmi())
		irq_work_queue(&cpu->bounce);
	else
		spt_leave(cpu, SPT_ENTRY_OTHER);
}

void spt_engine_watch(void)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);

	spt_leave(cpu, SPT_ENTRY_OTHER);
	if (!cpu->nr_events++)
		user_return_notifier_register(&cpu->notifier);
}

void spt_engine_unwatch(void)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);

	if (--cpu->nr_events)
		return;
	user_return_notifier_unregister(&cpu->notifier);
	spt_work_release(cpu);
}

static void do_nothing(struct irq_work *bounce)
{
}

void spt_boundary_init(void)
{
	int i;

	for_each_possible_cpu(i) {
		struct spt_cpu *cpu = per_cpu_ptr(&spt_cpu, i);

		cpu->notifier.on_user_return = on_user_return;
		init_irq_work(&cpu->bounce, do_nothing);
	}
}

void spt_boundary_exit(void)
{
	int i;

	for_each_possible_cpu(i)
		irq_work_sync(&per_cpu(spt_cpu, i).bounce);
}
