// SPDX-License-Identifier: GPL-2.0
/* Intel SDM, volume 3, "Tracking Time". */
#include "clock.h"

#define TMA_MASK 0xffff

static void restart(struct trace_clock *clock, u64 tsc)
{
	clock->tsc = tsc;
	clock->cyc_tsc = tsc;
	clock->cycles = 0;
}

static u32 mtc_mask(const struct trace_clock *clock)
{
	return (0x100 << clock->rates.mtc_period) - 1;
}

static void take_mtc(struct trace_clock *clock, u32 ctc)
{
	u64 passed = (ctc - clock->ctc) & clock->ctc_mask;

	if (!clock->ctc_mask || !clock->rates.ctc_ticks)
		return;
	clock->mtc_tsc += passed * clock->rates.tsc_ticks / clock->rates.ctc_ticks;
	clock->ctc = ctc;
	clock->ctc_mask = mtc_mask(clock);
	restart(clock, clock->mtc_tsc);
}

void trace_clock_update(struct trace_clock *clock, const struct pt_packet *packet)
{
	if (packet->type == ppt_tsc) {
		restart(clock, packet->payload.tsc.tsc);
		clock->ctc_mask = 0;
	} else if (packet->type == ppt_cbr) {
		restart(clock, clock->tsc);
		clock->ratio = packet->payload.cbr.ratio;
	} else if (!clock->tsc) {
		return;
	} else if (packet->type == ppt_tma) {
		clock->mtc_tsc = clock->cyc_tsc - packet->payload.tma.fc;
		clock->ctc = packet->payload.tma.ctc;
		clock->ctc_mask = mtc_mask(clock) & TMA_MASK;
	} else if (packet->type == ppt_mtc) {
		take_mtc(clock, packet->payload.mtc.ctc << clock->rates.mtc_period);
	} else if (packet->type == ppt_cyc && clock->ratio) {
		clock->cycles += packet->payload.cyc.value;
		clock->tsc = clock->cyc_tsc + clock->cycles * clock->rates.nonturbo_ratio / clock->ratio;
	}
}
