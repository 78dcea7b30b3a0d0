// SPDX-License-Identifier: GPL-2.0
/*
 * A trace marks the time that a thread spends in translation or in a lossless wait, so that a
 * report can leave it out. The thread may migrate meanwhile, so the start travels in its task work,
 * and is per CPU only from the end of that work to the user-return notifier.
 */
#include <linux/percpu.h>
#include <asm/msr.h>
#include <asm/tsc.h>

#include "overhead.h"

/* A few microseconds. A shorter delay is not worth its packets. */
#define MIN_OVERHEAD_TICKS	8192
/* Enough to return to user mode, take an interrupt that was pending, and get to its hook. */
#define WARM_UP_TICKS		65536

/**
 * struct overhead_cpu - only this CPU uses it, with interrupts off
 * @since: the TSC at which the driver began to delay the current thread, or 0
 * @missed: that began before the task work, as at a miss in its cache
 * @warming_until: the TSC up to which the thread counts as still warming up after that
 */
struct overhead_cpu {
	u64 since;
	bool missed;
	u64 warming_until;
};

static DEFINE_PER_CPU(struct overhead_cpu, overhead_cpu);

/* Signed, since the thread may have moved to a CPU whose TSC is behind. */
bool spt_overhead_is_long(u64 since)
{
	return (s64)(rdtsc() - since) >= MIN_OVERHEAD_TICKS;
}

/*
 * A thread that goes from miss to miss spends nearly all of its time slice in the driver, much of
 * it with interrupts off. A tick or a switch just after that is our doing, so it is overhead too.
 */
void spt_overhead_note_preemption(struct spt_deferred *deferred)
{
	u64 now = rdtsc();

	if (now < __this_cpu_read(overhead_cpu.warming_until))
		deferred->overhead_since = now;
}

/* At the end of a task work that has delayed the thread from the TSC @since on. */
void spt_overhead_save(const struct spt_deferred *deferred, u64 since)
{
	__this_cpu_write(overhead_cpu.since, since);
	__this_cpu_write(overhead_cpu.missed, !!deferred->overhead_since);
}

/* The thread is sent back to its task work without having run, so the delay goes on. */
void spt_overhead_extend(struct spt_deferred *deferred)
{
	deferred->overhead_since = __this_cpu_read(overhead_cpu.since) ?: rdtsc();
}

/* At the start of a run: tell its sinks of the delay that ends @now, if there was one. */
void spt_overhead_report(struct spt_flow *flow, u64 now)
{
	struct overhead_cpu *cpu = this_cpu_ptr(&overhead_cpu);

	if (cpu->since)
		spt_flow_overhead(flow, cpu->since, now);
	cpu->warming_until = cpu->since && cpu->missed ? now + WARM_UP_TICKS : 0;
	cpu->since = 0;
}

/* Keep the current thread's delay from being reported for the next. Returns its start, or 0. */
u64 spt_overhead_forget(void)
{
	return __this_cpu_xchg(overhead_cpu.since, 0);
}
