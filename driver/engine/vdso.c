// SPDX-License-Identifier: GPL-2.0
/*
 * The vDSO reads the clock in a seqcount loop, which starts again if a tick falls inside it. So
 * if stepping the loop takes longer than a tick, it never ends. We count the ticks that a thread
 * meets while it stays in the vDSO. Only loads look for a tick, so that the long ChaCha loop of
 * the vDSO's getrandom(), which has none, is not taken for a retry.
 */
#include <linux/jiffies.h>
#include <linux/mm_types.h>
#include <linux/percpu.h>
#include <linux/sched.h>
#include <asm/vdso.h>

#include "task_work.h"
#include "vdso.h"

#define MAX_TICKS	64

/**
 * struct vdso_cpu - only this CPU uses it, with interrupts off
 * @ticks: that the current thread has met; its task work carries them across a context switch
 * @last_tick: jiffies at the last of them
 */
struct vdso_cpu {
	unsigned int ticks;
	unsigned long last_tick;
};

static DEFINE_PER_CPU(struct vdso_cpu, vdso_cpu);

static bool is_in_vdso(u64 ip)
{
	const mm_context_t *context = &current->mm->context;

	return context->vdso_image && ip - (unsigned long)context->vdso < context->vdso_image->size;
}

/*
 * In the user-return notifier: note a step of the instruction at @ip, which @loads or does not.
 * Returns true if the thread has to run natively instead.
 */
bool spt_vdso_is_stuck(u64 ip, bool loads)
{
	struct vdso_cpu *cpu = this_cpu_ptr(&vdso_cpu);
	bool stuck = false;

	if (!is_in_vdso(ip)) {
		cpu->ticks = 0;
	} else if (loads && cpu->last_tick != READ_ONCE(jiffies)) {
		cpu->last_tick = jiffies;
		stuck = ++cpu->ticks == MAX_TICKS;
		cpu->ticks %= MAX_TICKS;
	}
	spt_task_work_deferred()->vdso_ticks = cpu->ticks;
	return stuck;
}

/* Set this CPU's count for the thread that runs next, and return the old one. */
unsigned int spt_vdso_swap_ticks(unsigned int ticks)
{
	return __this_cpu_xchg(vdso_cpu.ticks, ticks);
}
