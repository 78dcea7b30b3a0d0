// SPDX-License-Identifier: GPL-2.0
/*
 * Where the kernel tells us that a held thread has come in. The hooks exist only
 * while there are events, so an idle module costs nothing.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kdebug.h>
#include <linux/mutex.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>
#include <asm/debugreg.h>
#include <asm/trapnr.h>

#include "../compat.h"
#include "area.h"
#include "cpu.h"

/* Changing a tracepoint patches code on all CPUs, so don't for each of a run of events. */
#define UNHOOK_DELAY	HZ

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
}

/* The next two only let go sooner, so that samples and messages have a native IP. */
static void on_page_fault(void *unused, unsigned long address, struct pt_regs *regs,
			  unsigned long error_code)
{
	struct spt_cpu *cpu = this_cpu_ptr(&spt_cpu);

	if (cpu->hold != SPT_IN_CACHE || !spt_area_is_guard(cpu->area, address))
		spt_leave(cpu, SPT_ENTRY_OTHER);
}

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

static atomic_t nr_users;
static DEFINE_MUTEX(hooks_mutex);
static bool hooked;			/* under hooks_mutex */

static void remove_probes(unsigned int nr)
{
	while (nr--)
		tracepoint_probe_unregister(probes[nr].tracepoint, probes[nr].function, NULL);
}

static int hook(void)
{
	unsigned int i;
	int err;

	for (i = 0; i < ARRAY_SIZE(probes); i++) {
		err = tracepoint_probe_register(probes[i].tracepoint, probes[i].function, NULL);
		if (err) {
			remove_probes(i);
			return err;
		}
	}
	register_die_notifier(&die_notifier);
	hooked = true;
	return 0;
}

static void unhook_if_idle(struct work_struct *work)
{
	mutex_lock(&hooks_mutex);
	if (hooked && !atomic_read(&nr_users)) {
		unregister_die_notifier(&die_notifier);
		remove_probes(ARRAY_SIZE(probes));
		hooked = false;
		/* Those that were made while their owner was going. */
		spt_spaces_drop_all();
	}
	mutex_unlock(&hooks_mutex);
}
static DECLARE_DELAYED_WORK(unhook_work, unhook_if_idle);

int spt_engine_get(void)
{
	int err;

	mutex_lock(&hooks_mutex);
	err = hooked ? 0 : hook();
	if (!err)
		atomic_inc(&nr_users);
	mutex_unlock(&hooks_mutex);
	return err;
}

void spt_engine_put(u64 owner)
{
	spt_spaces_drop(owner);
	if (atomic_dec_and_test(&nr_users))
		mod_delayed_work(system_long_wq, &unhook_work, UNHOOK_DELAY);
}

static void match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct probe *probe = data;

	if (!strcmp(tracepoint->name, probe->name))
		probe->tracepoint = tracepoint;
}

int spt_engine_init(void)
{
	unsigned int i;
	int err;

	for (i = 0; i < ARRAY_SIZE(probes); i++) {
		for_each_kernel_tracepoint(match_tracepoint, &probes[i]);
		if (!probes[i].tracepoint) {
			pr_err("this kernel lacks the tracepoint %s\n", probes[i].name);
			return -ENODEV;
		}
	}
	err = spt_task_work_check();
	if (err) {
		pr_err("cannot confirm how this kernel queues task work (%d)\n", err);
		return err;
	}
	spt_boundary_init();
	return spt_spaces_init();
}

void spt_engine_exit(void)
{
	cancel_delayed_work_sync(&unhook_work);
	/* A work that is running can still make a cache. */
	spt_work_exit();
	unhook_if_idle(NULL);
	tracepoint_synchronize_unregister();
	spt_spaces_exit();
	spt_boundary_exit();
}
