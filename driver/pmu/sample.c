// SPDX-License-Identifier: GPL-2.0
/* A counter's periods and samples. */
#include <linux/sizes.h>

#include "../compat/perf_overflow.h"
#include "../compat/version.h"
#include "count.h"

/*
 * A sample costs two traps or more, which take time and retire nothing. In frequency mode
 * perf_adjust_period() would respond with ever shorter periods, so set a floor. It is a prime, so
 * that samples do not fall on the same few instructions of a loop.
 */
#define MIN_FREQ_PERIOD	65521

/* perf_tp_event() builds a tracepoint's sample. Fill in the counter's data, and pass it on. */
static void spt_sample_overflow_handler(struct perf_event *event, struct perf_sample_data *data,
					struct pt_regs *regs)
{
	const struct spt_counter *counter = event->pmu_private;

	spt_sample_drop_unwanted_raw(event, data);
	data->addr = counter->address;
	data->sample_flags |= PERF_SAMPLE_ADDR;
	data->period = counter->period;
	spt_compat_set_branches(event, data, counter->stack);
	/* perf_sigtrap() reads it later, on the way to user mode. */
	if (event->attr.sigtrap && event->attr.sample_type & PERF_SAMPLE_ADDR)
		event->pending_addr = counter->address;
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

	/* perf_event_alloc() has given a child its parent's handler. */
	if (event->parent) {
		counter->output = ((struct spt_counter *)event->parent->pmu_private)->output;
	} else {
		counter->output = event->overflow_handler;
		event->overflow_handler = spt_sample_overflow_handler;
	}
}

/*
 * For pmu->start(). perf asks for a new period by clearing period_left. In frequency mode
 * perf_adjust_period() may do so at each tick, so keep the part that has elapsed, or the counter
 * would never reach a sample.
 */
void spt_sample_start(struct spt_counter *counter)
{
	struct perf_event *event = counter->event;

	if (local64_read(&event->hw.period_left) <= 0)
		new_period(event, event->attr.freq ? counter->elapsed : 0);
}

/* Estimates the time to write one of @counter's samples, in units of a plain sample. */
unsigned int spt_sample_cost(const struct spt_counter *counter)
{
	const struct perf_event *event = counter->event;
	const struct perf_event_attr *attr = &event->attr;
	/* A record's size has 16 bits. */
	unsigned int cost = 1 + min_t(u32, attr->aux_sample_size, SZ_64K) / SZ_4K;

	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		cost += DIV_ROUND_UP(attr->sample_stack_user, SZ_4K);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		cost += attr->sample_max_stack / 32;
	if (counter->pool)
		cost++;
	if (attr->sample_type & PERF_SAMPLE_READ)
		cost += event->group_leader->nr_siblings / 16;
	return cost;
}

/* Moves a sample that is due to the counter's next event. */
void spt_sample_postpone(struct spt_counter *counter)
{
	local64_set(&counter->event->hw.period_left, 1);
}

/*
 * Finds the instruction that ended the period: period_left is minus the number of events after it.
 * Engines step that instruction, so it is among the sites unless the program has forged its log.
 */
static const struct spt_site *find_site(const struct spt_counter *counter,
					const struct spt_sites *sites)
{
	s64 later = -local64_read(&counter->event->hw.period_left);
	unsigned int i = sites->nr;

	/* After an exec, the stack that goes with the registers is gone. */
	if (sites->mm != current->mm &&
	    counter->event->attr.sample_type & (PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CALLCHAIN))
		return NULL;
	while (i--)
		if (sites->site[i].counts & BIT(counter->code) && !later--)
			return &sites->site[i];
	return NULL;
}

/*
 * A REP string with a count of 0 retires with any address. perf_get_page_size() would tell
 * the user whether the kernel has that one mapped.
 */
static u64 user_address_or_zero(u64 address)
{
	return address < TASK_SIZE_MAX ? address : 0;
}

/* Tries the two paths of compat/perf_overflow.c, the better one first; either can refuse. */
static bool write_sample(const struct spt_counter *counter, struct pt_regs *regs)
{
	struct perf_event *event = counter->event;
	/* The run has been reported to the trace, so the core may call us from here. */
	bool busy = spt_set_busy(false), written;

	if (spt_compat_overflow_misleads_bpf(event, counter->address))
		written = spt_compat_output(event, regs, counter->address, counter->stack) ||
			  spt_compat_overflow(event, regs);
	else
		written = spt_compat_overflow(event, regs) ||
			  spt_compat_output(event, regs, counter->address, counter->stack);
	spt_set_busy(busy);
	return written;
}

/*
 * Writes the sample of a counter whose period has ended, or postpones it if that is impossible
 * now. Called from the report. Throttling and aux_pause can make it call any event's stop() and
 * start().
 */
void spt_sample_take(struct spt_counter *counter, const struct spt_sites *sites)
{
	const struct spt_site *site = find_site(counter, sites);
	struct perf_event *event = counter->event;
	struct pt_regs regs;

	if (!site) {
		spt_sample_postpone(counter);
		return;
	}

	regs = sites->regs;
	regs.ip = user_address_or_zero(site->ip);
	regs.flags |= PERF_EFLAGS_EXACT;
	counter->period = event->hw.last_period;
	counter->address = user_address_or_zero(counter->code == SOFTPT_LOADS ? site->load :
						counter->code == SOFTPT_STORES ? site->store : 0);
	counter->stack = spt_branch_stack_make(counter);

	if (write_sample(counter, &regs))
		new_period(event, 0);
	else
		spt_sample_postpone(counter);
}
