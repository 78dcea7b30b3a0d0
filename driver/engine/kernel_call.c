// SPDX-License-Identifier: GPL-2.0
/*
 * Has the trap flag set while a thread is in a system call that a client wants.
 *
 * The flag must not cross __switch_to_asm(), nor stay in the frames of a thread that sleeps,
 * which may outlast the module. So it is taken away at each switch. An interrupt of our own
 * puts it back, into the frame through which the thread will return to its call.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cc_platform.h>
#include <linux/compat.h>
#include <linux/hashtable.h>
#include <linux/irq_work.h>
#include <linux/llist.h>
#include <linux/slab.h>
#include <asm/unwind.h>

#include "../compat/version.h"
#include "boundary.h"
#include "dispatch.h"
#include "kernel_call.h"
#include "kernel_step.h"

/**
 * struct spt_call - a system call that is being followed
 * @task: that makes it; only for comparing
 * @link: in off_cpu_calls, while @task is on no CPU
 * @dead_link: in a CPU's list, once @task has exited
 * @armed: the trap flag is set, in the CPU or in the frame of a handler
 * @returning: the flag is not to be set again
 * @stepper: see kernel_step.h
 */
struct spt_call {
	const struct task_struct *task;
	struct hlist_node link;
	struct llist_node dead_link;
	bool armed;
	bool returning;
	struct spt_stepper stepper;
};

/**
 * struct call_cpu - only this CPU uses it, with interrupts off or in a debug trap
 * @call: the current thread's, or NULL
 * @dead: calls that never returned; they cannot be freed under the run queue's lock
 * @resume: frees those, and sets the flag
 */
struct call_cpu {
	struct spt_call *call;
	struct llist_head dead;
	struct irq_work resume;
};

static DEFINE_PER_CPU(struct call_cpu, call_cpu);

static DEFINE_HASHTABLE(off_cpu_calls, 8);
static DEFINE_RAW_SPINLOCK(off_cpu_lock);

/* On the way to a suspend, a kexec or a panic, the CPU may lose its IDT or our interrupt. */
static bool system_is_running(void)
{
	return system_state == SYSTEM_RUNNING && !(current->flags & PF_SUSPEND_TASK) &&
	       !oops_in_progress;
}

/* The frame of the first interrupt or fault that has yet to return to the system call. */
static struct pt_regs *outermost_frame(void)
{
	struct pt_regs *regs, *found = NULL;
	struct unwind_state state;

	for (unwind_start(&state, current, NULL, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		regs = unwind_get_entry_regs(&state, NULL);
		if (regs && !user_mode(regs))
			found = regs;
	}
	return found;
}

static void set_armed(struct spt_call *call, bool armed)
{
	WRITE_ONCE(call->armed, armed);
	spt_hide_traps_from_ftrace(armed);
}

static void set_trap_flag(struct spt_call *call, struct pt_regs *regs, enum spt_next_step next)
{
	set_armed(call, next == SPT_STEP_NOW);
	if (next == SPT_STEP_NOW) {
		regs->flags |= X86_EFLAGS_TF;
		return;
	}
	regs->flags &= ~X86_EFLAGS_TF;
	spt_stepper_reset(&call->stepper);
	if (next == SPT_STEP_WITH_IRQS)
		irq_work_queue(&this_cpu_ptr(&call_cpu)->resume);
}

/* We run with interrupts off, which is never stepped. So the flag can only be in a frame. */
static void disarm(struct spt_call *call)
{
	struct pt_regs *regs = READ_ONCE(call->armed) ? outermost_frame() : NULL;

	if (regs)
		regs->flags &= ~X86_EFLAGS_TF;
	set_armed(call, false);
	spt_stepper_reset(&call->stepper);
}

static void spt_on_resume(struct irq_work *resume)
{
	struct call_cpu *cpu = container_of(resume, struct call_cpu, resume);
	struct spt_call *call, *next;
	struct pt_regs *regs;

	llist_for_each_entry_safe(call, next, llist_del_all(&cpu->dead), dead_link)
		kfree(call);

	call = cpu->call;
	if (!call || call->armed || call->returning || !system_is_running())
		return;
	regs = outermost_frame();
	if (regs)
		set_trap_flag(call, regs, spt_stepper_begin(&call->stepper, regs));
	else
		spt_clients_call_cut();
}

static struct spt_call *create_call(long nr)
{
	struct spt_call *call;

	/* A debugger's BTF would hide most instructions from us, the dangerous ones too. */
	if (test_thread_flag(TIF_BLOCKSTEP))
		return NULL;
	call = kzalloc(sizeof(*call), GFP_NOWAIT | __GFP_NOWARN);
	if (call) {
		call->task = current;
		call->stepper.nr = nr;
	}
	return call;
}

/* In the sys_enter tracepoint: begin to step the current thread, if a client wants call @nr. */
void spt_call_enter(long nr)
{
	struct spt_call *call = NULL;

	if (in_32bit_syscall())
		nr = -1;

	preempt_disable();
	local_irq_disable();
	if (spt_clients_follow_call(nr, NULL) && !WARN_ON_ONCE(__this_cpu_read(call_cpu.call))) {
		/* The trace has to get as far as the SYSCALL instruction first. */
		spt_leave(SPT_TRAP_OTHER);
		call = create_call(nr);
		if (call)
			set_armed(call, true);
		else
			spt_clients_call_cut();
		__this_cpu_write(call_cpu.call, call);
	}
	local_irq_enable();

	if (call)
		asm volatile("pushf; orq %0, (%%rsp); popf" : : "i" (X86_EFLAGS_TF) : "cc", "memory");
	preempt_enable();
}

/* In the sys_exit tracepoint. */
void spt_call_return(void)
{
	struct spt_call *call = this_cpu_read(call_cpu.call);

	if (!call) {
		/* The child of a stepped fork() has inherited its parent's recursion bits. */
		spt_hide_traps_from_ftrace(false);
		return;
	}
	/* The trap after this store takes the flag away. */
	WRITE_ONCE(call->returning, true);
	local_irq_disable();
	__this_cpu_write(call_cpu.call, NULL);
	set_armed(call, false);
	local_irq_enable();
	kfree(call);
}

/* In the die notifier, like an NMI: take a single-step trap. Returns false if it is not ours. */
bool spt_call_trap(struct pt_regs *regs)
{
	struct spt_call *call = __this_cpu_read(call_cpu.call);
	enum spt_next_step next = SPT_STEP_AFTER_SWITCH;

	if (!call)
		return false;
	/* Unless we are armed, a kprobe on a PUSHF has kept the flag, and this can be anywhere. */
	if (call->armed && !call->returning && system_is_running())
		next = spt_stepper_trap(&call->stepper, regs);
	set_trap_flag(call, regs, next);
	return true;
}

static void switch_out(struct call_cpu *cpu, struct spt_call *call)
{
	disarm(call);
	if (READ_ONCE(current->__state) == TASK_DEAD) {
		llist_add(&call->dead_link, &cpu->dead);
		irq_work_queue(&cpu->resume);
		return;
	}
	raw_spin_lock(&off_cpu_lock);
	hash_add(off_cpu_calls, &call->link, (unsigned long)call->task);
	raw_spin_unlock(&off_cpu_lock);
}

static struct spt_call *switch_in(const struct task_struct *task)
{
	struct spt_call *call;

	/* finish_task() has ordered this after the switch_out() of the same task. */
	if (hlist_empty(&off_cpu_calls[hash_min((unsigned long)task, HASH_BITS(off_cpu_calls))]))
		return NULL;

	raw_spin_lock(&off_cpu_lock);
	hash_for_each_possible(off_cpu_calls, call, link, (unsigned long)task) {
		if (call->task == task) {
			hash_del(&call->link);
			break;
		}
	}
	raw_spin_unlock(&off_cpu_lock);
	return call;
}

/* In the sched_switch tracepoint, under the run queue's lock. */
void spt_call_switch(struct task_struct *next)
{
	struct call_cpu *cpu = this_cpu_ptr(&call_cpu);

	if (cpu->call)
		switch_out(cpu, cpu->call);
	cpu->call = switch_in(next);
	/* The IPI comes in finish_task_switch(), when perf has put @next's events on the CPU. */
	if (cpu->call)
		irq_work_queue(&cpu->resume);
}

static const char *missing_requirement(void)
{
	if (!IS_ENABLED(CONFIG_UNWINDER_ORC) && !IS_ENABLED(CONFIG_UNWINDER_FRAME_POINTER))
		return "CONFIG_UNWINDER_ORC or CONFIG_UNWINDER_FRAME_POINTER";
	if (spt_has_fred())
		return "fred=off on the kernel's command line";
	if (cpu_feature_enabled(X86_FEATURE_XENPV) || cc_platform_has(CC_ATTR_GUEST_STATE_ENCRYPT))
		return "a machine that is neither a Xen PV nor an SEV-ES guest";
	return NULL;
}

/* Returns -EOPNOTSUPP unless debug traps come through the IDT and the stack can be unwound. */
int spt_calls_init(void)
{
	const char *missing = missing_requirement();
	int i;

	if (missing) {
		pr_err("kernel=1 needs %s\n", missing);
		return -EOPNOTSUPP;
	}
	for_each_possible_cpu(i)
		init_irq_work(&per_cpu_ptr(&call_cpu, i)->resume, spt_on_resume);
	return 0;
}

static void spt_on_stop_ipi(void *unused)
{
	struct spt_call *call = __this_cpu_read(call_cpu.call);

	if (call)
		disarm(call);
}

/*
 * Clear the trap flag in the frames of threads that are in a handler. There are no events, so
 * nothing sets it again. The hooks must still be registered.
 */
void spt_calls_stop(void)
{
	on_each_cpu(spt_on_stop_ipi, NULL, true);
}

/* Free the calls that have yet to return. The hooks have been unregistered. */
void spt_calls_exit(void)
{
	struct hlist_node *next;
	struct spt_call *call;
	int i;

	for_each_possible_cpu(i) {
		irq_work_sync(&per_cpu_ptr(&call_cpu, i)->resume);
		kfree(per_cpu(call_cpu.call, i));
	}
	hash_for_each_safe(off_cpu_calls, i, next, call, link)
		kfree(call);
}
