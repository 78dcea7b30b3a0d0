// SPDX-License-Identifier: GPL-2.0
/* What the engines share: the flow of the current run, and the instructions outside a cache. */
#include <linux/percpu.h>
#include <linux/sched.h>

#include "dispatch.h"
#include "fetch.h"
#include "retire.h"
#include "task_work.h"

/**
 * struct run_cpu - only this CPU uses it, with interrupts off
 * @flow: the clients' sinks
 * @has_regs: @sites.regs are from this run, not from some other thread's
 * @sites: for the report
 */
struct run_cpu {
	struct spt_flow flow;
	bool has_regs;
	struct spt_sites sites;
};

static DEFINE_PER_CPU(struct run_cpu, run_cpu);

/* In the user-return notifier: begin a run, with a plan and sinks from the clients. */
void spt_run_plan(struct spt_plan *plan)
{
	struct run_cpu *run = this_cpu_ptr(&run_cpu);

	run->flow = (struct spt_flow){};
	run->has_regs = false;
	run->sites.nr = 0;
	spt_clients_reserve(plan, &run->flow);
}

/* The run's sinks. They are valid from spt_run_plan() until spt_run_report(). */
struct spt_flow *spt_run_flow(void)
{
	return &this_cpu_ptr(&run_cpu)->flow;
}

/* Keep the registers from before the first instruction of this run, for its samples. */
void spt_run_save_regs(const struct pt_regs *regs)
{
	struct run_cpu *run = this_cpu_ptr(&run_cpu);

	run->sites.regs = *regs;
	run->sites.mm = current->mm;
	run->has_regs = true;
}

/*
 * Report an instruction that ran outside a cache, after which the thread goes on at @next. The
 * counts of @site are ignored, and taken from @insn.
 */
void spt_run_retire(struct spt_retired insn, const struct spt_site *site, u64 next,
		    enum spt_mode next_mode)
{
	struct run_cpu *run = this_cpu_ptr(&run_cpu);
	struct spt_sites *sites = &run->sites;

	spt_task_work_deferred()->called_kernel = insn.transfer == SPT_FLOW_KERNEL;
	spt_flow_retire(&run->flow, insn, site->ip, next, next_mode);
	if (!run->has_regs || WARN_ON_ONCE(sites->nr == SPT_MAX_SITES))
		return;
	sites->site[sites->nr] = *site;
	sites->site[sites->nr++].counts = insn.counts;
}

/* End the run, and let the clients publish it. The thread is SPT_NATIVE. */
void spt_run_report(void)
{
	spt_clients_report(&this_cpu_ptr(&run_cpu)->sites);
}

/*
 * Has the system call or software interrupt at @ip run, or did an interrupt come first? @sp is from
 * before it. The IP alone does not tell: a restarted call comes back to its own address. So can
 * sigreturn, which also sets orig_ax to -1, but it comes back on another stack.
 */
bool spt_has_entered_kernel(const struct pt_regs *regs, u64 ip, u64 sp)
{
	return regs->ip != ip || regs->sp != sp || spt_in_syscall(regs);
}
