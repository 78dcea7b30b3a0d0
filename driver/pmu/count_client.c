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

/**
 * struct count_cpu - only this CPU uses it, with interrupts off
 * @client: added while there are counters
 * @counters: from add to del, in the order in which they get their samples
 * @nr_counters: how many
 * @has_driver_events: some that are admitted count what the driver does
 * @counts: the sink of the current run
 * @start: the TSC when that began
 * @users: one for each pool of branches that the counters have
 */
struct count_cpu {
	struct spt_client client;
	struct list_head counters;
	unsigned int nr_counters;
	bool has_driver_events;
	struct spt_counts counts;
	u64 start;
	struct spt_history_user users[SPT_MAX_STACKS];
};

static DEFINE_PER_CPU(struct count_cpu, count_cpu);

#define for_each_user(user, cpu) \
	for (user = (cpu)->users; user < (cpu)->users + SPT_MAX_STACKS; user++)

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
	if (!(demand->sampled & bit) || left < demand->budget[counter->code])
		demand->budget[counter->code] = left;
	demand->sampled |= bit;
}

/* A bit for the element of @cpu->users that @counter needs, if any. */
static unsigned int user_bit(const struct count_cpu *cpu, const struct spt_counter *counter)
{
	return counter->pool ? BIT(counter->user - cpu->users) : 0;
}

static void plan_branches(struct count_cpu *cpu, unsigned int needed, struct spt_plan *plan,
			  struct spt_flow *flow)
{
	struct spt_history_user *user;

	for_each_user(user, cpu) {
		bool wanted = needed & BIT(user - cpu->users);

		if (wanted)
			spt_branches_demand(spt_history_filter(user->pool), &plan->demand);
		if (flow && wanted)
			spt_flow_add(flow, &spt_history_take(user)->sink);
		else if (flow && user->pool)
			spt_branches_clear(spt_history_take(user));
	}
}

static void spt_count_query(struct spt_client *client, struct spt_plan *plan)
{
	struct count_cpu *cpu = count_cpu_of(client);
	const struct spt_counter *counter;
	unsigned int users = 0;

	list_for_each_entry(counter, &cpu->counters, link) {
		if (!spt_counts_program(counter->code) || !may_count(counter))
			continue;
		plan_counter(counter, plan);
		users |= user_bit(cpu, counter);
	}
	plan_branches(cpu, users, plan, NULL);
}

/*
 * A thread with credentials that the opener may not observe runs unseen. That is one gap however
 * long it lasts, so that the count tells nothing more about the thread.
 */
static void note_refusal(const struct spt_counter *counter)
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
	unsigned int users = 0;

	if (!flow) {
		spt_count_query(client, plan);
		return;
	}

	cpu->has_driver_events = false;
	list_for_each_entry(counter, &cpu->counters, link) {
		counter->admitted = may_count(counter);
		if (!counter->admitted) {
			note_refusal(counter);
			continue;
		}
		if (spt_counts_program(counter->code))
			plan_counter(counter, plan);
		else
			cpu->has_driver_events = true;
		users |= user_bit(cpu, counter);
	}
	plan_branches(cpu, users, plan, flow);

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
		if (counter->admitted && counter->code == event)
			local64_inc(&counter->event->count);
}

static void spt_count_gap(struct spt_client *client)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_history_user *user;

	cpu->counts.wanted = 0;
	for_each_user(user, cpu)
		if (user->history)
			spt_branches_clear(spt_history_held(user));
	spt_count_note(client, SOFTPT_GAPS);
}

static bool could_have_run(const struct count_cpu *cpu)
{
	unsigned long wanted = cpu->counts.wanted;
	u64 cycles = rdtsc() - cpu->start;
	unsigned int i;

	for_each_set_bit(i, &wanted, SPT_NR_COUNTS)
		if (cpu->counts.value[i] / MAX_PER_TSC_CYCLE > cycles)
			return false;
	return true;
}

static u64 amount_for(const struct count_cpu *cpu, const struct spt_counter *counter)
{
	return counter->admitted && spt_counts_program(counter->code) ?
	       spt_counts_value(&cpu->counts, counter->code) : 0;
}

static void take_samples(struct count_cpu *cpu, const struct spt_sites *sites)
{
	struct spt_counter *counter, *first_postponed = NULL;
	unsigned int cost = 0;

	list_for_each_entry(counter, &cpu->counters, link) {
		u64 amount = amount_for(cpu, counter);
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
	/* So that counters with short periods cannot starve the others. */
	if (first_postponed)
		list_rotate_to_front(&first_postponed->link, &cpu->counters);
}

static void spt_count_report(struct spt_client *client, const struct spt_sites *sites)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_counter *counter;

	if (!cpu->counts.wanted)
		return;
	if (!could_have_run(cpu)) {
		spt_stat_add(SPT_STAT_LOSSES, 1);
		spt_count_gap(client);
		return;
	}

	list_for_each_entry(counter, &cpu->counters, link)
		local64_add(amount_for(cpu, counter), &counter->event->count);
	/* In a second pass, because a sample can read the rest of its group. */
	take_samples(cpu, sites);
}

static void spt_count_sched_out(struct spt_client *client)
{
	struct count_cpu *cpu = count_cpu_of(client);
	struct spt_history_user *user;

	for_each_user(user, cpu)
		if (user->pool)
			spt_history_sched_out(user);
}

static const struct spt_client_ops count_client_ops = {
	.query		= spt_count_query,
	.reserve	= spt_count_reserve,
	.report		= spt_count_report,
	.gap		= spt_count_gap,
	.note		= spt_count_note,
	.sched_out	= spt_count_sched_out,
};

/**
 * spt_count_client_init() - set up each CPU
 *
 * Context: Module init.
 */
void spt_count_client_init(void)
{
	int i;

	for_each_possible_cpu(i) {
		struct count_cpu *cpu = per_cpu_ptr(&count_cpu, i);

		cpu->client.ops = &count_client_ops;
		INIT_LIST_HEAD(&cpu->counters);
	}
}

/* The CPU's use of @pool, or else one that is free, or else NULL. */
static struct spt_history_user *user_of_pool(struct count_cpu *cpu, const struct spt_history_pool *pool)
{
	struct spt_history_user *user, *unused = NULL;

	for_each_user(user, cpu) {
		if (user->pool == pool)
			return user;
		if (!user->pool)
			unused = user;
	}
	return unused;
}

/**
 * spt_count_client_add() - put a counter on this CPU
 * @counter: on no CPU
 *
 * Context: pmu->add().
 * Return: 0, or -EAGAIN if the CPU has as many counters, or kinds of branch stack, as it takes.
 */
int spt_count_client_add(struct spt_counter *counter)
{
	struct count_cpu *cpu = this_cpu_ptr(&count_cpu);

	counter->user = counter->pool ? user_of_pool(cpu, counter->pool) : NULL;
	if (cpu->nr_counters == MAX_COUNTERS || (counter->pool && !counter->user))
		return -EAGAIN;

	spt_engine_sync();
	if (counter->user && !counter->user->nr_counters++)
		spt_history_start(counter->user, counter->pool);
	if (!cpu->nr_counters++)
		spt_engine_add_client(&cpu->client);
	counter->admitted = false;
	list_add(&counter->link, &cpu->counters);
	return 0;
}

/**
 * spt_count_client_remove() - undo spt_count_client_add()
 * @counter: stopped, and on this CPU
 *
 * Context: pmu->del().
 */
void spt_count_client_remove(struct spt_counter *counter)
{
	struct count_cpu *cpu = this_cpu_ptr(&count_cpu);

	list_del(&counter->link);
	if (counter->user && !--counter->user->nr_counters)
		spt_history_stop(counter->user);
	if (!--cpu->nr_counters)
		spt_engine_remove_client(&cpu->client);
}
