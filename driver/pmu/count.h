/* SPDX-License-Identifier: GPL-2.0 */
/* softcount, the counting PMU. */
#ifndef SOFTPT_PMU_COUNT_H
#define SOFTPT_PMU_COUNT_H

#include "../core/flow/derived.h"
#include "history.h"
#include "observer.h"

/* A softcount event's pmu_private. It changes only on the event's CPU, with interrupts off. */
struct spt_counter {
	struct spt_observer observer;	/* must be first */
	struct perf_event *event;
	struct list_head link;		/* in count_cpu.counters, from add() to del() */
	/*
	 * Below SPT_NR_COUNTS this is also an enum spt_count. For a raw event it can be an enum
	 * spt_derived_count.
	 */
	enum softpt_event code;
	bool in_plan;			/* it counts the current run */
	perf_overflow_handler_t output;	/* the overflow handler that ours wraps */
	/* These three pass a sample's data to spt_sample_overflow_handler(). */
	u64 address;
	u64 period;
	struct perf_branch_stack *stack;
	u64 elapsed;			/* how much of the period had passed at stop() */
	struct spt_history_pool *pool;	/* NULL unless it samples branch stacks */
	struct spt_history_cpu *pool_cpu;	/* this CPU's state for @pool, while added */
	bool per_cpu;			/* the event has no task */
	void (*destroy)(struct perf_event *event);	/* the one that ours wraps, if @pool */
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
