/* SPDX-License-Identifier: GPL-2.0 */
/* softcount, the counting PMU. */
#ifndef SOFTPT_PMU_COUNT_H
#define SOFTPT_PMU_COUNT_H

#include "../core/flow/derived.h"
#include "observer.h"

/**
 * struct spt_counter - changes only on the CPU where the event is, with interrupts off
 * @observer: who opened it
 * @event: that it belongs to
 * @link: in that CPU's list, from add to del
 * @code: what it counts. Below SPT_NR_COUNTS, this is also an enum spt_count. A raw
 *	code can make it an enum spt_derived_count.
 * @admitted: it is part of the current plan
 * @output: the overflow handler that ours wraps, if the event samples
 * @address: for the sample that is being written
 * @period: likewise
 * @elapsed: how much of the period had passed when it last stopped
 */
struct spt_counter {
	struct spt_observer observer;
	struct perf_event *event;
	struct list_head link;
	enum softpt_event code;
	bool admitted;
	perf_overflow_handler_t output;
	u64 address;
	u64 period;
	u64 elapsed;
};

/* Does @code count what the program retires, and not what the driver does? */
static inline bool spt_counts_program(enum softpt_event code)
{
	return (unsigned int)code < SPT_DERIVED_END;
}

/* sample.c */
void spt_sample_init(struct spt_counter *counter);
void spt_sample_start(struct spt_counter *counter);
unsigned int spt_sample_cost(const struct spt_counter *counter);
void spt_sample_take(struct spt_counter *counter, const struct spt_sites *sites);
void spt_sample_postpone(struct spt_counter *counter);

/* count_client.c */
void spt_count_client_init(void);
int spt_count_client_add(struct spt_counter *counter);
void spt_count_client_remove(struct spt_counter *counter);

/* count_config.c */
extern const struct attribute_group *spt_count_attr_groups[];
int spt_count_own_code(const struct perf_event_attr *attr);
int spt_count_generic_code(const struct perf_event_attr *attr);

/* count.c */
int spt_count_register(void);
void spt_count_unregister(void);

#endif /* SOFTPT_PMU_COUNT_H */
