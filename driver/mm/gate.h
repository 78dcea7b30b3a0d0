/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps a process's threads out of its caches while these change in ways that running code could
 * not bear. It works like a per-CPU rwsem whose writer interrupts the readers instead of waiting
 * for them: entering and exiting take no lock and write no cache line that CPUs share.
 */
#ifndef SOFTPT_MM_GATE_H
#define SOFTPT_MM_GATE_H

#include <linux/bitops.h>
#include <linux/smp.h>

enum spt_gate_reason {
	SPT_GATE_WRITER,	/* the holder of spt_mm.lock has asked for it */
	SPT_GATE_CHANGED,	/* struct spt_changes has addresses that are yet to be looked at */
	SPT_GATE_FILE_CHANGED,	/* a struct spt_watch has fired */
	SPT_GATE_UNVERIFIED,	/* some pages are yet to be compared with what was translated */
	SPT_GATE_DEAD,		/* teardown has begun */
};

/* @closed has a bit for each reason. */
struct spt_gate {
	unsigned long closed;
};

void spt_gates_init(smp_call_func_t exit_gate);
bool spt_gate_enter(struct spt_gate *gate);
void spt_gate_exit(void);
bool spt_gate_is_in_use(const struct spt_gate *gate);
void spt_gate_evict(struct spt_gate *gate);
void spt_gate_stop_readers(struct spt_gate *gate);

/* No thread enters after this. Those that are inside need spt_gate_evict(). */
static inline void spt_gate_close(struct spt_gate *gate, enum spt_gate_reason reason)
{
	set_bit(reason, &gate->closed);
}

static inline bool spt_gate_is_closed(const struct spt_gate *gate, enum spt_gate_reason reason)
{
	return test_bit(reason, &gate->closed);
}

/* Returns true if it was closed for @reason. That orders all accesses before and after. */
static inline bool spt_gate_open(struct spt_gate *gate, enum spt_gate_reason reason)
{
	return spt_gate_is_closed(gate, reason) && test_and_clear_bit(reason, &gate->closed);
}

#endif /* SOFTPT_MM_GATE_H */
