/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the PMUs and the engines know of each other.
 *
 * As in hardware, state belongs to the CPU, not to a thread. Each time a watched CPU
 * returns to user mode, the engine asks for a plan and takes hold of the thread. It
 * lets go and reports before anything in the kernel can look at that thread.
 */
#ifndef SOFTPT_ENGINE_ENGINE_H
#define SOFTPT_ENGINE_ENGINE_H

#include "../core/flow/flow.h"

/**
 * struct spt_plan - what this CPU's events want from the current thread
 * @enc: the trace, with room to make progress, or NULL
 * @owner: one of the events; code caches go when it does
 * @budget: how many of each count may retire up to and including the next sample
 * @counts: a bit for each enum spt_count that is wanted
 * @sampled: a bit for each that is sampled too
 * @branches: @enc needs to hear of each branch
 * @step: an event asks for the step engine
 * @ptwrite: emulate PTWRITE
 * @wait: the thread must not run until there is room for its trace
 */
struct spt_plan {
	struct spt_encoder *enc;
	u64 owner;
	u64 budget[SPT_NR_COUNTS];
	u16 counts;
	u16 sampled;
	bool branches;
	bool step;
	bool ptwrite;
	bool wait;
};

/* The instruction that used up a count's budget, and the address of its load or store. */
struct spt_sample_site {
	u64 ip;
	u64 address;
};

/*
 * The PMUs provide these, and the engine calls them with interrupts off. The events
 * do not change between a plan and its report.
 */
void spt_observers_plan(struct spt_plan *plan);
void spt_observers_report(const struct spt_flow *flow, const struct spt_sample_site *sites);
/* Some instructions ran unseen. */
void spt_observers_gap(void);
/* The thread is leaving the CPU. */
void spt_observers_switch(void);

int spt_engine_init(void);
void spt_engine_exit(void);

/* The event that plans named as their @owner has gone. Does not sleep. */
void spt_engine_forget(u64 owner);

/* Bracket the time that an event is on this CPU. Interrupts are off. */
void spt_engine_watch(void);
void spt_engine_unwatch(void);

/*
 * Let go of the current thread and report; call it before any change to this CPU's
 * events. In an NMI this is put off, but happens before the thread goes on.
 */
void spt_engine_sync(void);

#endif /* SOFTPT_ENGINE_ENGINE_H */
