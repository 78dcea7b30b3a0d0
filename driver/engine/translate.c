// SPDX-License-Identifier: GPL-2.0
/* The translate engine: when a thread may run in a cache, and getting it in and out. */
#include <linux/sched/signal.h>
#include <asm/debugreg.h>
#include <asm/msr.h>
#include <asm/pkru.h>

#include "../compat.h"
#include "../core/pt/encoder.h"
#include "area.h"
#include "cpu.h"

/* Is a hardware breakpoint of this DR_RW_* type set? */
static bool has_breakpoint(unsigned int wanted)
{
	unsigned long dr7 = this_cpu_read(cpu_dr7);
	unsigned int i;

	for (i = 0; dr7 && i < HBP_NUM; i++) {
		unsigned int type = dr7 >> (DR_CONTROL_SHIFT + i * DR_CONTROL_SIZE) & DR_RW_READ;

		if (dr7 >> (i * DR_ENABLE_SIZE) & 3 && type == wanted)
			return true;
	}
	return false;
}

/* What the thread would notice in translated code, or what would break that code. */
static bool must_step(const struct pt_regs *regs, const struct spt_cache_config *config)
{
	return regs->cs != __USER_CS || regs->flags & (X86_EFLAGS_TF | X86_EFLAGS_AC) ||
	       has_breakpoint(DR_RW_EXECUTE) || spt_has_shadow_stack() ||
	       (config->time && test_thread_flag(TIF_NOTSC)) ||
	       !__pkru_allows_write(read_pkru(), 0);
}

/* Fill in @config; returns false if the thread is not for this engine. Interrupts are off. */
bool spt_translate_config(struct spt_cache_config *config, const struct pt_regs *regs,
			  const struct spt_plan *plan)
{
	if (plan->step || !spt_plan_follows(plan))
		return false;

	memset(config, 0, sizeof(*config));
	config->tally = SPT_NO_TALLY;
	config->watched = has_breakpoint(DR_RW_READ);
	if (plan->branches) {
		const struct spt_enc_config *packets = &plan->enc->config;

		config->ranges = *plan->enc->ranges;
		config->trace = true;
		config->retcomp = packets->retcomp;
		config->time = spt_enc_timed(packets);
		config->fine_time = packets->cyc || (packets->mtc && !packets->mtc_period);
	}
	if (!plan->branches && !plan->sampled && is_power_of_2(plan->counts))
		config->tally = __ffs(plan->counts);
	else
		config->count = plan->counts;
	return !must_step(regs, config);
}

/* In the work: see that there is code for @ip. If not, the instruction gets stepped. */
void spt_translate_prepare(const struct spt_cache_config *config, u64 ip)
{
	struct spt_area *area = spt_area_provide(config);

	if (!area)
		return;
	if (!spt_cache_knows(&area->cache, ip))
		spt_area_translate(area, ip);
	spt_area_return(area);
}

bool spt_translate_enter(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_plan *plan)
{
	struct spt_cache_config config;
	struct spt_cpu_state state;
	struct spt_area *area;
	u32 window;

	if (!spt_translate_config(&config, regs, plan))
		return false;
	/* The last few instructions before a sample are stepped. */
	window = spt_cache_window(&config, plan->enc ? spt_enc_room(plan->enc) : 0, plan->budget);
	if (!window)
		return false;

	cpu->wants_work = true;
	area = spt_area_borrow(&config, plan->owner);
	if (!area)
		return false;

	state.ip = regs->ip;
	state.gpr[SPT_R11] = regs->r11;
	if (!spt_cache_enter(&area->cache, &state, window)) {
		spt_area_return(area);
		return false;
	}
	regs->ip = state.ip;
	regs->r11 = state.gpr[SPT_R11];
	cpu->area = area;
	return true;
}

bool spt_translate_leave(struct spt_cpu *cpu, struct pt_regs *regs, enum spt_entry entry)
{
	struct spt_encoder *enc = cpu->flow.enc;
	struct spt_syscall_site site;
	enum spt_departure departure;
	struct spt_cpu_state state;
	u64 now = rdtsc();

	spt_get_gprs(&state, regs);
	departure = spt_cache_leave(&cpu->area->cache, &state, entry == SPT_ENTRY_CACHE,
				    &cpu->flow, &site);
	if (entry == SPT_ENTRY_LOG_FULL) {
		spt_area_keep_for_fault(cpu->area);
		cpu->work->area = cpu->area;
		regs->flags &= ~X86_EFLAGS_RF;
	} else {
		spt_area_return(cpu->area);
	}

	/* In a system call the registers are native, and not ours to write. */
	if (state.ip != regs->ip) {
		cpu->work->cache_ip = regs->ip;
		cpu->work->native_ip = state.ip;
		spt_set_gprs(regs, &state);
	}

	if (departure == SPT_LEFT_FOR_SYSCALL)
		spt_step_syscall(cpu, regs, site.ip, site.sp);
	else if (enc && entry != SPT_ENTRY_OTHER)
		spt_enc_time(enc, now, false);
	return departure != SPT_LEFT_ASTRAY;
}

/* Some traps note the IP for their signal before they tell us. */
static void fix_signals(const struct spt_work *work)
{
	struct sighand_struct *sighand = rcu_dereference_protected(current->sighand, true);
	struct sigqueue *queued;

	spin_lock_irq(&sighand->siglock);
	list_for_each_entry(queued, &current->pending.list, list) {
		struct kernel_siginfo *info = &queued->info;

		if ((info->si_signo == SIGILL || info->si_signo == SIGFPE) && SI_FROMKERNEL(info) &&
		    info->si_addr == u64_to_user_ptr(work->cache_ip))
			info->si_addr = u64_to_user_ptr(work->native_ip);
	}
	spin_unlock_irq(&sighand->siglock);
}

/* In the work: the kernel has dealt with what brought the thread out of the cache. */
void spt_translate_finish(const struct spt_work *work)
{
	if (work->area)
		spt_area_return(work->area);
	if (work->cache_ip && task_sigpending(current))
		fix_signals(work);
}
