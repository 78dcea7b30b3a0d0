// SPDX-License-Identifier: GPL-2.0
/* The counters that are on one CPU, as a client of the engines. */
#include <linux/percpu.h>
#include <asm/msr.h>

#include "../core/flow/counts.h"
#include "../stats.h"
#include "count.h"

/* These two bound the time that a report keeps interrupts off. See spt_sample_cost(). */
#define MAX_COUNTERS	128
#define MAX_SAMPLE_COST	64

/*
 * A cache can retire a whole block of direct jumps in a cycle, and a core can run four times as
 * fast as its TSC. A larger count comes from a forged log.
 */
#define MAX_PER_TSC_CYCLE	256

/* An event's number is its index among the counts. */
static_assert(SOFTPT_STORES + 1 == SPT_NR_COUNTS);

/* Only its own CPU uses this, with interrupts off. */
struct count_cpu {
	struct spt_client client;	/* added to the engines while there are counters */
	struct list_head counters;	/* in the order in which they take samples */
	unsigned int nr_counters;
	bool has_driver_events;		/* the plan has gaps, log-faults or fallbacks */
	struct spt_counts counts;	/* the sink of the current run */
	u64 start;			/* the TSC at the start of that run */
	/* The history pools that this CPU's counters use. */
	struct spt_history_cpu pools[SPT_MAX_STACKS];
};

static DEFINE_PER_CPU(struct count_cpu, count_cpu);

#define for_each_pool(pc, cpu) \
	for (pc = (cpu)->pools; pc < (cpu)->pools + SPT_MAX_STACKS; pc++)

static struct count_cpu *count_cpu_of(struct spt_client *client)
{
	return container_of(client, struct count_cpu, client);
}

static bool may_count(const struct spt_counter *counter)
{
	return !(counter->event->hw.state & PERF_HES_STOPPED) && spt_access_current(counter->event);
}

static void plan_counter(const struct spt_counter *counter, struct spt_plan *plan)
{
	struct spt_demand *demand = &plan->demand;
	u16 bit = spt_counts_needed(counter->code);
	u64 left;

	spt_observer_plan(&counter->observer, plan);
	demand->counts |= bit;
	if (!is_sampling_event(counter->event))
		return;

	left = max_t(s64, local64_read(&counter->event->hw.period_left), 1);
	/* The engine must stop at the nearest sample of each kind of event. */
	if (!(demand->sampled & bit) || left < demand->budget[counter->code])
		demand->budget[counter->code] = left;
	demand->sampled |= bit;
}

/* The bit for @counter's element of @cpu->pools; 0 if it has no branch stack. */
static unsigned int pool_bit(const struct count_cpu *cpu, const struct spt_counter *counter)
{
	return counter->pool ? BIT(counter->pool_cpu - cpu->pools) : 0;
}

/*
 * Asks for the branches of the pools in @needed. A pool that is not needed misses this run, so the
 * thread's history in it is cleared. @flow is NULL in a query, which must change nothing.
 */
static void plan_branches(struct count_cpu *cpu, unsigned int needed, struct spt_plan *plan,
			  struct spt_flow *flow)
{
	struct spt_history_cpu *pc;

	for_each_pool(pc, cpu) {
		bool wanted = needed & BIT(pc - cpu->pools);

		if (wanted)
			spt_branches_demand(spt_history_filter(pc->pool), &plan->demand);
		if (flow && wanted)
			spt_flow_add(flow, &spt_history_take(pc)->sink);
		else if (flow && pc->pool)
			spt_branches_clear(spt_history_take(pc));
	}
}

static void spt_count_query(struct spt_client *client, struct spt_plan *plan)
{
	struct count_cpu *cpu = count_cpu_of(client);
	const struct spt_counter *counter;
	unsigned int pools = 0;

	list_for_each_entry(counter, &cpu->counters, link) {
		if (!spt_counts_program(counter->code) || !may_count(counter))
			continue;
		plan_counter(counter, plan);
		pools |= pool_bit(cpu, counter);
	}
	plan_branches(cpu, pools, plan, NULL);
}

/*
 * A thread whose credentials the opener may not observe is not counted. Report one gap however
 * long that lasts, so that the count reveals nothing more about the thread.
 */
static void count_denied_gap(const struct spt_counter *counter)
{
	struct perf_event *event = counter->event;

	if (counter->code == SOFTPT_GAPS && event->attach_state & PERF_ATTACH_TASK &&
	    !(event->hw.state & PERF_HES_STOPPED))
		local64_cmpxchg(&event->count, 0, 1);
}

static void spt_count_reserve(struct spt_client *client, struct spt_plan *plan,
			      struct spt_flow *flow)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_counter *counter;
	unsigned int pools = 0;

	if (!flow) {
		spt_count_query(client, plan);
		return;
	}

	cpu->has_driver_events = false;
	list_for_each_entry(counter, &cpu->counters, link) {
		counter->in_plan = may_count(counter);
		if (!counter->in_plan) {
			count_denied_gap(counter);
			continue;
		}
		if (spt_counts_program(counter->code))
			plan_counter(counter, plan);
		else
			cpu->has_driver_events = true;
		pools |= pool_bit(cpu, counter);
	}
	plan_branches(cpu, pools, plan, flow);

	spt_counts_init(&cpu->counts, plan->demand.counts);
	if (cpu->counts.wanted)
		spt_flow_add(flow, &cpu->counts.sink);
	cpu->start = rdtsc();
}

static void spt_count_note(struct spt_client *client, enum softpt_event event)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_counter *counter;

	if (!cpu->has_driver_events)
		return;
	list_for_each_entry(counter, &cpu->counters, link)
		if (counter->in_plan && counter->code == event)
			local64_inc(&counter->event->count);
}

static void spt_count_gap(struct spt_client *client)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_history_cpu *pc;

	/* Makes spt_count_report() discard the run's counts. */
	cpu->counts.wanted = 0;
	for_each_pool(pc, cpu)
		if (pc->history)
			spt_branches_clear(spt_history_current(pc));
	spt_count_note(client, SOFTPT_GAPS);
}

/* The program can write its log. Refuse counts that it had no time to execute. */
static bool counts_are_plausible(const struct count_cpu *cpu)
{
	unsigned long wanted = cpu->counts.wanted;
	u64 cycles = rdtsc() - cpu->start;
	unsigned int i;

	for_each_set_bit(i, &wanted, SPT_NR_COUNTS)
		if (cpu->counts.value[i] / MAX_PER_TSC_CYCLE > cycles)
			return false;
	return true;
}

static u64 run_count(const struct count_cpu *cpu, const struct spt_counter *counter)
{
	return counter->in_plan && spt_counts_program(counter->code) ?
	       spt_counts_value(&cpu->counts, counter->code) : 0;
}

/*
 * Takes the samples that are due, up to MAX_SAMPLE_COST; the first is always taken. The others
 * move to their counters' next events.
 */
static void take_samples(struct count_cpu *cpu, const struct spt_sites *sites)
{
	struct spt_counter *counter, *first_postponed = NULL;
	unsigned int cost = 0;

	list_for_each_entry(counter, &cpu->counters, link) {
		u64 amount = run_count(cpu, counter);
		bool first = !cost;

		if (!amount || !is_sampling_event(counter->event) ||
		    local64_sub_return(amount, &counter->event->hw.period_left) > 0)
			continue;
		cost += spt_sample_cost(counter);
		if (first || cost <= MAX_SAMPLE_COST) {
			spt_sample_take(counter, sites);
		} else {
			spt_sample_postpone(counter);
			first_postponed = first_postponed ?: counter;
		}
	}
	/* Serve those first next time, so that counters with short periods cannot starve them. */
	if (first_postponed)
		list_rotate_to_front(&first_postponed->link, &cpu->counters);
}

static void spt_count_report(struct spt_client *client, const struct spt_sites *sites)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_counter *counter;

	if (!cpu->counts.wanted)
		return;
	if (!counts_are_plausible(cpu)) {
		spt_stat_add(SPT_STAT_LOSSES, 1);
		spt_count_gap(client);
		return;
	}

	list_for_each_entry(counter, &cpu->counters, link)
		local64_add(run_count(cpu, counter), &counter->event->count);
	/* In a second pass, because a sample can read the rest of its group. */
	take_samples(cpu, sites);
}

static void spt_count_sched_out(struct spt_client *client)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_history_cpu *pc;

	for_each_pool(pc, cpu)
		if (pc->pool)
			spt_history_sched_out(pc);
}

static const struct spt_client_ops count_client_ops = {
	.query		= spt_count_query,
	.reserve	= spt_count_reserve,
	.report		= spt_count_report,
	.gap		= spt_count_gap,
	.note		= spt_count_note,
	.sched_out	= spt_count_sched_out,
};

void spt_count_client_init(void)
{
	int i;

	for_each_possible_cpu(i) {
		struct count_cpu *cpu = per_cpu_ptr(&count_cpu, i);

		cpu->client.ops = &count_client_ops;
		INIT_LIST_HEAD(&cpu->counters);
	}
}

/* This CPU's entry for @pool, or else a free entry, or else NULL. */
static struct spt_history_cpu *find_pool_cpu(struct count_cpu *cpu,
					     const struct spt_history_pool *pool)
{
	struct spt_history_cpu *pc, *unused = NULL;

	for_each_pool(pc, cpu) {
		if (pc->pool == pool)
			return pc;
		if (!pc->pool)
			unused = pc;
	}
	return unused;
}

/*
 * For pmu->add(). If the CPU has no slot for the counter or for its history pool, -EAGAIN makes
 * perf multiplex it.
 */
int spt_count_client_add(struct spt_counter *counter)
{
	struct count_cpu *cpu = this_cpu_ptr(&count_cpu);

	counter->pool_cpu = counter->pool ? find_pool_cpu(cpu, counter->pool) : NULL;
	if (cpu->nr_counters == MAX_COUNTERS || (counter->pool && !counter->pool_cpu))
		return -EAGAIN;

	spt_engine_sync();
	if (counter->pool_cpu && !counter->pool_cpu->nr_counters++)
		spt_history_start(counter->pool_cpu, counter->pool);
	if (!cpu->nr_counters++)
		spt_engine_add_client(&cpu->client);
	counter->in_plan = false;
	list_add(&counter->link, &cpu->counters);
	return 0;
}

/* For pmu->del(), once the counter is stopped. */
void spt_count_client_remove(struct spt_counter *counter)
{
	struct count_cpu *cpu = this_cpu_ptr(&count_cpu);

	list_del(&counter->link);
	if (counter->pool_cpu && !--counter->pool_cpu->nr_counters)
		spt_history_stop(counter->pool_cpu);
	if (!--cpu->nr_counters)
		spt_engine_remove_client(&cpu->client);
}
