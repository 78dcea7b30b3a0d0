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

/**
 * spt_run_plan() - begin a run: get a plan and sinks from the clients
 * @plan: filled in
 *
 * Context: The user-return notifier.
 */
void spt_run_plan(struct spt_plan *plan)
{
	struct run_cpu *run = this_cpu_ptr(&run_cpu);

	run->flow = (struct spt_flow){};
	run->has_regs = false;
	run->sites.nr = 0;
	spt_clients_reserve(plan, &run->flow);
}

/**
 * spt_run_flow() - find the sinks of the current run
 *
 * Context: Interrupts off, from spt_run_plan() until spt_run_report().
 * Return: the flow.
 */
struct spt_flow *spt_run_flow(void)
{
	return &this_cpu_ptr(&run_cpu)->flow;
}

/**
 * spt_run_save_regs() - let the instructions that this run retires one by one be sampled
 * @regs: as they are before the first of them
 *
 * Context: The user-return notifier, after spt_run_plan().
 */
void spt_run_save_regs(const struct pt_regs *regs)
{
	struct run_cpu *run = this_cpu_ptr(&run_cpu);

	run->sites.regs = *regs;
	run->sites.mm = current->mm;
	run->has_regs = true;
}

/**
 * spt_run_retire() - report one instruction that ran outside a cache
 * @insn: what it was
 * @site: where; its counts are ignored
 * @next: where the thread goes on
 * @next_mode: and in which mode
 *
 * Context: Interrupts off, from spt_run_plan() until spt_run_report().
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

/**
 * spt_run_report() - end the run, and let the clients publish it
 *
 * Context: Interrupts off, with the thread SPT_NATIVE.
 */
void spt_run_report(void)
{
	spt_clients_report(&this_cpu_ptr(&run_cpu)->sites);
}

/**
 * spt_has_entered_kernel() - has a system call or software interrupt run?
 * @regs: the thread's, now
 * @ip: of that instruction
 * @sp: before it
 *
 * A system call that is restarted comes back to its own address. So can sigreturn, which
 * looks like no system call, but it does so on another stack.
 *
 * Context: Any.
 * Return: false if an interrupt came first.
 */
bool spt_has_entered_kernel(const struct pt_regs *regs, u64 ip, u64 sp)
{
	return regs->ip != ip || regs->sp != sp || spt_in_syscall(regs);
}
