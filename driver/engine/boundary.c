// SPDX-License-Identifier: GPL-2.0
/*
 * Hands a thread to an engine as it returns to user mode, and takes it back at its next entry.
 *
 * arch_exit_to_user_mode_prepare() calls the user-return notifier with interrupts off, after
 * signals, rseq and ptrace have been handled. The task work that it queues runs before they
 * next are. Whatever else can see the registers comes after a context switch or a trap,
 * and hooks.c has those.
 *
 * For a thread in a cache, the work is queued but TIF_NOTIFY_RESUME is not set. get_signal()
 * runs it all the same, and so does resume_user_mode_work() before rseq. An entry that meets
 * neither these nor a hook comes straight back to the notifier, and the run can go on.
 */
#include <linux/irq_work.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/user-return-notifier.h>
#include <asm/msr.h>

#include "../mm/cache/log_fault.h"
#include "../stats.h"
#include "boundary.h"
#include "cached.h"
#include "code.h"
#include "dispatch.h"
#include "fetch.h"
#include "overhead.h"
#include "pkey.h"
#include "ptwrite.h"
#include "signal_defer.h"
#include "slowpath.h"
#include "step.h"
#include "vdso.h"

/**
 * struct boundary_cpu - only this CPU uses it, with interrupts off
 * @state: of the current thread
 * @awaiting_ip: where it is, while SPT_AWAITING_IPI
 * @awaiting_flags: and its flags
 * @notifier: needed while the CPU has clients, or the thread has key 0 from spt_pkey_grant()
 * @registered: @notifier is
 * @self_ipi: an interrupt that only ends the run; an NMI can queue it too
 */
struct boundary_cpu {
	enum spt_run_state state;
	u64 awaiting_ip;
	u64 awaiting_flags;
	struct user_return_notifier notifier;
	bool registered;
	struct irq_work self_ipi;
};

static DEFINE_PER_CPU(struct boundary_cpu, boundary_cpu);

/* The current thread's. Interrupts are off. */
enum spt_run_state spt_run_state(void)
{
	return __this_cpu_read(boundary_cpu.state);
}

static void update_notifier(void)
{
	struct boundary_cpu *cpu = this_cpu_ptr(&boundary_cpu);
	bool needed = spt_clients_present() || spt_pkey_is_granted();

	if (needed && !cpu->registered)
		user_return_notifier_register(&cpu->notifier);
	else if (!needed && cpu->registered)
		user_return_notifier_unregister(&cpu->notifier);
	cpu->registered = needed;
}

static void end_run(enum spt_trap trap)
{
	struct boundary_cpu *cpu = this_cpu_ptr(&boundary_cpu);
	struct pt_regs *regs = task_pt_regs(current);
	enum spt_run_state state = cpu->state;
	bool ours = trap != SPT_TRAP_OTHER, complete;

	lockdep_assert_irqs_disabled();

	if (!ours)
		spt_signals_restore();
	if (state == SPT_NATIVE || WARN_ON_ONCE(in_nmi()))
		return;

	/* First, because a report can take a sample, and that can call us again. */
	cpu->state = SPT_NATIVE;
	if (state == SPT_AWAITING_IPI) {
		/*
		 * If the IP has moved, the IPI came late and instructions ran unseen. If not, undo
		 * the RF that QEMU 10 sets at any interrupt, which would hide a breakpoint.
		 */
		if (regs->ip != cpu->awaiting_ip)
			spt_clients_gap();
		else
			regs->flags &= cpu->awaiting_flags | ~X86_EFLAGS_RF;
		return;
	}

	if (state == SPT_STEPPING) {
		ours &= trap == SPT_TRAP_INT3 || spt_step_owns_trap_flag();
		complete = spt_step_leave(regs, trap == SPT_TRAP_STEP);
	} else {
		complete = spt_cached_leave(regs, trap);
	}
	spt_stat_add(SPT_STAT_TRAPS, ours);
	if (!complete)
		spt_clients_gap();
	else if (!ours)
		spt_flow_interrupt(spt_run_flow(), rdtsc());
	spt_run_report();
}

/**
 * spt_leave() - make the current thread's registers native, and report what it has run
 * @trap: what has brought it into the kernel
 *
 * It does nothing if the thread is SPT_NATIVE. Otherwise it may write trace and samples.
 *
 * Context: Interrupts off, not NMI: the die notifier, a tracepoint, an IPI, a PMU
 * callback or the task work. So the run queue's lock or a perf context's may be held, and the
 * thread may be anywhere in a system call.
 */
void spt_leave(enum spt_trap trap)
{
	bool busy = spt_set_busy(true);

	/* A run in a cache leaves TIF_NOTIFY_RESUME clear, so that it can go on. */
	if (spt_run_state() == SPT_IN_CACHE)
		spt_task_work_arm();
	end_run(trap);
	spt_set_busy(busy);
}

/* spt_leave() for a timer interrupt or a context switch, which may count as our overhead. */
void spt_leave_preempted(void)
{
	if (spt_run_state() == SPT_IN_CACHE && !spt_in_syscall(task_pt_regs(current)))
		spt_overhead_note_preemption(spt_task_work_deferred());
	spt_leave(SPT_TRAP_OTHER);
}

/* Returns with interrupts off, as spt_task_work_queue() asks. */
static void spt_on_task_work(struct spt_deferred *deferred)
{
	const struct pt_regs *regs = task_pt_regs(current);
	bool ready, delayed = false;
	u64 since;

	local_irq_disable();
	spt_set_busy(true);
	spt_log_fault_unhide();
	ready = spt_in_syscall(regs) && spt_cached_is_ready(regs);
	end_run(SPT_TRAP_OTHER);
	spt_task_work_forget();
	spt_set_busy(false);
	local_irq_enable();

	/* If the trace then has no room after all, the notifier forces another entry. */
	if (!ready) {
		since = deferred->overhead_since ?: rdtsc();
		delayed = spt_slowpath(deferred) && spt_overhead_is_long(since);
	}

	local_irq_disable();
	/* With no client, nothing would clear these at a context switch. */
	if (spt_clients_present()) {
		spt_cached_resume(deferred);
		spt_vdso_swap_ticks(deferred->vdso_ticks);
		if (delayed)
			spt_overhead_save(deferred, since);
	}
	if (!spt_signals_deferred())
		spt_pkey_grant(regs);
	update_notifier();
}

/* Have the thread come straight back, so that the task work runs and we get another try. */
static void force_reentry(struct boundary_cpu *cpu, const struct pt_regs *regs)
{
	if (spt_task_work_queue(spt_on_task_work)) {
		spt_overhead_extend(spt_task_work_deferred());
		cpu->awaiting_ip = regs->ip;
		cpu->awaiting_flags = regs->flags;
		cpu->state = SPT_AWAITING_IPI;
	}
	irq_work_queue(&cpu->self_ipi);
}

static void start_engine(struct boundary_cpu *cpu, struct pt_regs *regs,
			 const struct spt_plan *plan)
{
	enum softpt_fallback why = SOFTPT_FALLBACK_SIGNALS;
	enum spt_entry entry = SPT_ENTRY_REFUSED;
	u64 ip = regs->ip;

	if (!spt_signals_deferred())
		entry = spt_cached_enter(regs, plan, &why);
	if (entry == SPT_ENTRY_DONE) {
		cpu->state = SPT_IN_CACHE;
		spt_step_forget();
	} else {
		spt_step_enter(regs, plan, why);
		cpu->state = SPT_STEPPING;
	}
	/* The interrupt comes before the first instruction, and the task work after it. */
	if (entry == SPT_ENTRY_BUSY ||
	    !spt_code_may_run(plan, ip, cpu->state == SPT_STEPPING ? spt_step_size() : 0))
		irq_work_queue(&cpu->self_ipi);
}

/* Returns true if it has only emulated a PTWRITE, so that a run is yet to be started. */
static bool start_run(struct boundary_cpu *cpu, struct pt_regs *regs, bool may_emulate)
{
	bool needs_engine, ptwrite;
	struct spt_plan plan;
	struct spt_insn insn;
	u64 now;

	spt_run_plan(&plan);
	needs_engine = spt_plan_needs_engine(&plan);
	ptwrite = plan.ptwrite && spt_ptwrite_is_next(&insn, regs);
	if (plan.wait || (ptwrite && !may_emulate) ||
	    ((needs_engine || ptwrite) && !spt_task_work_queue(spt_on_task_work)) ||
	    (ptwrite && !spt_code_may_run(&plan, regs->ip, insn.len))) {
		force_reentry(cpu, regs);
		return false;
	}

	now = rdtsc();
	spt_overhead_report(spt_run_flow(), now);
	spt_flow_resume(spt_run_flow(), regs->ip, spt_user_mode(regs), now);
	if (!ptwrite) {
		if (needs_engine)
			start_engine(cpu, regs, &plan);
		return false;
	}

	if (spt_ptwrite_emulate(regs, &insn)) {
		spt_run_report();
		/* __perf_event_overflow() warns if a sigtrap's work has not run by the next one. */
		if (!signal_pending(current) && !spt_task_work_others_queued())
			return true;
	}
	force_reentry(cpu, regs);
	return false;
}

static void return_to_user_mode(struct boundary_cpu *cpu, struct pt_regs *regs)
{
	bool ready = true;

	if (spt_pkey_is_granted()) {
		if (spt_pkey_revoke_before_user_mode())
			irq_work_queue(&cpu->self_ipi);
		update_notifier();
		if (!cpu->registered)
			return;
	}
	if (cpu->state == SPT_IN_CACHE) {
		if (spt_cached_continue(regs))
			return;
		ready = spt_cached_is_ready(regs);
		end_run(SPT_TRAP_OTHER);
		spt_signals_reset_starvation();
	}
	WARN_ON_ONCE(cpu->state != SPT_NATIVE);

	/* One PTWRITE at a time: a run of them must not keep interrupts off. */
	if (!ready)
		force_reentry(cpu, regs);
	else if (start_run(cpu, regs, true))
		start_run(cpu, regs, false);
	spt_overhead_forget();
	spt_signals_before_user_mode(cpu->state == SPT_STEPPING && spt_step_owns_trap_flag());
	if (cpu->state != SPT_IN_CACHE)
		spt_task_work_arm();
}

static void spt_on_user_return(struct user_return_notifier *notifier)
{
	spt_set_busy(true);
	return_to_user_mode(container_of(notifier, struct boundary_cpu, notifier),
			    task_pt_regs(current));
	spt_set_busy(false);
}

/*
 * Leave no state of the current thread on this CPU: what has to last goes into its task work. This
 * runs in the sched_switch tracepoint, under the run queue's lock.
 */
void spt_boundary_sched_out(void)
{
	unsigned int ticks;
	u64 since;

	spt_log_fault_unhide();
	if (!__this_cpu_read(boundary_cpu.registered))
		return;
	spt_leave_preempted();
	spt_set_busy(true);
	spt_clients_sched_out();
	spt_set_busy(false);
	/* Preempted between its task work and user mode, it is still waiting because of us. */
	since = spt_overhead_forget();
	if (since && task_is_running(current) && spt_task_work_try_queue(spt_on_task_work))
		spt_task_work_deferred()->overhead_since = since;
	spt_signals_reset_starvation();
	ticks = spt_vdso_swap_ticks(0);
	if (ticks && spt_task_work_try_queue(spt_on_task_work))
		spt_task_work_deferred()->vdso_ticks = ticks;
	if (spt_pkey_is_granted()) {
		spt_pkey_revoke();
		update_notifier();
		/* To grant it again, for the rseq update that follows a switch. */
		spt_task_work_try_queue(spt_on_task_work);
	}
	spt_task_work_arm();
	spt_task_work_forget();
}

/**
 * spt_engine_sync() - end the current run, if there is one, and report it
 *
 * Call it before any change to this CPU's events. An NMI may have interrupted the engines
 * themselves, so there it only sees that this happens before the thread goes on.
 *
 * Context: Interrupts off; as for spt_leave(), or an NMI.
 */
void spt_engine_sync(void)
{
	/* exc_nmi() returns to user mode without the notifier. */
	if (spt_is_reentered())
		irq_work_queue(&this_cpu_ptr(&boundary_cpu)->self_ipi);
	else
		spt_leave(SPT_TRAP_OTHER);
}

/*
 * spt_engine_sync() for a callback that only reads. Returns false if the run cannot end here, and
 * the caller has to use what was last reported: in an NMI, in a probe that interrupts the driver,
 * and in one between a trap and its hook, which alone knows what the trap means.
 */
bool spt_engine_sync_for_read(void)
{
	if (in_task() && spt_run_state() != SPT_NATIVE && !spt_in_syscall(task_pt_regs(current)))
		return false;
	if (!in_nmi() && spt_is_reentered())
		return false;
	spt_engine_sync();
	return !in_nmi();
}

/* From pmu->add(). The current run was planned without this client, so it ends first. */
void spt_engine_add_client(struct spt_client *client)
{
	spt_leave(SPT_TRAP_OTHER);
	spt_clients_add(client);
	update_notifier();
}

/* From pmu->del(). The client still gets the report of the current run. */
void spt_engine_remove_client(struct spt_client *client)
{
	spt_leave(SPT_TRAP_OTHER);
	spt_clients_remove(client);
	if (spt_clients_present())
		return;
	update_notifier();
	spt_overhead_forget();
	spt_task_work_arm();
	spt_task_work_forget();
}

/* On this interrupt's return, the task work runs and the notifier starts another run. */
static void spt_on_self_ipi(struct irq_work *self_ipi)
{
	spt_leave(SPT_TRAP_OTHER);
}

void spt_boundary_init(void)
{
	int i;

	for_each_possible_cpu(i) {
		struct boundary_cpu *cpu = per_cpu_ptr(&boundary_cpu, i);

		cpu->notifier.on_user_return = spt_on_user_return;
		init_irq_work(&cpu->self_ipi, spt_on_self_ipi);
	}
}

void spt_boundary_exit(void)
{
	int i;

	for_each_possible_cpu(i)
		irq_work_sync(&per_cpu_ptr(&boundary_cpu, i)->self_ipi);
}
