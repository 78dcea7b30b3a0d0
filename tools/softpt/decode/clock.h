/* SPDX-License-Identifier: GPL-2.0 */
/* The TSC, as far as the timing packets tell it. */
#ifndef SOFTPT_DECODE_CLOCK_H
#define SOFTPT_DECODE_CLOCK_H

#include <intel-pt.h>

#include "util/types.h"

struct trace_rates {
	u32 tsc_ticks, ctc_ticks;	/* in the same time; MTC packets count the second */
	u8 mtc_period;
	u8 nonturbo_ratio;
	bool skd007;			/* the CPU has this erratum, which cuts CYCs short */
};

struct trace_clock {
	struct trace_rates rates;
	u64 tsc;		/* 0 if unknown */
	u64 mtc_tsc;		/* at @ctc */
	u32 ctc, ctc_mask;	/* its known bits; none without a TMA */
	u64 cyc_tsc, cycles;	/* CYC packets count on from the last other reading */
	u8 ratio;		/* the core's */
};

void trace_clock_update(struct trace_clock *clock, const struct pt_packet *packet);

#endif
