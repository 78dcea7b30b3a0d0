// SPDX-License-Identifier: GPL-2.0
/*
 * perf_tp_event() leads to __perf_event_overflow() for an event of any PMU, with REFRESH,
 * SIGIO and the rest, but it makes the sample's data itself. Calling the overflow handler
 * directly takes our data, but does nothing else.
 */
#include <linux/filter.h>
#include <linux/trace_events.h>

#include "perf_overflow.h"
#include "version.h"

/* A BPF program can read these too, but only perf_prepare_sample() can fill them in. */
#define CORE_ONLY_FIELDS	(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_PHYS_ADDR | \
				 PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE | \
				 PERF_SAMPLE_CODE_PAGE_SIZE)

/**
 * spt_compat_overflow() - take a sample through perf_tp_event()
 * @event: active on this CPU; its overflow handler must fill in the data address and the
 *	period
 * @regs: the sample's registers
 *
 * Clobbers @event->hw.period_left and last_period, so the caller must set them again.
 *
 * Context: Interrupts off, not NMI.
 * Return: false if perf refuses, as it does between perf_pmu_disable() and perf_pmu_enable().
 */
bool spt_compat_overflow(struct perf_event *event, struct pt_regs *regs)
{
	struct hw_perf_event *hw = &event->hw;
	u64 interrupts = hw->interrupts, seq = hw->interrupts_seq;
	int context = perf_swevent_get_recursion_context();
	struct trace_entry unused;
	HLIST_HEAD(list);

	if (context < 0)
		return false;

	/*
	 * perf_swevent_event() adds its argument to the count, which another CPU may be reading,
	 * so pass 0. It still overflows once if period_left is 0. The event is the only one on the
	 * list that we pass.
	 */
	local64_set(&hw->period_left, 0);
	hlist_add_head(&event->hlist_entry, &list);
	perf_tp_event(0, 0, &unused, 0, regs, &list, context, NULL);

	/* perf_tp_event() returns nothing, but an overflow changes one of these. */
	return hw->interrupts != interrupts || hw->interrupts_seq != seq;
}

/*
 * Would spt_compat_overflow() show the event's BPF program a wrong data address, branch stack or
 * period? The program runs before the overflow handler that corrects them.
 */
bool spt_compat_overflow_misleads_bpf(const struct perf_event *event, u64 address)
{
	return spt_event_has_bpf(event) &&
	       (address || event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK ||
		(event->attr.sample_type & PERF_SAMPLE_PERIOD && !event->attr.freq));
}

/*
 * Gives a sample its branch stack. Does nothing if @stack is NULL or the sample has one already.
 * For a BPF program, perf_prepare_sample() may have added an empty stack, which this replaces.
 */
void spt_compat_set_branches(struct perf_event *event, struct perf_sample_data *data,
			     struct perf_branch_stack *stack)
{
	bool has_one = data->sample_flags & PERF_SAMPLE_BRANCH_STACK;

	if (!stack || (has_one && data->br_stack))
		return;
	/* perf_sample_save_brstack() warns if it is to replace a stack. */
	data->sample_flags &= ~PERF_SAMPLE_BRANCH_STACK;
	/* From 6.3, the size of a sample is added up as it is filled in. */
#ifdef SPT_HAVE_SAMPLE_DYN_SIZE
	if (has_one)
		data->dyn_size -= sizeof(stack->nr);
#endif
#ifdef SPT_HAVE_BRANCH_COUNTERS
	perf_sample_save_brstack(data, event, stack, NULL);
#elif defined(SPT_HAVE_SAMPLE_DYN_SIZE)
	perf_sample_save_brstack(data, event, stack);
#else
	data->br_stack = stack;
	data->sample_flags |= PERF_SAMPLE_BRANCH_STACK;
#endif
}

/* As bpf_overflow_handler() does. Returns false if the program drops the sample. */
static bool run_bpf(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	bool keep = true;
#ifdef SPT_OVERFLOW_RUNS_BPF
	struct bpf_perf_event_data_kern ctx = { .regs = regs, .data = data, .event = event };
	const struct bpf_prog *prog;

	rcu_read_lock();
	prog = READ_ONCE(event->prog);
	if (prog && prog->type == BPF_PROG_TYPE_PERF_EVENT) {
		/* perf's own filters read these. perf_prepare_sample() writes them again. */
		u64 flags = data->sample_flags;

		data->ip = regs->ip;
		data->tid_entry.pid = task_tgid_nr_ns(current, (event->parent ?: event)->ns);
		data->tid_entry.tid = task_pid_nr_ns(current, (event->parent ?: event)->ns);
		data->cpu_entry.cpu = smp_processor_id();
		data->time = event->clock();
		data->id = (event->parent ?: event)->id;
		data->sample_flags |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU |
				      PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
		keep = bpf_prog_run(prog, &ctx);
		data->sample_flags = flags;
	}
	rcu_read_unlock();
#endif
	return keep;
}

/**
 * spt_compat_output() - take a sample by calling the BPF program and the overflow handler directly
 * @event: active on this CPU
 * @regs: the sample's registers
 * @address: its data address
 * @stack: its branches, or NULL
 *
 * Context: Interrupts off, not NMI.
 * Return: false, having done nothing, if the event needs __perf_event_overflow(): for a refresh
 * limit, a signal, aux_pause, or fields that only perf can prepare for BPF.
 */
bool spt_compat_output(struct perf_event *event, struct pt_regs *regs, u64 address,
		       struct perf_branch_stack *stack)
{
	struct perf_sample_data data;

	if (atomic_read(&event->event_limit) || event->attr.sigtrap ||
	    READ_ONCE((event->parent ?: event)->fasync) || spt_event_pauses_aux(event) ||
	    (spt_event_has_bpf(event) && event->attr.sample_type & CORE_ONLY_FIELDS))
		return false;

	/* A BPF program can read any of it. */
	memset(&data, 0, sizeof(data));
	perf_sample_data_init(&data, address, event->hw.last_period);
	data.sample_flags |= PERF_SAMPLE_ADDR;
	spt_compat_set_branches(event, &data, stack);
	if (run_bpf(event, &data, regs))
		READ_ONCE(event->overflow_handler)(event, &data, regs);
	return true;
}

/*
 * Have perf drop this context's software and tracepoint events, with interrupts off. Returns what
 * to pass to spt_compat_unblock_sw_events() on this CPU and in this thread, or -1.
 */
int spt_compat_block_sw_events(void)
{
	return perf_swevent_get_recursion_context();
}

/* perf_swevent_put_recursion_context() is not exported, but perf_tp_event() ends with it. */
void spt_compat_unblock_sw_events(int context)
{
	struct trace_entry unused;
	HLIST_HEAD(no_events);

	perf_tp_event(0, 0, &unused, 0, NULL, &no_events, context, NULL);
}
