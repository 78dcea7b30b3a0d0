// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a counter's samples. perf_event_overflow() is not exported, but the path
 * of tracepoint events leads there for any PMU, with REFRESH, SIGIO and the rest.
 */
#include <linux/sched/task_stack.h>
#include <linux/trace_events.h>

#include "../compat.h"
#include "count.h"

/*
 * The instructions just before a sample are stepped, which takes time. With a
 * frequency, perf would answer that with ever shorter periods. A prime, against loops.
 */
#define MIN_FREQ_PERIOD	65521

/* Turns a tracepoint's sample into a counter's. */
static void complete_sample(struct perf_event *event, struct perf_sample_data *data,
			    struct pt_regs *regs)
{
	const struct spt_counter *counter = event->pmu_private;

	spt_sample_drop_unwanted_raw(event, data);
	data->addr = counter->address;
	data->sample_flags |= PERF_SAMPLE_ADDR;
	counter->output(event, data, regs);
}

static void new_period(struct perf_event *event, u64 elapsed)
{
	struct hw_perf_event *hw = &event->hw;

	hw->last_period = max3(hw->sample_period, elapsed + 1,
			       event->attr.freq ? MIN_FREQ_PERIOD : 0ULL);
	local64_set(&hw->period_left, hw->last_period - elapsed);
}

void spt_sample_init(struct spt_counter *counter)
{
	struct perf_event *event = counter->event;

	new_period(event, 0);

	/* A child has inherited the wrapper. */
	if (event->parent) {
		counter->output = ((struct spt_counter *)event->parent->pmu_private)->output;
	} else {
		counter->output = event->overflow_handler;
		event->overflow_handler = complete_sample;
	}
}

/*
 * The core clears what is left to ask for a new period. With a frequency it may do so
 * at each tick, so starting from nothing would never get to a sample.
 */
void spt_sample_start(struct spt_counter *counter)
{
	struct perf_event *event = counter->event;

	if (local64_read(&event->hw.period_left) <= 0)
		new_period(event, event->attr.freq ? counter->elapsed : 0);
}

/* Returns false if the core refuses, as it does while it reschedules this PMU's events. */
static bool overflow(struct perf_event *event, struct pt_regs *regs)
{
	u64 count = local64_read(&event->count), period = event->hw.last_period;
	int context = perf_swevent_get_recursion_context();
	struct trace_entry unused;
	HLIST_HEAD(list);

	if (context < 0)
		return false;

	/* That path does the counting itself, and its periods run up from below zero. */
	local64_set(&event->count, count - period);
	local64_set(&event->hw.period_left, -period);
	hlist_add_head(&event->hlist_entry, &list);
	perf_tp_event(0, period, &unused, 0, regs, &list, context, NULL);
	return local64_xchg(&event->count, count) == count;
}

/* Only writes the sample. Returns false if the event needs more: a signal or a limit. */
static bool output(struct perf_event *event, struct pt_regs *regs)
{
	struct perf_sample_data data;

	if (atomic_read(&event->event_limit) || event->attr.sigtrap ||
	    READ_ONCE((event->parent ?: event)->fasync))
		return false;
	perf_sample_data_init(&data, 0, event->hw.last_period);
	READ_ONCE(event->overflow_handler)(event, &data, regs);
	return true;
}

/* A sample that cannot be taken just now goes to the next event. */
void spt_sample_take(struct spt_counter *counter, const struct spt_sample_site *site)
{
	struct pt_regs regs = *task_pt_regs(current);
	struct perf_event *event = counter->event;

	regs.ip = site->ip;
	regs.flags |= PERF_EFLAGS_EXACT;
	counter->address = site->address;

	if (overflow(event, &regs) || output(event, &regs))
		new_period(event, 0);
	else
		local64_set(&event->hw.period_left, 1);
}
