// SPDX-License-Identifier: GPL-2.0
/* The translate engine: when a thread may run in a cache, and getting it in and out. */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <asm/debugreg.h>
#include <asm/msr.h>

#include "../compat/version.h"
#include "../mm/mm.h"
#include "../stats.h"
#include "cached.h"
#include "dispatch.h"
#include "eligible.h"
#include "fetch.h"

/* A trap's signal is the last to be queued, unless other threads have just sent some. */
#define MAX_SIGNALS_SEARCHED	64

/**
 * struct cached_cpu - only this CPU uses it, with interrupts off
 * @mapping: that the current thread runs in, or NULL
 * @cred: its credentials when the plan was made; only for comparing
 * @dumpable: what spt_is_dumpable() said then
 * @failed_for: the thread whose task work could not translate, or NULL; only for comparing
 * @failure: why
 */
struct cached_cpu {
	struct spt_mapping *mapping;
	const struct cred *cred;
	bool dumpable;
	const struct task_struct *failed_for;
	enum softpt_fallback failure;
};

static DEFINE_PER_CPU(struct cached_cpu, cached_cpu);

/**
 * spt_cached_request() - note what the current thread's next instruction needs translated
 * @request: filled in, for spt_cached_translate(), which must follow
 * @regs: the thread's registers
 * @plan: made since interrupts went off
 * @deferred: what spt_cached_enter() has left
 *
 * Context: The task work, with interrupts off.
 */
void spt_cached_request(struct spt_translation *request, const struct pt_regs *regs,
			const struct spt_plan *plan, const struct spt_deferred *deferred)
{
	enum softpt_fallback why;

	request->ip = regs->ip;
	request->missed_ip = deferred->missed_ip;
	request->smm = NULL;
	request->owner = NULL;
	if (!spt_choose_config(&request->config, regs, plan, &why) &&
	    !(why == SOFTPT_FALLBACK_SAMPLE && deferred->needs_cache))
		return;
	request->smm = spt_mm_join();
	if (!request->smm) {
		/* The plan's events hold the module only until interrupts are on. */
		__module_get(THIS_MODULE);
		request->owner = spt_owner_get(plan->owner);
	}
}

/**
 * spt_cached_translate() - carry out a request; if that fails, the instruction gets stepped
 * @request: from spt_cached_request()
 *
 * Context: The task work. May sleep.
 */
void spt_cached_translate(struct spt_translation *request)
{
	struct cached_cpu *cpu;
	int err;

	if (request->owner) {
		request->smm = spt_mm_create(request->owner);
		spt_owner_put(request->owner);
		/* spt_task_work_exit() waits for the rest of this work. */
		module_put(THIS_MODULE);
	}

	if (IS_ERR_OR_NULL(request->smm))
		err = PTR_ERR_OR_ZERO(request->smm);
	else
		err = spt_mm_prepare(request->smm, &request->config, request->ip,
				     request->missed_ip);
	if (!err || err == -EAGAIN)
		return;

	local_irq_disable();
	cpu = this_cpu_ptr(&cached_cpu);
	cpu->failed_for = current;
	cpu->failure = err == -EFAULT ? SOFTPT_FALLBACK_UNREADABLE :
		       err == -EACCES ? SOFTPT_FALLBACK_DENIED : SOFTPT_FALLBACK_MEMORY;
	local_irq_enable();
}

/**
 * spt_cached_enter() - point the current thread into a cache
 * @regs: its registers
 * @plan: of this run
 * @why: gets the reason for a refusal
 *
 * Context: The user-return notifier, with the task work queued.
 * Return: false, with @regs as they were, if the next instruction has to be stepped.
 */
bool spt_cached_enter(struct pt_regs *regs, const struct spt_plan *plan, enum softpt_fallback *why)
{
	struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);
	bool failed = cpu->failed_for == current;
	struct spt_cache_config config;
	enum spt_enter_result result;
	struct spt_mapping *mapping;
	struct spt_cache *cache;
	struct spt_regs state;
	u32 window;

	cpu->failed_for = NULL;
	if (!spt_choose_config(&config, regs, plan, why)) {
		/* The cache may not know the instruction after it. */
		if (*why == SOFTPT_FALLBACK_SAMPLE)
			spt_task_work_insist();
		return false;
	}
	*why = SOFTPT_FALLBACK_SAMPLE;
	window = spt_cache_window(&config, &plan->demand);
	if (!window)
		return false;

	spt_task_work_insist();
	*why = failed ? cpu->failure : SOFTPT_FALLBACK_COLD;
	mapping = spt_mapping_borrow(&config);
	if (!mapping)
		return false;

	state.ip = regs->ip;
	state.gpr[SPT_RCX] = regs->cx;
	state.gpr[SPT_RDX] = regs->dx;
	state.gpr[SPT_R11] = regs->r11;
	cache = spt_mapping_cache(mapping);
	spt_cache_set_budget(cache, &plan->demand);
	result = spt_has_breakpoint_in(cache) ? SPT_ENTER_IN_PLACE :
						spt_cache_enter(cache, &state, window);
	if (result != SPT_ENTERED) {
		if (spt_has_breakpoint_in(cache) || spt_config_breaks_at(&config, regs->ip))
			*why = SOFTPT_FALLBACK_BREAKPOINT;
		else if (result == SPT_ENTER_IN_PLACE)
			*why = SOFTPT_FALLBACK_INSTRUCTION;
		/* A signal or an rseq abort moves the IP after the task work, and will again. */
		else if (!failed)
			spt_task_work_deferred()->missed_ip = regs->ip;
		spt_mapping_return(mapping);
		return false;
	}
	regs->ip = state.ip;
	regs->r11 = state.gpr[SPT_R11];
	cpu->mapping = mapping;
	cpu->cred = current_cred();
	/* The next entry needs a new plan in any case, and perhaps a new cache. */
	if (plan->provisional || hw_breakpoint_active())
		spt_task_work_arm();
	cpu->dumpable = spt_is_dumpable();
	spt_task_work_deferred()->called_kernel = false;
	spt_serialize_before_user_mode();
	return true;
}

/*
 * Any change to the events ends a run by itself. A system call calls commit_creds() while the
 * old credentials exist, so new ones cannot have their address.
 */
static bool plan_holds(const struct cached_cpu *cpu)
{
	return cpu->cred == current_cred() && cpu->dumpable == spt_is_dumpable() &&
	       !hw_breakpoint_active() && spt_mapping_is_in(cpu->mapping, current->mm);
}

/**
 * spt_cached_continue() - go on with a run that no hook has ended
 * @regs: the current thread's, after a system call or an interrupt
 *
 * Context: The user-return notifier, with the thread SPT_IN_CACHE.
 * Return: false, with @regs as they were, if the run has to end after all.
 */
bool spt_cached_continue(struct pt_regs *regs)
{
	struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);
	struct spt_cache *cache = spt_mapping_cache(cpu->mapping);
	enum softpt_fallback why;
	struct spt_regs state;

	if (!plan_holds(cpu) || spt_must_step(regs, &cache->config, &why))
		return false;
	if (!spt_in_syscall(regs))
		return spt_cache_contains(cache, regs->ip);

	state.ip = regs->ip;
	state.gpr[SPT_RCX] = regs->cx;
	state.gpr[SPT_RDX] = regs->dx;
	state.gpr[SPT_R11] = regs->r11;
	if (!spt_mapping_is_ready(cpu->mapping, regs->ip) ||
	    !spt_cache_continue(cache, &state, cache->config.time ? rdtsc() : 0))
		return false;
	regs->ip = state.ip;
	regs->r11 = state.gpr[SPT_R11];
	spt_stat_add(SPT_STAT_SHORTCUTS, 1);
	return true;
}

/**
 * spt_cached_owns_int3() - did an INT3 come from the cache that the thread runs in?
 * @regs: of the trap
 *
 * Context: The die notifier, with interrupts off.
 * Return: true if so; the program's own never run there.
 */
bool spt_cached_owns_int3(const struct pt_regs *regs)
{
	struct spt_mapping *mapping = __this_cpu_read(cached_cpu.mapping);

	return mapping && spt_cache_contains(spt_mapping_cache(mapping), regs->ip - 1);
}

/**
 * spt_cached_owns_fault() - is a page fault that of a full log?
 * @regs: of the fault
 * @address: that it is for
 *
 * Context: The page_fault_user tracepoint.
 * Return: true if so.
 */
bool spt_cached_owns_fault(const struct pt_regs *regs, unsigned long address)
{
	struct spt_mapping *mapping = __this_cpu_read(cached_cpu.mapping);

	return mapping && spt_cache_log_full(spt_mapping_cache(mapping), address, regs->r11);
}

/* The cache has jumped out to a SYSCALL at its own address. */
static void retire_syscall(const struct pt_regs *regs, const struct spt_syscall_site *syscall)
{
	const struct spt_site site = { .ip = syscall->ip };

	if (spt_has_entered_kernel(regs, syscall->ip, syscall->sp))
		spt_run_retire(SPT_SYSCALL_INSN, &site, 0, SPT_MODE_64);
}

/**
 * spt_cached_leave() - make the registers native, and report what has run in the cache
 * @regs: the current thread's
 * @trap: what has brought it in
 *
 * Context: spt_leave().
 * Return: false if instructions ran unseen.
 */
bool spt_cached_leave(struct pt_regs *regs, enum spt_trap trap)
{
	struct spt_mapping *mapping = __this_cpu_read(cached_cpu.mapping);
	enum spt_leave_cause cause = trap == SPT_TRAP_INT3 ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT;
	struct spt_deferred *deferred = spt_task_work_deferred();
	struct spt_syscall_site syscall;
	enum spt_departure departure;
	struct spt_regs state;
	u64 now = rdtsc();

	/*
	 * The program controls the values that we would put into the registers. An IP in the
	 * cache proves nothing during a system call, whose arguments seccomp has checked, or
	 * once start_thread() has set it for another program.
	 */
	if (spt_in_syscall(regs) || !spt_mapping_is_in(mapping, current->mm))
		cause = SPT_CAUSE_SYSCALL;

	spt_get_gprs(&state, regs);
	departure = spt_cache_leave(spt_mapping_cache(mapping), &state, cause, spt_run_flow(),
				    &syscall);
	if (cause != SPT_CAUSE_SYSCALL && state.ip != regs->ip) {
		deferred->cache_ip = regs->ip;
		deferred->native_ip = state.ip;
		spt_set_gprs(regs, &state);
		/* A fault in the code that leads there has set it, and it would hide the hit. */
		if (spt_config_breaks_at(&spt_mapping_cache(mapping)->config, state.ip))
			regs->flags &= ~X86_EFLAGS_RF;
	}

	__this_cpu_write(cached_cpu.mapping, NULL);
	if (trap == SPT_TRAP_LOG_FULL) {
		spt_mapping_keep_for_fault(mapping);
		deferred->mapping = mapping;
		/* The CPU set it for the fault, and it would hide a breakpoint. */
		regs->flags &= ~X86_EFLAGS_RF;
		spt_clients_note(SOFTPT_LOG_FAULTS);
	} else {
		spt_mapping_return(mapping);
	}

	if (departure == SPT_LEFT_FOR_SYSCALL) {
		retire_syscall(regs, &syscall);
	} else if (trap == SPT_TRAP_INT3) {
		spt_flow_translating(spt_run_flow(), now);
		deferred->held_since = now;
	} else if (trap != SPT_TRAP_OTHER) {
		spt_flow_time(spt_run_flow(), now, false);
	}
	return departure != SPT_LEFT_ASTRAY;
}

/* handle_invalid_op() and the like read the IP for si_addr before they call the die notifier. */
static void fix_signal_address(const struct spt_deferred *deferred)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	unsigned int searched = 0;
	struct sigqueue *queued;

	spin_lock_irq(&sighand->siglock);
	list_for_each_entry_reverse(queued, &current->pending.list, list) {
		struct kernel_siginfo *info = &queued->info;

		if ((info->si_signo == SIGILL || info->si_signo == SIGFPE) && SI_FROMKERNEL(info) &&
		    info->si_addr == u64_to_user_ptr(deferred->cache_ip))
			info->si_addr = u64_to_user_ptr(deferred->native_ip);
		if (++searched == MAX_SIGNALS_SEARCHED)
			break;
	}
	spin_unlock_irq(&sighand->siglock);
}

/**
 * spt_cached_finish() - clean up after the kernel has dealt with a trap from a cache
 * @deferred: what spt_cached_leave() has left
 * @regs: the current thread's
 *
 * Context: The task work. Takes the signal lock.
 * Return: true if that was a full log, and the thread can go back into its cache as it is.
 */
bool spt_cached_finish(const struct spt_deferred *deferred, const struct pt_regs *regs)
{
	bool ready = deferred->mapping && spt_mapping_is_in(deferred->mapping, current->mm) &&
		     spt_mapping_is_ready(deferred->mapping, regs->ip);

	if (deferred->mapping)
		spt_mapping_return(deferred->mapping);
	if (deferred->cache_ip && task_sigpending(current))
		fix_signal_address(deferred);
	return ready;
}

/**
 * spt_cached_is_ready() - can the thread go back into its cache with no spt_slowpath()?
 * @regs: the current thread's
 *
 * Context: Interrupts off, before spt_leave().
 * Return: true if so, and if it is at a native address that the cache knows.
 */
bool spt_cached_is_ready(const struct pt_regs *regs)
{
	struct spt_mapping *mapping = __this_cpu_read(cached_cpu.mapping);

	/* New breakpoints need another cache. */
	return mapping && !hw_breakpoint_active() && spt_mapping_is_in(mapping, current->mm) &&
	       spt_mapping_is_ready(mapping, regs->ip);
}
