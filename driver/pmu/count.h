/* SPDX-License-Identifier: GPL-2.0 */
/* An event of the counting PMU. */
#ifndef SOFTPT_PMU_COUNT_H
#define SOFTPT_PMU_COUNT_H

#include "pmu.h"

/**
 * struct spt_counter - changes only on the CPU where the event is, with interrupts off
 * @observer: see there
 * @event: that it belongs to
 * @link: in that CPU's list, from add to del
 * @count: what it counts
 * @admitted: it is part of the current plan
 * @output: the overflow handler that ours wraps, if the event samples
 * @address: for the sample that is being written
 * @elapsed: how much of the period had passed when it last stopped
 */
struct spt_counter {
	struct spt_observer observer;
	struct perf_event *event;
	struct hlist_node link;
	enum spt_count count;
	bool admitted;
	perf_overflow_handler_t output;
	u64 address;
	u64 elapsed;
};

/* sample.c */
void spt_sample_init(struct spt_counter *counter);
void spt_sample_start(struct spt_counter *counter);
void spt_sample_take(struct spt_counter *counter, const struct spt_sample_site *site);

#endif /* SOFTPT_PMU_COUNT_H */
