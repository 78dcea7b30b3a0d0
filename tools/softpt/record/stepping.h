/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Notices that the translate engine leaves much of the program to the step engine, and finds
 * out why.  Each thread has one counter of such fallbacks.  Counters for the reasons would
 * burden every clone and context switch, so they go only on a few threads, once there is cause.
 * Whatever fails here costs the warning, never the recording.
 */
#ifndef SOFTPT_STEPPING_H
#define SOFTPT_STEPPING_H

#include "events.h"

#define MAX_PROBES 8

/* The reasons of one thread. */
struct probe {
	pid_t tid;		/* 0 if the probe is free */
	int fds[SOFTPT_NR_FALLBACKS];
	u64 counts[SOFTPT_NR_FALLBACKS];
	bool idle;		/* nothing was stepped between the last two readings */
};

struct stepping {
	u32 pmu_type;
	DECLARE_VECTOR(int, totals);	/* a counter for each first thread and its offspring */
	u64 steps, cpu_ns;		/* their sums at the last reading */
	u64 next_reading_ns;

	struct probe probes[MAX_PROBES];
	size_t next_ring;		/* where to look for a thread to probe */
	u64 reasons[SOFTPT_NR_FALLBACKS];

	u64 step_ns;			/* what a step costs; 0 until that matters */
	bool warned;
};

void stepping_watch(struct stepping *stepping, const struct events *events);
void stepping_poll(struct stepping *stepping, const struct events *events);
void stepping_finish(struct stepping *stepping);

#endif
