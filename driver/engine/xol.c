// SPDX-License-Identifier: GPL-2.0
/*
 * Under the trap flag, a REP string traps after each iteration. So once the step engine has seen
 * the first, the rest is executed out of line (XOL), as uprobes do: from a copy in one of the
 * process's caches, with an INT3 behind it. No register but the IP differs meanwhile.
 */
#include <linux/percpu.h>
#include <linux/sched.h>

#include "../compat/version.h"
#include "../mm/mm.h"
#include "eligible.h"
#include "fetch.h"
#include "task_work.h"
#include "xol.h"

/**
 * struct xol_cpu - only this CPU uses it, with interrupts off
 * @mapping: that the current thread runs a string in, or NULL
 * @copy: the address of the copy
 * @ip: of the original
 * @len: of both
 */
struct xol_cpu {
	struct spt_mapping *mapping;
	u64 copy;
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
	u8 bytes[SPT_INSN_MAX + 1];
	enum softpt_fallback why;
	struct spt_cache *cache;
	struct spt_insn insn;

	if ((!spt_choose_config(&config, regs, plan, &why) && why != SOFTPT_FALLBACK_SAMPLE) ||
	    spt_fetch_bytes(&insn, bytes, regs, regs->ip) || !(insn.flags & SPT_INSN_REP))
		return false;

	xol->mapping = spt_mapping_borrow(&config);
	if (!xol->mapping) {
		spt_task_work_deferred()->needs_cache = true;
		spt_task_work_insist();
		return false;
	}
	cache = spt_mapping_cache(xol->mapping);
	if (spt_has_breakpoint_in(cache)) {
		spt_mapping_return(xol->mapping);
		xol->mapping = NULL;
		return false;
	}

	xol->ip = regs->ip;
	xol->len = insn.len;
	xol->copy = spt_cache_copy_insn(cache, bytes, insn.len);
	regs->ip = xol->copy;
	spt_serialize_before_user_mode();
	return true;
}

/**
 * spt_xol_owns_int3() - is an INT3 the one behind the copy?
 * @regs: of the trap
 *
 * Context: The die notifier, with interrupts off.
 * Return: true if so.
 */
bool spt_xol_owns_int3(const struct pt_regs *regs)
{
	const struct xol_cpu *xol = this_cpu_ptr(&xol_cpu);

	return xol->mapping && regs->ip == xol->copy + xol->len + 1;
}

/**
 * spt_xol_leave() - make the IP native again, if the thread was at the copy
 * @regs: the current thread's
 *
 * Context: spt_leave().
 */
void spt_xol_leave(struct pt_regs *regs)
{
	struct xol_cpu *xol = this_cpu_ptr(&xol_cpu);
	u64 offset = regs->ip - xol->copy;

	if (!xol->mapping)
		return;
	/* As in spt_cached_leave(), the registers of a system call are not ours to change. */
	if (offset <= xol->len + 1 && !spt_in_syscall(regs) &&
	    spt_mapping_is_in(xol->mapping, current->mm))
		regs->ip = xol->ip + (offset ? xol->len : 0);
	spt_mapping_return(xol->mapping);
	xol->mapping = NULL;
}
