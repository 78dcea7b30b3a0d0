// SPDX-License-Identifier: GPL-2.0
/*
 * Under the trap flag, a REP string traps after each iteration. So once the step engine has seen
 * the first, the rest is executed out of line (XOL), as uprobes do. Each cache has one of every
 * such instruction, with an INT3 behind it. No register but the IP differs meanwhile.
 */
#include <linux/percpu.h>
#include <linux/sched.h>

#include "../mm/mm.h"
#include "eligible.h"
#include "fetch.h"
#include "task_work.h"
#include "xol.h"

/**
 * struct xol_cpu - only this CPU uses it, with interrupts off
 * @lease: of the current thread, while it runs a string in a cache
 * @copy: the address of the string there
 * @copy_len: its length
 * @ip: of the original
 * @len: its length
 */
struct xol_cpu {
	struct spt_lease lease;
	u64 copy;
	unsigned int copy_len;
	u64 ip;
	unsigned int len;
};

static DEFINE_PER_CPU(struct xol_cpu, xol_cpu);

/**
 * spt_xol_enter() - point the current thread at a copy of the REP string that it is in
 * @regs: its registers
 * @plan: of this run
 *
 * Context: The user-return notifier, with the task work queued.
 * Return: false, with @regs as they were, if the next iteration has to be stepped.
 */
bool spt_xol_enter(struct pt_regs *regs, const struct spt_plan *plan)
{
	struct xol_cpu *xol = this_cpu_ptr(&xol_cpu);
	struct spt_cache_config config;
	enum softpt_fallback why;
	struct spt_insn insn;

	if (!spt_choose_config(&config, regs, plan, &why) || spt_fetch(&insn, regs, regs->ip) ||
	    !(insn.flags & SPT_INSN_REP))
		return false;
	if (spt_lease_begin(&xol->lease, &config)) {
		spt_task_work_deferred()->needs_cache = true;
		spt_task_work_force();
		return false;
	}
	xol->copy = spt_cache_rep_string(xol->lease.cache, &insn, &xol->copy_len);
	if (!xol->copy || spt_has_breakpoint_in(xol->lease.cache)) {
		spt_lease_end(&xol->lease);
		return false;
	}
	xol->ip = regs->ip;
	xol->len = insn.len;
	regs->ip = xol->copy;
	return true;
}

/* For the die notifier: is the INT3 the one behind the copy? */
bool spt_xol_owns_int3(const struct pt_regs *regs)
{
	const struct xol_cpu *xol = this_cpu_ptr(&xol_cpu);

	return xol->lease.cache && regs->ip == xol->copy + xol->copy_len + 1;
}

/* Under spt_leave(): make the IP native again, if the thread was at the copy. */
void spt_xol_leave(struct pt_regs *regs)
{
	struct xol_cpu *xol = this_cpu_ptr(&xol_cpu);
	u64 offset = regs->ip - xol->copy;

	if (!xol->lease.cache)
		return;
	/* As in spt_cached_leave(), the registers of a system call are not ours to change. */
	if (offset <= xol->copy_len + 1 && !spt_in_syscall(regs) &&
	    spt_lease_is_in(&xol->lease, current->mm))
		regs->ip = xol->ip + (offset ? xol->len : 0);
	spt_lease_end(&xol->lease);
}
