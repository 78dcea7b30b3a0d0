// SPDX-License-Identifier: GPL-2.0
/* Looks at the current thread's state for all that generated code has to allow for. */
#include <linux/sched.h>
#include <asm/debugreg.h>
#include <asm/pkru.h>

#include "../compat/version.h"
#include "dispatch.h"
#include "eligible.h"
#include "fetch.h"

static_assert(HBP_NUM == SPT_MAX_BREAKPOINTS);

/* Is debug register @i enabled for this DR_RW_* type? */
static bool is_set_for(unsigned long dr7, unsigned int i, unsigned int type)
{
	return dr7 >> (i * DR_ENABLE_SIZE) & 3 &&
	       (dr7 >> (DR_CONTROL_SHIFT + i * DR_CONTROL_SIZE) & DR_RW_READ) == type;
}

/* The kernel's copy of the addresses is private, and perf's breakpoints are in no thread's. */
static void read_debug_registers(struct spt_cache_config *config)
{
	unsigned long dr7 = this_cpu_read(cpu_dr7), address;
	unsigned int i, nr = 0;

	for (i = 0; hw_breakpoint_active() && i < HBP_NUM; i++) {
		config->has_watchpoint |= is_set_for(dr7, i, DR_RW_READ);
		if (!is_set_for(dr7, i, DR_RW_EXECUTE))
			continue;
		get_debugreg(address, i);
		/* A kernel breakpoint does not affect translated code. */
		if (address && address < TASK_SIZE_MAX)
			config->breakpoints[nr++] = address;
	}
}

/*
 * With interrupts off: may the next instruction be sampled? Then it is stepped, since a sample
 * needs the registers from before its instruction, and proof that this has retired.
 */
bool spt_sample_may_be_next(const struct pt_regs *regs, const struct spt_cache_config *config,
			    const struct spt_plan *plan)
{
	enum spt_count count = config->countdown - 1;
	struct spt_insn insn;

	return config->countdown && plan->demand.budget[count] == 1 &&
	       (spt_fetch(&insn, regs, regs->ip) ||
		spt_may_count(spt_flow_classify(&insn, false), count));
}

/*
 * With interrupts off: would the current thread notice code that was translated for @config, or
 * break it? Generated code is 64-bit, keeps no shadow stack, makes unaligned accesses, may read the
 * TSC, and writes to memory under protection key 0.
 */
bool spt_must_step(const struct pt_regs *regs, const struct spt_cache_config *config,
		   enum softpt_fallback *why)
{
	if (regs->cs != __USER_CS)
		*why = SOFTPT_FALLBACK_COMPAT;
	else if (spt_has_shadow_stack())
		*why = SOFTPT_FALLBACK_SHSTK;
	else if (regs->flags & (X86_EFLAGS_TF | X86_EFLAGS_AC))
		*why = SOFTPT_FALLBACK_FLAGS;
	else if (config->time && test_thread_flag(TIF_NOTSC))
		*why = SOFTPT_FALLBACK_NOTSC;
	else if (!__pkru_allows_write(read_pkru(), 0))
		*why = SOFTPT_FALLBACK_PKEY;
	else
		return false;
	return true;
}

/**
 * spt_choose_config() - work out which kind of cache the current thread needs
 * @config: gets that
 * @regs: the thread's
 * @plan: made since interrupts went off
 * @why: gets the reason for a refusal
 *
 * Context: Interrupts off.
 * Return: false if it cannot run in a cache at present.
 */
bool spt_choose_config(struct spt_cache_config *config, const struct pt_regs *regs,
		       const struct spt_plan *plan, enum softpt_fallback *why)
{
	/* With nothing to log, only a PTWRITE that might not trap is looked for. */
	*why = SOFTPT_FALLBACK_INSTRUCTION;
	if (plan->step || !spt_plan_needs_engine(plan))
		return false;
	spt_cache_config_init(config, &plan->demand, false);
	read_debug_registers(config);
	return !spt_must_step(regs, config, why);
}

/* Is a hardware breakpoint set inside @cache, where only generated code could hit it? */
bool spt_has_breakpoint_in(const struct spt_cache *cache)
{
	unsigned int i;

	for (i = 0; i < SPT_MAX_BREAKPOINTS; i++)
		if (spt_cache_contains(cache, cache->config.breakpoints[i]))
			return true;
	return false;
}
