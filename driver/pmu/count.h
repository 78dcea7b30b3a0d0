/* SPDX-License-Identifier: GPL-2.0 */
/* softcount, the counting PMU. */
#ifndef SOFTPT_PMU_COUNT_H
#define SOFTPT_PMU_COUNT_H

#include "../core/flow/derived.h"
#include "history.h"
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
 * @stack: likewise, or NULL
 * @elapsed: how much of the period had passed when it last stopped
 * @pool: where its threads' branches are, if it samples them; else NULL
 * @user: the CPU's use of @pool, from add to del
 * @per_cpu: the event has no task
 * @destroy: the event's callback that ours wraps, if it has a @pool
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
	struct perf_branch_stack *stack;
	u64 elapsed;
	struct spt_history_pool *pool;
	struct spt_history_user *user;
	bool per_cpu;
	void (*destroy)(struct perf_event *event);
};

/* Does @code count what the program retires, and not what the driver does? */
static inline bool spt_counts_program(enum softpt_event code)
{
	return (unsigned int)code < SPT_DERIVED_END;
}

/* branch_stack.c */
int spt_branch_filter(struct perf_event *event);
int spt_branch_stack_init(struct spt_counter *counter, u16 filter);
void spt_branch_stack_destroy(struct spt_counter *counter);
struct perf_branch_stack *spt_branch_stack_make(const struct spt_counter *counter);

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
