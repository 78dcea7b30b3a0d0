// SPDX-License-Identifier: GPL-2.0
/* The translate engine: gets a thread into its process's cache, and out again. */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <asm/debugreg.h>
#include <asm/msr.h>

#include "../compat/version.h"
#include "../stats.h"
#include "cached.h"
#include "dispatch.h"
#include "eligible.h"
#include "fetch.h"

/* A trap's signal is the last to be queued, unless other threads have just sent some. */
#define MAX_SIGNALS_SEARCHED	64
/* Another thread can change the code again each time that this one has caught up. */
#define MAX_BUSY_IN_A_ROW	8

/**
 * struct cached_cpu - only this CPU uses it, with interrupts off
 * @lease: of the current thread, while it is SPT_IN_CACHE
 * @gs_base: its own GS base meanwhile
 * @cred: its credentials when the plan was made; only for comparing
 * @dumpable: what spt_is_dumpable() said then
 * @position: where a thread last left a cache. The task work carries it across a sleep.
 * @prepared_for: the thread whose task work has just run, or NULL; only for comparing
 * @prepared: how that ended
 */
struct cached_cpu {
	struct spt_lease lease;
	u64 gs_base;
	const struct cred *cred;
	bool dumpable;
	struct spt_position position;
	const struct task_struct *prepared_for;
	struct spt_prepared prepared;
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

	request->smm = NULL;
	request->owner = NULL;
	if (!spt_choose_config(&request->miss.config, regs, plan, &why) ||
	    (!deferred->needs_cache && spt_sample_may_be_next(regs, &request->miss.config, plan)))
		return;
	request->miss.ip = regs->ip;
	request->miss.also = deferred->missed_ip;
	request->miss.position = deferred->position;
	request->miss.trapped = deferred->missed;
	request->miss.flushed = false;
	request->smm = spt_mm_get();
	if (!request->smm) {
		/* The plan's events hold the module only until interrupts are on. */
		__module_get(THIS_MODULE);
		request->owner = spt_owner_get(plan->owner);
	}
}

/**
 * spt_cached_translate() - carry out a request; if that fails, the instruction gets stepped
 * @request: from spt_cached_request()
 * @deferred: gets the outcome, for spt_cached_resume()
 *
 * Context: The task work. May sleep.
 * Return: false if there was nothing to do.
 */
bool spt_cached_translate(struct spt_translation *request, struct spt_deferred *deferred)
{
	struct spt_mm *smm = request->smm;

	if (request->owner) {
		smm = spt_mm_create(request->owner, &request->miss.config);
		spt_owner_put(request->owner);
		/* spt_task_work_exit() waits for the rest of this work. */
		module_put(THIS_MODULE);
	}
	if (IS_ERR_OR_NULL(smm)) {
		deferred->prepared.err = PTR_ERR_OR_ZERO(smm);
		return smm;
	}
	deferred->prepared.err = spt_mm_prepare(smm, &request->miss);
	deferred->prepared.flushed = request->miss.flushed;
	deferred->position = request->miss.position;
	spt_mm_put(smm);
	return true;
}

/* At the end of the task work, with interrupts off: keep what spt_cached_enter() will need. */
void spt_cached_resume(const struct spt_deferred *deferred)
{
	struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);

	cpu->position = deferred->position;
	cpu->prepared_for = current;
	cpu->prepared = deferred->prepared;
}

static enum softpt_fallback reason_for(int err)
{
	switch (err) {
	case -EFAULT:
		return SOFTPT_FALLBACK_UNREADABLE;
	case -EACCES:
		return SOFTPT_FALLBACK_DENIED;
	case -ENOMEM:
		return SOFTPT_FALLBACK_MEMORY;
	default:
		return SOFTPT_FALLBACK_COLD;
	}
}

/*
 * The registers that spt_cache_enter() and spt_cache_continue() read. While the thread is in the
 * kernel, its GS base is in an MSR. __switch_to() and all else that reads that come after a hook
 * that ends the run, or in a system call, for which the generated code has restored it.
 */
static void get_entry_regs(struct cached_cpu *cpu, struct spt_regs *state,
			   const struct pt_regs *regs)
{
	cpu->gs_base = spt_read_msr(MSR_KERNEL_GS_BASE);
	state->ip = regs->ip;
	state->gpr[SPT_RCX] = regs->cx;
	state->gpr[SPT_RDX] = regs->dx;
	state->gpr[SPT_R11] = regs->r11;
	state->gs_base = cpu->gs_base;
}

static void set_entry_regs(struct cached_cpu *cpu, struct pt_regs *regs,
			   const struct spt_regs *state)
{
	regs->ip = state->ip;
	regs->r11 = state->gpr[SPT_R11];
	spt_write_msr(MSR_KERNEL_GS_BASE, cpu->lease.context->base);
}

static enum spt_entry try_to_enter(struct cached_cpu *cpu, struct pt_regs *regs,
				   const struct spt_plan *plan, struct spt_prepared prepared,
				   enum softpt_fallback *why)
{
	struct spt_lease *lease = &cpu->lease;
	struct spt_cache_config config;
	enum spt_enter_result result;
	struct spt_regs state;
	u32 window;
	int err;

	if (!spt_choose_config(&config, regs, plan, why))
		return SPT_ENTRY_REFUSED;
	*why = SOFTPT_FALLBACK_SAMPLE;
	window = spt_cache_window(&config, &plan->demand);
	if (spt_sample_may_be_next(regs, &config, plan)) {
		/* The cache may not know the instruction after it. */
		spt_task_work_force();
		return SPT_ENTRY_REFUSED;
	}
	if (!window)
		return SPT_ENTRY_REFUSED;

	spt_task_work_force();
	*why = reason_for(prepared.err);
	err = spt_lease_begin(lease, &config);
	if (err == -EBUSY && !prepared.err && prepared.nr_busy < MAX_BUSY_IN_A_ROW)
		return SPT_ENTRY_BUSY;
	/* Only a step is sure to get the thread any further. */
	if (err)
		return SPT_ENTRY_REFUSED;

	get_entry_regs(cpu, &state, regs);
	result = spt_has_breakpoint_in(lease->cache) ? SPT_ENTER_IN_PLACE :
		 spt_cache_enter(lease->cache, lease->context, &state, &cpu->position,
				 &plan->demand, window);
	if (result == SPT_ENTERED) {
		set_entry_regs(cpu, regs, &state);
		return SPT_ENTRY_DONE;
	}
	if (spt_has_breakpoint_in(lease->cache) || spt_config_breaks_at(&config, regs->ip))
		*why = SOFTPT_FALLBACK_BREAKPOINT;
	else if (result == SPT_ENTER_IN_PLACE)
		*why = SOFTPT_FALLBACK_INSTRUCTION;
	/* A signal or an rseq abort moves the IP after the task work, and will again. */
	else if (*why == SOFTPT_FALLBACK_COLD)
		spt_task_work_deferred()->missed_ip = regs->ip;
	spt_lease_end(lease);
	return SPT_ENTRY_REFUSED;
}

/**
 * spt_cached_enter() - point the current thread into its cache
 * @regs: its registers, which are left alone unless that succeeds
 * @plan: of this run
 * @why: gets the reason for a refusal
 *
 * Context: The user-return notifier, with the task work queued.
 * Return: whether it has.
 */
enum spt_entry spt_cached_enter(struct pt_regs *regs, const struct spt_plan *plan,
				enum softpt_fallback *why)
{
	struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);
	struct spt_deferred *deferred = spt_task_work_deferred();
	struct spt_prepared prepared = {};
	enum spt_entry entry;

	if (cpu->prepared_for == current)
		prepared = cpu->prepared;
	cpu->prepared_for = NULL;
	if (prepared.flushed)
		spt_clients_note(SOFTPT_CACHE_FLUSHES);

	entry = try_to_enter(cpu, regs, plan, prepared, why);
	if (entry != SPT_ENTRY_DONE) {
		deferred->position = cpu->position;
		deferred->prepared.nr_busy = entry == SPT_ENTRY_BUSY ? prepared.nr_busy + 1 : 0;
		return entry;
	}
	cpu->cred = current_cred();
	cpu->dumpable = spt_is_dumpable();
	/* The next entry needs a new plan in any case, and perhaps another cache. */
	if (plan->provisional || hw_breakpoint_active())
		spt_task_work_arm();
	deferred->called_kernel = false;
	spt_serialize_before_user_mode();
	return entry;
}

/*
 * Any change to the events ends a run by itself. A system call calls commit_creds() while the
 * old credentials exist, so new ones cannot have their address.
 */
static bool plan_is_valid(const struct cached_cpu *cpu)
{
	return cpu->cred == current_cred() && spt_lease_is_in(&cpu->lease, current->mm) &&
	       cpu->dumpable == spt_is_dumpable() && !hw_breakpoint_active();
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
	struct spt_cache *cache = cpu->lease.cache;
	enum softpt_fallback why;
	struct spt_regs state;

	if (!plan_is_valid(cpu) || spt_must_step(regs, &cache->config, &why))
		return false;
	if (!spt_in_syscall(regs))
		return spt_cache_contains(cache, regs->ip);

	get_entry_regs(cpu, &state, regs);
	if (!spt_lease_may_last(&cpu->lease) ||
	    !spt_cache_continue(cache, cpu->lease.context, &state,
				cache->config.time ? rdtsc() : 0))
		return false;
	set_entry_regs(cpu, regs, &state);
	spt_stat_add(SPT_STAT_SHORTCUTS, 1);
	return true;
}

/* For the die notifier. The program's own INT3s never run in the cache. */
bool spt_cached_owns_int3(const struct pt_regs *regs)
{
	const struct spt_cache *cache = __this_cpu_read(cached_cpu.lease.cache);

	return cache && spt_cache_contains(cache, regs->ip - 1);
}

/* For the page_fault_user tracepoint: is the fault that of a full log? */
bool spt_cached_owns_fault(const struct pt_regs *regs, unsigned long address)
{
	const struct spt_lease *lease = this_cpu_ptr(&cached_cpu.lease);

	return lease->cache && spt_cache_log_full(lease->cache, lease->context, address, regs->r11);
}

/* With interrupts off: could the thread go on at the native @regs->ip with no spt_slowpath()? */
bool spt_cached_is_ready(const struct pt_regs *regs)
{
	const struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);

	/* New breakpoints need another cache. */
	return cpu->lease.cache && !hw_breakpoint_active() &&
	       spt_lease_is_in(&cpu->lease, current->mm) && spt_lease_may_last(&cpu->lease) &&
	       spt_cache_knows(cpu->lease.cache, regs->ip, &cpu->position);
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
	enum spt_leave_cause cause = trap == SPT_TRAP_INT3 ? SPT_CAUSE_TRAP : SPT_CAUSE_INTERRUPT;
	struct spt_deferred *deferred = spt_task_work_deferred();
	struct cached_cpu *cpu = this_cpu_ptr(&cached_cpu);
	struct spt_lease *lease = &cpu->lease;
	struct spt_syscall_site syscall;
	enum spt_leave_result result;
	struct spt_regs state;
	bool countdown = lease->cache->config.countdown;
	u64 now = rdtsc();

	/* Code that goes to a system call has restored it, and the call may have changed it. */
	if (spt_read_msr(MSR_KERNEL_GS_BASE) == lease->context->base)
		spt_write_msr(MSR_KERNEL_GS_BASE, cpu->gs_base);
	/*
	 * The program controls the values that we would put into the registers. An IP in the
	 * cache proves nothing during a system call, whose arguments seccomp has checked, or
	 * once start_thread() has set it for another program.
	 */
	if (spt_in_syscall(regs) || !spt_lease_is_in(lease, current->mm))
		cause = SPT_CAUSE_SYSCALL;

	spt_get_gprs(&state, regs);
	result = spt_cache_leave(lease->cache, lease->context, &state, cause, spt_run_flow(),
				 &syscall, &cpu->position);
	deferred->position = cpu->position;
	if (cause != SPT_CAUSE_SYSCALL && state.ip != regs->ip) {
		deferred->cache_ip = regs->ip;
		deferred->native_ip = state.ip;
		spt_set_gprs(regs, &state);
		/* A fault in the code that leads there has set it, and it would hide the hit. */
		if (spt_config_breaks_at(&lease->cache->config, state.ip))
			regs->flags &= ~X86_EFLAGS_RF;
	}
	if (trap == SPT_TRAP_LOG_FULL) {
		deferred->log_fault = spt_mm_begin_log_fault(lease);
		deferred->ready = spt_cached_is_ready(regs);
		/* The CPU set it for the fault, and it would hide a breakpoint. */
		regs->flags &= ~X86_EFLAGS_RF;
		spt_clients_note(SOFTPT_LOG_FAULTS);
	}
	spt_lease_end(lease);

	if (result == SPT_LEFT_FOR_SYSCALL) {
		retire_syscall(regs, &syscall);
	} else if (trap == SPT_TRAP_INT3) {
		spt_flow_translating(spt_run_flow(), now);
		deferred->overhead_since = now;
		/* With a countdown, most traps are for samples. */
		deferred->missed = !countdown;
	} else if (trap != SPT_TRAP_OTHER) {
		spt_flow_time(spt_run_flow(), now, false);
	}
	return result != SPT_LEFT_CORRUPT;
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

/* In the task work: clean up after the kernel has dealt with a trap from the cache. */
void spt_cached_finish(const struct spt_deferred *deferred)
{
	if (deferred->log_fault)
		spt_mm_end_log_fault(deferred->log_fault);
	if (deferred->cache_ip && task_sigpending(current))
		fix_signal_address(deferred);
}
