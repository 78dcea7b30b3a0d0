/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decoders tell threads apart by comparing the trace's TSC values with the times of context
 * switches.  Where the kernel offers no conversion between the two, we stamp records with
 * CLOCK_MONOTONIC_RAW, choose a conversion, and shift each record's time by what the two clocks
 * differed around then, so that drift does not add up however long the recording is.
 */
#ifndef SOFTPT_CLOCK_H
#define SOFTPT_CLOCK_H

#include <softpt/softpt.h>
#include <time.h>

#include "perfdata/format.h"

#define RECORD_CLOCK CLOCK_MONOTONIC_RAW

struct clock_reading {
	uint64_t ns;
	int64_t drift;	/* of the trace's time, ahead of @ns */
};

struct record_clock {
	struct softpt_clock *converter;
	bool measured;				/* the conversion is ours, not the kernel's */
	struct clock_reading before, after;	/* around the records being copied */
};

u64 clock_now(void);
void clock_init(struct record_clock *clock);
struct tsc_conversion clock_conversion(const struct record_clock *clock);
u64 clock_trace_now(const struct record_clock *clock);
void clock_advance(struct record_clock *clock);
u64 clock_correct(const struct record_clock *clock, u64 ns);

#endif
