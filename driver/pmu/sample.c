// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a counter's samples. perf_event_overflow() is not exported, but the path
 * of tracepoint events leads there for any PMU, with REFRESH, SIGIO and the rest.
 */
#include <linux/sched/task_stack.h>
#include <linux/trace_events.h>

#include "count.h"

/*
 * The instructions just before a sample are stepped, which takes time. With a
 * frequency, perf would answer that with ever shorter periods. A prime, against loops.
 */
#define MIN_FREQ_PERIOD	65521

#define ADDRESS_SAMPLES	(PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE)

static void output_with_address(struct perf_event *event, struct perf_sample_data *data,
				struct pt_regs *regs)
{
	const struct spt_counter *counter = event->pmu_private;

	data->addr = counter->address;
	data->sample_flags |= PERF_SAMPLE_ADDR;
	counter->output(event, data, regs);
}

void spt_sample_init(struct spt_counter *counter)
{
	struct perf_event *event = counter->event;

	spt_sample_reload(event);
	if (!(event->attr.sample_type & ADDRESS_SAMPLES))
		return;

	/* A child has inherited the wrapper. */
	if (event->parent) {
		counter->output = ((struct spt_counter *)event->parent->pmu_private)->output;
	} else {
		counter->output = event->overflow_handler;
		event->overflow_handler = output_with_address;
	}
}

void spt_sample_reload(struct perf_event *event)
{
	struct hw_perf_event *hw = &event->hw;

	hw->last_period = event->attr.freq ? max(hw->sample_period, MIN_FREQ_PERIOD + 0ULL) :
					     hw->sample_period;
	local64_set(&hw->period_left, hw->last_period);
}

/* If the core cannot take a sample just now, the next event gets it. */
void spt_sample_take(struct spt_counter *counter, const struct spt_sample_site *site)
{
	struct perf_event *event = counter->event;
	u64 count = local64_read(&event->count), period = event->hw.last_period;
	struct pt_regs regs = *task_pt_regs(current);
	struct trace_entry unused;
	HLIST_HEAD(list);
	int context;

	context = perf_swevent_get_recursion_context();
	if (context < 0)
		return;

	regs.ip = site->ip;
	regs.flags |= PERF_EFLAGS_EXACT;
	counter->address = site->address;

	/* That path does the counting itself, and its periods run up from below zero. */
	local64_set(&event->count, count - period);
	local64_set(&event->hw.period_left, -period);
	hlist_add_head(&event->hlist_entry, &list);
	perf_tp_event(0, period, &unused, 0, &regs, &list, context, NULL);

	if (local64_xchg(&event->count, count) == count)
		spt_sample_reload(event);
	else
		local64_set(&event->hw.period_left, 0);
}
