/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decoders tell threads apart by comparing the trace's TSC values with the times of context
 * switches.  Where the kernel offers no conversion between the two, we stamp records with
 * CLOCK_MONOTONIC_RAW, choose a conversion, and shift each record's time by what the two clocks
 * differed around then, so that drift does not add up however long the recording is.
 */
#ifndef SOFTPT_CLOCK_H
#define SOFTPT_CLOCK_H

#include <time.h>

#include "perfdata.h"

#define RECORD_CLOCK CLOCK_MONOTONIC_RAW

struct clock_reading {
	u64 ns, tsc;
};

struct trace_clock {
	struct tsc_conversion conv;
	bool measured;				/* @conv is ours, not the kernel's */
	struct clock_reading before, after;	/* around the records being copied */
};

u64 clock_now(void);
void clock_init(struct trace_clock *clock);
void clock_advance(struct trace_clock *clock);
u64 clock_correct(const struct trace_clock *clock, u64 ns);

#endif
