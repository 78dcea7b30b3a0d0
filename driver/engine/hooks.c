// SPDX-License-Identifier: GPL-2.0
/*
 * Where the kernel tells us that a held thread has come in. On a CPU without events
 * each hook is one test. They stay for the module's life, because changing them
 * takes the CPU hotplug lock, which ranks above one that event_init can run under.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kdebug.h>
#include <linux/tracepoint.h>
#include <asm/debugreg.h>
#include <asm/trapnr.h>

#include "../compat.h"
#include "area.h"
#include "cpu.h"

static int on_debug(struct spt_cpu *cpu, unsigned long *dr6)
{
	if (cpu->hold != SPT_STEPPING || !(*dr6 & DR_STEP)) {
		spt_leave(cpu, SPT_ENTRY_OTHER);
		return NOTIFY_DONE;
	}
	if (!cpu->stepper.own_trap_flag) {
		spt_leave(cpu, SPT_ENTRY_STEP);
		return NOTIFY_DONE;
	}

	/*
	 * The same trap may report a watchpoint or a bus lock, which is not ours. The
	 * kernel has taken the breakpoints that hit. What it left only matches an address:
	 * one that is disabled, or one on the next instruction, which will trap by itself.
	 */
	*dr6 &= ~(DR_STEP | DR_TRAP_BITS);
	current->thread.virtual_dr6 &= ~DR_STEP;
	if (*dr6 || current->thread.virtual_dr6 & DR_TRAP_BITS) {
		spt_leave(cpu, SPT_ENTRY_STEP);
		return NOTIFY_DONE;
	}

	if (!cpu->wants_work)
		spt_work_defer(cpu);
	spt_leave(cpu, SPT_ENTRY_STEP);
	return NOTIFY_STOP;
}

static int on_int3(struct spt_cpu *cpu, const struct pt_regs *regs)
{
	bool ours = cpu->hold == SPT_IN_CACHE &&
		    spt_cache_contains(&cpu->area->cache, regs->ip - 1);

	spt_leave(cpu, ours ? SPT_ENTRY_CACHE : SPT_ENTRY_OTHER);
	return ours ? NOTIFY_STOP : NOTIFY_DONE;
}

/* A thread that runs natively has hit a PTWRITE? It is emulated on the way back. */
static int on_invalid_opcode(struct spt_cpu *cpu, const struct pt_regs *regs)
{
	struct spt_plan plan;
	struct spt_insn insn;

	spt_leave(cpu, SPT_ENTRY_OTHER);
	spt_observers_plan(&plan);
	return plan.ptwrite && spt_ptwrite_is_next(&insn, regs) ? NOTIFY_STOP : NOTIFY_DONE;
}

static int on_die(struct notifier_block *block, unsigned long what, void *data)
{
	const struct die_args *args = data;
	int verdict = NOTIFY_DONE;
	struct spt_cpu *cpu;
	unsigned long flags;

	if (!args->regs || !user_mode(args->regs) || in_nmi())
		return NOTIFY_DONE;

	local_irq_save(flags);
	cpu = this_cpu_ptr(&spt_cpu);
	if (what == DIE_DEBUG)
		verdict = on_debug(cpu, (unsigned long *)args->err);
	else if (what == DIE_INT3)
		verdict = on_int3(cpu, args->regs);
	else if (what == DIE_TRAP && args->trapnr == X86_TRAP_UD && cpu->nr_events)
		verdict = on_invalid_opcode(cpu, args->regs);
	else
		spt_leave(cpu, SPT_ENTRY_OTHER);
	local_irq_restore(flags);
	return verdict;
}

/* Ahead of uprobes, which would take the cache's INT3s for its own. */
static struct notifier_block die_notifier = { .notifier_call = on_die, .priority = INT_MAX };

static void on_sched_switch(void *unused, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int prev_state)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);

	if (!cpu->nr_events)
		return;
	spt_leave(cpu, SPT_ENTRY_OTHER);
	spt_observers_switch();
	spt_work_release(cpu);
	cpu->timers.in_a_row = 0;
}

static void on_page_fault(void *unused, unsigned long address, struct pt_regs *regs,
			  unsigned long error_code)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);
	bool log_full = cpu->hold == SPT_IN_CACHE &&
			spt_cache_log_full(&cpu->area->cache, address, regs->r11);

	spt_leave(cpu, log_full ? SPT_ENTRY_LOG_FULL : SPT_ENTRY_OTHER);
}

/* This only lets go sooner, so that the timer's samples have a native IP. */
static void on_timer(void *unused, int vector)
{
	spt_leave(this_cpu_ptr(&spt_cpu), SPT_ENTRY_OTHER);
}

static struct probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
} probes[] = {
	{ "sched_switch", on_sched_switch },
	{ "page_fault_user", on_page_fault },
	{ "local_timer_entry", on_timer },
};

static void match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct probe *probe = data;

	if (!strcmp(tracepoint->name, probe->name))
		probe->tracepoint = tracepoint;
}

static int add_probe(struct probe *probe)
{
	for_each_kernel_tracepoint(match_tracepoint, probe);
	if (!probe->tracepoint) {
		pr_err("this kernel lacks the tracepoint %s\n", probe->name);
		return -ENODEV;
	}
	return tracepoint_probe_register(probe->tracepoint, probe->function, NULL);
}

static void remove_probes(unsigned int nr)
{
	while (nr--)
		tracepoint_probe_unregister(probes[nr].tracepoint, probes[nr].function, NULL);
	tracepoint_synchronize_unregister();
}

int spt_engine_init(void)
{
	unsigned int i;
	int err;

	err = spt_task_work_check();
	if (err) {
		pr_err("cannot confirm how this kernel queues task work (%d)\n", err);
		return err;
	}
	spt_boundary_init();
	err = spt_spaces_init();
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(probes); i++) {
		err = add_probe(&probes[i]);
		if (err) {
			remove_probes(i);
			spt_spaces_exit();
			return err;
		}
	}
	register_die_notifier(&die_notifier);
	return 0;
}

void spt_engine_exit(void)
{
	unregister_die_notifier(&die_notifier);
	remove_probes(ARRAY_SIZE(probes));
	/* Before the spaces, because a work that is running can still make one. */
	spt_work_exit();
	spt_spaces_exit();
	spt_boundary_exit();
}
