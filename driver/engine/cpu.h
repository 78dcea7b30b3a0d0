/* SPDX-License-Identifier: GPL-2.0 */
/* The engines' state on one CPU, and what their files need of each other. */
#ifndef SOFTPT_ENGINE_CPU_H
#define SOFTPT_ENGINE_CPU_H

#include <linux/irq_work.h>
#include <linux/percpu.h>
#include <linux/ptrace.h>
#include <linux/user-return-notifier.h>

#include "engine.h"

/*
 * Only the user-return notifier leaves SPT_NATIVE. Any context on that CPU, but
 * an NMI, comes back to it, through spt_leave().
 */
enum spt_hold {
	SPT_NATIVE,	/* the registers are the thread's own */
	SPT_PARKED,	/* they are too, and an interrupt will come before it runs */
	SPT_STEPPING,	/* one instruction may run */
	SPT_IN_CACHE,	/* it runs translated code */
};

struct spt_area;
struct spt_cache_config;

/* Why the thread is in the kernel. */
enum spt_entry {
	SPT_ENTRY_OTHER,	/* as it would be without us */
	SPT_ENTRY_STEP,		/* a single-step trap, whoever asked for it */
	SPT_ENTRY_CACHE,	/* an INT3 of the cache's */
	SPT_ENTRY_LOG_FULL,
};

/* Where an instruction is, and where it loads from and stores to. */
struct spt_site {
	u64 ip;
	u64 load;
	u64 store;
};

/* An instruction that is about to run. */
struct spt_pending {
	struct spt_site site;
	u64 next;
	struct spt_retired insn;
	u8 class;
	bool repeats;
};

/* Instructions that may delay a trap, and one more. */
#define SPT_MAX_PENDING	8

/**
 * struct spt_stepper - the step engine's state
 * @pending: what will have run at the next trap
 * @nr: 0 if the instruction could not be read
 * @sp: before it
 * @own_trap_flag: we set the flag, not the program or a debugger
 * @fallback: the translate engine was asked for
 * @unfinished: the IP of a REP string that is under way, or 0
 */
struct spt_stepper {
	struct spt_pending pending[SPT_MAX_PENDING];
	unsigned int nr;
	u64 sp;
	bool own_trap_flag;
	bool fallback;
	u64 unfinished;
};

/**
 * struct spt_timers - keeps a timer from starving the current thread
 * @in_a_row: signal handlers that have returned to find a timer's signal waiting
 * @steps_left: signals are held back for so many more instructions, or 0
 * @own_mask: the thread's signal mask, while they are
 */
struct spt_timers {
	unsigned int in_a_row;
	unsigned int steps_left;
	sigset_t own_mask;
};

/**
 * struct spt_work - brings a thread back to us, where it can sleep
 * @head: on the thread's task work list
 * @link: on the list of all; under that list's lock
 * @task: the thread, or NULL while this is a CPU's spare
 * @cache_ip: where in the cache the thread entered the kernel, or 0
 * @native_ip: what that stands for
 * @area: the cache whose log has run full, still borrowed, or NULL
 * @fault_in: the operand of a PTWRITE that was not in memory
 * @fault_size: its size, or 0
 * @called_kernel: the thread came in by a system call or a software interrupt
 */
struct spt_work {
	struct callback_head head;
	struct list_head link;
	struct task_struct *task;
	u64 cache_ip;
	u64 native_ip;
	struct spt_area *area;
	u64 fault_in;
	unsigned int fault_size;
	bool called_kernel;
};

/**
 * struct spt_cpu - only this CPU uses it, with interrupts off
 * @hold: on the current thread
 * @nr_events: that are on this CPU; @notifier is registered while there are any
 * @notifier: the last thing to run before user mode
 * @bounce: an interrupt that does nothing
 * @work: pending on the current thread; always, unless SPT_NATIVE
 * @spare: saves an allocation for each entry to the kernel
 * @wants_work: the work has something to do, even after a trap of our own
 * @flow: for the next report
 * @sites: likewise
 * @budget: from the plan, while it samples
 * @sampled: from the plan
 * @parked_ip: while SPT_PARKED
 * @stepper: while SPT_STEPPING
 * @area: while SPT_IN_CACHE
 * @timers: see there
 */
struct spt_cpu {
	enum spt_hold hold;
	unsigned int nr_events;
	struct user_return_notifier notifier;
	struct irq_work bounce;
	struct spt_work *work;
	struct spt_work *spare;
	bool wants_work;
	struct spt_flow flow;
	struct spt_sample_site sites[SPT_NR_COUNTS];
	u64 budget[SPT_NR_COUNTS];
	u16 sampled;
	u64 parked_ip;
	struct spt_stepper stepper;
	struct spt_area *area;
	struct spt_timers timers;
};

DECLARE_PER_CPU(struct spt_cpu, spt_cpu);

/* Does the thread need an engine? A CPU with PT may run PTWRITE without a trap. */
static inline bool spt_plan_follows(const struct spt_plan *plan)
{
	return plan->branches || plan->counts ||
	       (plan->ptwrite && boot_cpu_has(X86_FEATURE_INTEL_PT));
}

/* boundary.c */
void spt_boundary_init(void);
void spt_boundary_exit(void);
void spt_leave(struct spt_cpu *cpu, enum spt_entry entry);
void spt_retire(struct spt_cpu *cpu, struct spt_retired insn, const struct spt_site *site,
		u64 next, enum spt_mode mode);
void spt_boundary_work(struct spt_work *work);

/* work.c */
bool spt_work_queue(struct spt_cpu *cpu);
void spt_work_defer(struct spt_cpu *cpu);
void spt_work_release(struct spt_cpu *cpu);
void spt_work_exit(void);

/* fetch.c */
enum spt_mode spt_user_mode(const struct pt_regs *regs);
int spt_fetch(struct spt_insn *insn, const struct pt_regs *regs, u64 ip);
void spt_get_gprs(struct spt_cpu_state *state, const struct pt_regs *regs);
void spt_set_gprs(struct pt_regs *regs, const struct spt_cpu_state *state);
u64 spt_data_address(const struct spt_insn *insn, const struct pt_regs *regs, u64 ip, bool store);
u64 spt_stack_address(const struct pt_regs *regs);

/* step.c. Leaving returns false if instructions ran unseen. */
void spt_step_enter(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_plan *plan);
bool spt_step_leave(struct spt_cpu *cpu, struct pt_regs *regs, bool trapped);
void spt_step_syscall(struct spt_cpu *cpu, struct pt_regs *regs, u64 ip, u64 sp);

/* translate.c */
bool spt_translate_enter(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_plan *plan);
bool spt_translate_leave(struct spt_cpu *cpu, struct pt_regs *regs, enum spt_entry entry);
bool spt_translate_config(struct spt_cache_config *config, const struct pt_regs *regs,
			  const struct spt_plan *plan);
void spt_translate_prepare(const struct spt_cache_config *config, u64 ip);
void spt_translate_finish(const struct spt_work *work);

/* timers.c */
bool spt_timers_hold(struct spt_cpu *cpu);
void spt_timers_release(struct spt_cpu *cpu);
void spt_timers_resume(struct spt_cpu *cpu);

/* ptwrite.c */
bool spt_ptwrite_is_next(struct spt_insn *insn, const struct pt_regs *regs);
bool spt_ptwrite_emulate(struct spt_cpu *cpu, struct pt_regs *regs, const struct spt_insn *insn,
			 struct spt_encoder *enc);
void spt_ptwrite_fault_in(const struct spt_work *work);

#endif /* SOFTPT_ENGINE_CPU_H */
