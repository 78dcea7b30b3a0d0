// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks that tell of a thread's entry to the kernel. On a CPU without events each is
 * a test or two. They stay for the module's life: enabling a tracepoint takes
 * cpus_read_lock(), which ranks above the perf context's mutex that event_init can run under.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kdebug.h>
#include <linux/sched/signal.h>
#include <linux/tracepoint.h>
#include <asm/debugreg.h>
#include <asm/trapnr.h>
#include <trace/events/timer.h>

#include "../compat/version.h"
#include "../mm/cache/log_fault.h"
#include "../params.h"
#include "boundary.h"
#include "cached.h"
#include "dispatch.h"
#include "hooks.h"
#include "kernel_call.h"
#include "ptwrite.h"
#include "step.h"
#include "xol.h"

static int spt_on_debug_trap(unsigned long *dr6)
{
	if (spt_run_state() != SPT_STEPPING || !(*dr6 & DR_STEP)) {
		spt_leave(SPT_TRAP_OTHER);
		return NOTIFY_DONE;
	}
	if (!spt_step_owns_trap_flag()) {
		spt_leave(SPT_TRAP_STEP);
		return NOTIFY_DONE;
	}

	/*
	 * The same trap may report a watchpoint or a bus lock, which is not ours.
	 * hw_breakpoint_handler() has taken the breakpoints that hit. What it left only matches
	 * an address: one that is disabled, or one on the next instruction, which traps by itself.
	 */
	*dr6 &= ~(DR_STEP | DR_TRAP_BITS);
	current->thread.virtual_dr6 &= ~DR_STEP;
	if (*dr6 || current->thread.virtual_dr6 & DR_TRAP_BITS) {
		spt_leave(SPT_TRAP_STEP);
		return NOTIFY_DONE;
	}

	spt_task_work_postpone();
	spt_leave(SPT_TRAP_STEP);
	return NOTIFY_STOP;
}

static int spt_on_int3(const struct pt_regs *regs)
{
	bool ours = spt_cached_owns_int3(regs) || spt_xol_owns_int3(regs);

	spt_leave(ours ? SPT_TRAP_INT3 : SPT_TRAP_OTHER);
	return ours ? NOTIFY_STOP : NOTIFY_DONE;
}

/* For a PTWRITE, suppress the SIGILL. The user-return notifier will emulate it. */
static int spt_on_invalid_opcode(const struct pt_regs *regs)
{
	struct spt_plan plan;
	struct spt_insn insn;

	spt_leave(SPT_TRAP_OTHER);
	spt_clients_query(&plan);
	return plan.ptwrite && spt_ptwrite_is_next(&insn, regs) ? NOTIFY_STOP : NOTIFY_DONE;
}

/* hw_breakpoint_handler() has taken the watchpoints, and a breakpoint traps by itself. */
static int spt_on_kernel_debug_trap(struct pt_regs *regs, const unsigned long *dr6)
{
	return *dr6 & DR_STEP && spt_call_trap(regs) ? NOTIFY_STOP : NOTIFY_DONE;
}

static int spt_on_die(struct notifier_block *block, unsigned long what, void *data)
{
	const struct die_args *args = data;
	int verdict = NOTIFY_DONE;
	unsigned long flags;

	if (what == DIE_DEBUG && spt_param_kernel && !user_mode(args->regs))
		return spt_on_kernel_debug_trap(args->regs, (unsigned long *)args->err);
	if (!args->regs || !user_mode(args->regs) || in_nmi())
		return NOTIFY_DONE;

	local_irq_save(flags);
	if (what == DIE_DEBUG)
		verdict = spt_on_debug_trap((unsigned long *)args->err);
	else if (what == DIE_INT3)
		verdict = spt_on_int3(args->regs);
	else if (what == DIE_TRAP && args->trapnr == X86_TRAP_UD)
		verdict = spt_on_invalid_opcode(args->regs);
	else
		spt_leave(SPT_TRAP_OTHER);
	local_irq_restore(flags);
	return verdict;
}

/* Ahead of uprobes, which would take the cache's INT3s for its own. */
static struct notifier_block die_notifier = { .notifier_call = spt_on_die, .priority = INT_MAX };

static void spt_on_sched_switch(void *unused, bool preempt, struct task_struct *prev,
				struct task_struct *next, unsigned int prev_state)
{
	spt_boundary_sched_out();
	if (spt_param_kernel)
		spt_call_switch(next);
}

static void spt_on_sys_enter(void *unused, struct pt_regs *regs, long nr)
{
	spt_call_enter(nr);
}

static void spt_on_sys_exit(void *unused, struct pt_regs *regs, long result)
{
	spt_call_return();
}

static void spt_on_page_fault(void *unused, unsigned long address, struct pt_regs *regs,
			      unsigned long error_code)
{
	bool ours = spt_cached_owns_fault(regs, address);

	spt_leave(ours ? SPT_TRAP_LOG_FULL : SPT_TRAP_OTHER);
	if (ours)
		spt_log_fault_hide();
}

/*
 * This only ends a run sooner, so that perf_swevent_hrtimer() samples native registers. Unlike
 * the APIC timer's tracepoint, it also fires under Hyper-V and Xen. Soft timers run with
 * interrupts on.
 */
static void spt_on_hrtimer(void *unused, struct hrtimer *timer, SPT_HRTIMER_TIME_TYPE now)
{
	unsigned long flags;

	local_irq_save(flags);
	spt_leave_preempted();
	local_irq_restore(flags);
}

/* membarrier()'s ipi_rseq() has the IP looked at, with no task work before that. */
static void spt_on_cross_call(void *unused, smp_call_func_t func, call_single_data_t *csd)
{
	spt_leave(SPT_TRAP_OTHER);
}

/* Only a parent learns how a process has ended, and never the thread or the fault's address. */
static void spt_on_signal(void *unused, int signal, struct kernel_siginfo *info,
			  struct k_sigaction *action)
{
	bool has_address;
	u64 address;

	if (!spt_clients_present() || !sig_kernel_coredump(signal) ||
	    action->sa.sa_handler != SIG_DFL || current->signal->flags & SIGNAL_UNKILLABLE)
		return;
	/* A general protection fault is SI_KERNEL, and has none. */
	has_address = sig_specific_sicodes(signal) && signal != SIGSYS && SI_FROMKERNEL(info) &&
		      info->si_code != SI_KERNEL;
	address = (unsigned long)info->si_addr;
	spt_clients_crash(signal, has_address ? &address : NULL);
}

static const bool rseq_bypasses_task_work = SPT_RSEQ_BYPASSES_TASK_WORK;

static struct probe {
	const char *name;
	void *function;
	const bool *needed;
	struct tracepoint *tracepoint;
} probes[] = {
	{ "sched_switch", spt_on_sched_switch },
	{ "page_fault_user", spt_on_page_fault },
	{ "hrtimer_expire_entry", spt_on_hrtimer },
	{ "signal_deliver", spt_on_signal },
	{ "csd_function_entry", spt_on_cross_call, &rseq_bypasses_task_work },
	/* These send each system call of every task down the slow path. */
	{ "sys_exit", spt_on_sys_exit, &spt_param_kernel },
	{ "sys_enter", spt_on_sys_enter, &spt_param_kernel },
};

static void spt_match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct probe *probe = data;

	if (!strcmp(tracepoint->name, probe->name))
		probe->tracepoint = tracepoint;
}

static int add_probe(struct probe *probe)
{
	if (probe->needed && !*probe->needed)
		return 0;
	for_each_kernel_tracepoint(spt_match_tracepoint, probe);
	if (!probe->tracepoint) {
		pr_err("this kernel lacks the tracepoint %s\n", probe->name);
		return -ENODEV;
	}
	/* Ahead of perf's and BPF's probes, so that those see native registers. */
	return tracepoint_probe_register_prio(probe->tracepoint, probe->function, NULL, INT_MAX);
}

static void remove_probes(unsigned int nr)
{
	while (nr--)
		if (probes[nr].tracepoint)
			tracepoint_probe_unregister(probes[nr].tracepoint, probes[nr].function,
						    NULL);
	tracepoint_synchronize_unregister();
}

/* Returns 0, -ENODEV if a tracepoint is missing, or -ENOMEM. */
int spt_hooks_register(void)
{
	unsigned int i;
	int err;

	for (i = 0; i < ARRAY_SIZE(probes); i++) {
		err = add_probe(&probes[i]);
		if (err) {
			remove_probes(i);
			return err;
		}
	}
	register_die_notifier(&die_notifier);
	return 0;
}

/* Also waits for the calls that are in progress. */
void spt_hooks_unregister(void)
{
	unregister_die_notifier(&die_notifier);
	remove_probes(ARRAY_SIZE(probes));
}
