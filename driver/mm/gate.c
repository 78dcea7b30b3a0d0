// SPDX-License-Identifier: GPL-2.0
#include <linux/percpu.h>

#include "gate.h"

static DEFINE_PER_CPU(const struct spt_gate *, entered);
static smp_call_func_t exit_gate_on_cpu __ro_after_init;

/* @exit_gate is called by IPI, and has to make the thread on that CPU call spt_gate_exit(). */
void spt_gates_init(smp_call_func_t exit_gate)
{
	exit_gate_on_cpu = exit_gate;
}

/**
 * spt_gate_enter() - become a reader of a process's caches
 * @gate: that process's
 *
 * The thread has to exit before it leaves this CPU, and when it gets the IPI.
 *
 * Context: Interrupts off.
 * Return: false if the gate is closed.
 */
bool spt_gate_enter(struct spt_gate *gate)
{
	this_cpu_write(entered, gate);
	/* Pairs with spt_gate_evict(): either we see the gate closed, or it sees us. */
	smp_mb();
	/* Pairs with spt_gate_open(). */
	if (!smp_load_acquire(&gate->closed))
		return true;
	spt_gate_exit();
	return false;
}

void spt_gate_exit(void)
{
	/* Pairs with has_entered(), so that a writer changes nothing that we are yet to read. */
	smp_store_release(this_cpu_ptr(&entered), NULL);
}

static bool has_entered(int cpu, void *gate)
{
	/* Pairs with spt_gate_exit(). */
	return smp_load_acquire(per_cpu_ptr(&entered, cpu)) == gate;
}

bool spt_gate_is_in_use(const struct spt_gate *gate)
{
	int cpu;

	for_each_online_cpu(cpu)
		if (has_entered(cpu, (void *)gate))
			return true;
	return false;
}

/**
 * spt_gate_evict() - get every thread out
 * @gate: any. A thread that enters later sees all that the caller has written.
 *
 * Context: Interrupts on. Does not sleep, and waits only for IPIs.
 */
void spt_gate_evict(struct spt_gate *gate)
{
	/* Pairs with spt_gate_enter(). */
	smp_mb();
	on_each_cpu_cond(has_entered, exit_gate_on_cpu, gate, true);
}

/* For the holder of spt_mm.lock, who opens the gate again before unlocking. */
void spt_gate_stop_readers(struct spt_gate *gate)
{
	if (spt_gate_is_closed(gate, SPT_GATE_WRITER))
		return;
	spt_gate_close(gate, SPT_GATE_WRITER);
	spt_gate_evict(gate);
}
