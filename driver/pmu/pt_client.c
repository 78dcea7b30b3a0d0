// SPDX-License-Identifier: GPL-2.0
/* The trace event that is on one CPU: its scheduling, and its part as a client of the engines. */
#include <linux/irq_work.h>
#include <linux/percpu.h>

#include "../compat/version.h"
#include "aux_writer.h"
#include "pt.h"
#include "reader.h"

enum nmi_request { NMI_NONE, NMI_STOP, NMI_START };

/* Only its own CPU uses this, with interrupts off. */
struct pt_cpu {
	struct spt_client client;	/* added to the engines while there is an event */
	struct perf_event *event;	/* from add() to del(); a CPU has at most one */
	struct spt_writer writer;	/* open from start() to stop() */
	bool switching;			/* from sched_switch until tracing resumes */
	u64 code_changed_at;		/* from the last plan */
	enum nmi_request nmi_request;	/* the only field that an NMI writes */
	struct irq_work nmi_work;	/* carries out @nmi_request */
};

static DEFINE_PER_CPU(struct pt_cpu, pt_cpu);

static struct pt_cpu *pt_cpu_of(struct spt_client *client)
{
	return container_of(client, struct pt_cpu, client);
}

/* Adds to @plan whatever does not depend on the buffer. Returns true if the thread is traced. */
static bool plan_event(const struct perf_event *event, struct spt_plan *plan)
{
	const struct spt_pt_event *pt = event->pmu_private;

	if (event->hw.state & PERF_HES_STOPPED || !spt_access_current(event))
		return false;
	spt_observer_plan(&pt->observer, plan);
	plan->ptwrite = pt->ptwrite;
	return !pt->stopped && !spt_aux_paused(event);
}

static void spt_pt_query(struct spt_client *client, struct spt_plan *plan)
{
	const struct perf_event *event = pt_cpu_of(client)->event;
	const struct spt_pt_event *pt = event->pmu_private;

	if (plan_event(event, plan) && pt->user)
		spt_enc_demand(&pt->packets, &pt->ranges, &plan->demand);
}

static void commit_trace(struct pt_cpu *cpu)
{
	struct spt_encoder *enc = spt_writer_encoder(&cpu->writer);
	struct spt_pt_event *pt = cpu->event->pmu_private;

	if (!enc)
		return;
	/* A stop range stops only this event, but the encoder is shared with inherited ones. */
	pt->stopped |= spt_enc_take_stop(enc);
	spt_writer_commit(&cpu->writer, pt->stopped);
}

/* Turns tracing off and drops the return stack, as another thread may be traced next. */
static void end_flow(struct pt_cpu *cpu)
{
	struct spt_encoder *enc = spt_writer_encoder(&cpu->writer);

	if (enc)
		spt_enc_switch(enc);
}

/* Returns false if the thread's code has to be sent to the reader, and cannot be now. */
static bool plan_code(struct pt_cpu *cpu, struct spt_plan *plan, bool may_wait)
{
	struct spt_pt_event *pt = cpu->event->pmu_private;

	if (!pt->observer.feed || !pt->packets.branches)
		return true;
	if (!spt_feed_plan(pt->observer.feed, spt_access_may_read(cpu->event), &plan->code)) {
		plan->wait = may_wait;
		if (!may_wait)
			spt_writer_gap(&cpu->writer);
		return false;
	}
	plan->demand.tag = plan->code.tag;
	/* Decoders apply code changes only at a TIP.PGE, so force one, with an exact TSC. */
	if (cpu->code_changed_at != plan->code.changed_at)
		spt_enc_interrupt(spt_writer_encoder(&cpu->writer));
	cpu->code_changed_at = plan->code.changed_at;
	return true;
}

static bool may_wait_for_reader(struct pt_cpu *cpu)
{
	const struct spt_pt_event *pt = cpu->event->pmu_private;
	const struct spt_reader *reader = pt->max_wait ? spt_writer_reader(&cpu->writer) : NULL;

	return pt->lossless && spt_access_may_stall(cpu->event) &&
	       !(reader && spt_reader_is_stuck(reader));
}

/* Returns true if the thread is to wait for room in the data ring. */
static bool plan_records(struct pt_cpu *cpu, struct spt_plan *plan)
{
	const struct spt_pt_event *pt = cpu->event->pmu_private;
	struct spt_reader *reader = pt->wait_records ? spt_writer_reader(&cpu->writer) : NULL;

	if (!reader || !spt_reader_watch_records(reader))
		return false;
	plan->wait = true;
	plan->wake_var = reader;
	return true;
}

static void plan_trace(struct pt_cpu *cpu, struct spt_plan *plan, struct spt_flow *flow)
{
	struct spt_pt_event *pt = cpu->event->pmu_private;
	bool may_wait = may_wait_for_reader(cpu);
	struct spt_encoder *enc;
	size_t headroom;

	/* Cleared below, once nothing stands in the way of the trace. */
	plan->provisional = pt->user;
	if (may_wait && plan_records(cpu, plan))
		return;
	/* A thread cannot wait inside a system call, so it leaves room for the next one. */
	headroom = may_wait && pt->kernel ? spt_writer_size(&cpu->writer) / 2 : 0;
	enc = spt_writer_reserve(&cpu->writer, may_wait, headroom);
	plan->wait = IS_ERR(enc);
	if (!pt->user || IS_ERR_OR_NULL(enc) || !plan_code(cpu, plan, may_wait))
		return;
	plan->provisional = false;
	spt_enc_demand(&pt->packets, &pt->ranges, &plan->demand);
	plan->demand.room = spt_enc_room(enc) - headroom;
	/* Do not trace a uprobe's out-of-line step: a decoder has no code for the XOL page. */
	if (flow && !spt_in_uprobe_step())
		spt_flow_add(flow, &enc->sink);
	else if (flow)
		plan->code.tag = 0;
}

static void spt_pt_locate_files(void);

static void spt_pt_reserve(struct spt_client *client, struct spt_plan *plan, struct spt_flow *flow)
{
	struct pt_cpu *cpu = pt_cpu_of(client);
	struct perf_event *event = cpu->event;
	struct spt_pt_event *pt = event->pmu_private;
	struct spt_reader *reader;

	cpu->switching = false;
	commit_trace(cpu);
	if (!plan_event(event, plan)) {
		/* For a per-CPU event, skipping other users' threads is no loss to report. */
		if (event->attach_state & PERF_ATTACH_TASK && !spt_access_current(event))
			spt_writer_flag(&cpu->writer, SOFTPT_AUX_FLAG_DENIED);
		end_flow(cpu);
		return;
	}
	/* Walking the VMAs needs mmap_lock, so do it in the task work and plan again. */
	if (spt_pt_filters_are_stale(event)) {
		plan->wait = true;
		plan->prepare = spt_pt_locate_files;
		plan->provisional = true;
		return;
	}

	plan_trace(cpu, plan, flow);
	reader = plan->wait && pt->max_wait ? spt_writer_reader(&cpu->writer) : NULL;
	if (reader)
		spt_reader_await(reader, pt->max_wait);
}

static void spt_pt_report(struct spt_client *client, const struct spt_sites *sites)
{
	commit_trace(pt_cpu_of(client));
}

static void spt_pt_gap(struct spt_client *client)
{
	spt_writer_gap(&pt_cpu_of(client)->writer);
}

/* Per-CPU events get no del at a switch, nor do those of contexts that perf swaps. */
static void spt_pt_sched_out(struct spt_client *client)
{
	struct pt_cpu *cpu = pt_cpu_of(client);
	struct spt_encoder *enc = spt_writer_encoder(&cpu->writer);

	cpu->switching = true;
	/* noirq can hide the switch only if the buffer is this thread's alone. */
	if (enc && enc->config.noirq && cpu->event->cpu == -1)
		spt_enc_suspend(enc);
	end_flow(cpu);
}

static void spt_pt_crash(struct spt_client *client, int signal, const u64 *address)
{
	struct pt_cpu *cpu = pt_cpu_of(client);
	u64 flags = (u64)signal << SOFTPT_AUX_SIGNAL_SHIFT;

	if (!current->mm || !spt_access_current(cpu->event))
		return;
	/* The fault address is register state, so it needs the right to read the process. */
	if (!address || !spt_access_may_read(cpu->event)) {
		spt_writer_notify(&cpu->writer, flags);
		return;
	}
	/* Only 32 bits of the flags are free, so the address takes two records. */
	spt_writer_notify(&cpu->writer, flags | *address << 32);
	spt_writer_notify(&cpu->writer, flags | SOFTPT_AUX_SECOND | *address >> 32 << 32);
}

static bool spt_pt_follow_call(struct spt_client *client, int nr, struct spt_flow *flow)
{
	struct pt_cpu *cpu = pt_cpu_of(client);
	const struct perf_event *event = cpu->event;
	const struct spt_pt_event *pt = event->pmu_private;
	struct spt_encoder *enc;
	bool wanted;

	if (!pt->kernel || !spt_pt_kernel_wants(&pt->calls, nr))
		return false;
	if (flow)
		commit_trace(cpu);
	/* Not spt_access_current(): in exec and exit, the address space comes and goes. */
	wanted = !(event->hw.state & PERF_HES_STOPPED) && !pt->stopped && !spt_aux_paused(event) &&
		 spt_access_task(&pt->observer, current);
	if (!flow)
		return wanted;

	cpu->switching = false;
	enc = wanted ? spt_writer_reserve(&cpu->writer, false, 0) : NULL;
	if (enc)
		spt_flow_add(flow, &enc->sink);
	else
		end_flow(cpu);
	return enc;
}

static void spt_pt_call_cut(struct spt_client *client)
{
	spt_writer_flag(&pt_cpu_of(client)->writer, PERF_AUX_FLAG_PARTIAL);
}

static const struct spt_client_ops pt_client_ops = {
	.query		= spt_pt_query,
	.reserve	= spt_pt_reserve,
	.report		= spt_pt_report,
	.gap		= spt_pt_gap,
	.sched_out	= spt_pt_sched_out,
	.crash		= spt_pt_crash,
	.follow_call	= spt_pt_follow_call,
	.call_cut	= spt_pt_call_cut,
};

static void start_writer(struct pt_cpu *cpu)
{
	struct perf_event *event = cpu->event;
	struct spt_pt_event *pt = event->pmu_private;
	bool busy;

	spt_engine_sync();
	if (!(event->hw.state & PERF_HES_STOPPED))
		return;
	busy = spt_set_busy(true);
	perf_event_addr_filters_sync(event);
	spt_writer_start(&cpu->writer, event, &pt->packets, &pt->ranges);
	event->hw.state = 0;
	spt_set_busy(busy);
}

static void stop_writer(struct pt_cpu *cpu)
{
	bool busy;

	spt_engine_sync();
	if (cpu->event->hw.state & PERF_HES_STOPPED)
		return;
	busy = spt_set_busy(true);
	cpu->event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	commit_trace(cpu);
	spt_writer_stop(&cpu->writer);
	spt_set_busy(busy);
}

/* The trace event that is running on this CPU, or NULL. */
static struct spt_pt_event *running_event(void)
{
	const struct perf_event *event = this_cpu_read(pt_cpu.event);

	return event && !(event->hw.state & PERF_HES_STOPPED) ? event->pmu_private : NULL;
}

static void set_ranges(struct pt_cpu *cpu, const struct spt_ranges *ranges)
{
	struct spt_pt_event *pt = cpu->event->pmu_private;

	pt->ranges_mm = current->mm->context.ctx_id;
	pt->ranges_exec_vm = current->mm->exec_vm;
	if (!memcmp(ranges, &pt->ranges, sizeof(*ranges)))
		return;
	stop_writer(cpu);
	pt->ranges = *ranges;
	spt_pt_filters_apply(cpu->event);
	start_writer(cpu);
}

/*
 * Runs in the task work. The VMA walk can sleep, and the CPU's event can change or be freed
 * meanwhile. So work on a copy of the filters, and give the result to whichever event is running
 * afterwards if its filters are the same.
 */
static void spt_pt_locate_files(void)
{
	struct spt_pt_filters filters = {};
	struct spt_ranges ranges;
	struct spt_pt_event *pt;

	if (mmap_read_lock_killable(current->mm))
		return;
	local_irq_disable();
	pt = running_event();
	if (pt)
		filters = pt->filters;
	local_irq_enable();

	spt_pt_filters_locate(&filters, current->mm, &ranges);

	local_irq_disable();
	pt = running_event();
	if (pt && !memcmp(&filters, &pt->filters, sizeof(filters)))
		set_ranges(this_cpu_ptr(&pt_cpu), &ranges);
	local_irq_enable();
	mmap_read_unlock(current->mm);
}

static void spt_pt_nmi_work(struct irq_work *work)
{
	struct pt_cpu *cpu = container_of(work, struct pt_cpu, nmi_work);
	enum nmi_request request = xchg(&cpu->nmi_request, NMI_NONE);

	if (cpu->event && request == NMI_STOP)
		stop_writer(cpu);
	else if (cpu->event && request == NMI_START)
		start_writer(cpu);
}

/*
 * perf_event_throttle_group() stops a whole group from a member's NMI, which may have interrupted
 * the encoder, or a thread whose log is not yet drained. So an NMI only queues its request.
 * Returns true if the caller has nothing more to do.
 */
static bool defer_request(struct pt_cpu *cpu, enum nmi_request request, int flags)
{
	/* plan_event() reads aux_paused, so a pause or a resume only needs a new plan. */
	if (flags & SPT_EF_PAUSE_OR_RESUME) {
		spt_engine_sync();
		return true;
	}
	if (!spt_is_reentered()) {
		WRITE_ONCE(cpu->nmi_request, NMI_NONE);
		return false;
	}
	WRITE_ONCE(cpu->nmi_request, request);
	irq_work_queue(&cpu->nmi_work);
	return true;
}

/*
 * The PMU callbacks follow. All run with interrupts off; start, stop, read and snapshot_aux also
 * in NMIs.
 */
void spt_pt_start(struct perf_event *event, int flags)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (!defer_request(cpu, NMI_START, flags) && cpu->event == event)
		start_writer(cpu);
}

/* Unless this is an NMI, all of the trace has been published when it returns. */
void spt_pt_stop(struct perf_event *event, int flags)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (!defer_request(cpu, NMI_STOP, flags) && cpu->event == event)
		stop_writer(cpu);
}

int spt_pt_add(struct perf_event *event, int flags)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (cpu->event)
		return -EBUSY;

	/* perf_event_itrace_started(): perf need not write PERF_RECORD_ITRACE_START again. */
	event->attach_state |= PERF_ATTACH_ITRACE;
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	spt_engine_add_client(&cpu->client);
	cpu->event = event;
	cpu->switching = false;
	WRITE_ONCE(cpu->nmi_request, NMI_NONE);
	if (flags & PERF_EF_START)
		start_writer(cpu);
	return 0;
}

void spt_pt_del(struct perf_event *event, int flags)
{
	struct spt_pt_event *pt = event->pmu_private;
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (WARN_ON_ONCE(cpu->event != event))
		return;
	stop_writer(cpu);
	/* A stop range stays in effect across context switches, but a disable resets it. */
	if (!cpu->switching)
		pt->stopped = false;
	spt_engine_remove_client(&cpu->client);
	cpu->event = NULL;
}

/* Publishes all of the trace so far, and leaves tracing on. */
void spt_pt_read(struct perf_event *event)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (spt_is_reentered() || cpu->event != event || !spt_engine_sync_for_read())
		return;
	spt_set_busy(true);
	spt_writer_commit(&cpu->writer, true);
	spt_set_busy(false);
}

/* Copies the newest trace into a sample. An NMI gets it only up to the last kernel entry. */
long spt_pt_snapshot_aux(struct perf_event *event, struct perf_output_handle *handle,
			 unsigned long size)
{
	struct spt_writer *writer = &this_cpu_ptr(&pt_cpu)->writer;
	bool synced = spt_engine_sync_for_read();
	struct spt_encoder *enc = spt_writer_encoder(writer);

	/* Flush pending TNT bits, and end the trace at the sampled instruction. */
	if (enc && synced)
		spt_enc_interrupt(enc);
	spt_writer_snapshot(writer, handle, size);
	return size;
}

void spt_pt_client_init(void)
{
	int i;

	for_each_possible_cpu(i) {
		struct pt_cpu *cpu = per_cpu_ptr(&pt_cpu, i);

		cpu->client.ops = &pt_client_ops;
		cpu->client.first = true;
		init_irq_work(&cpu->nmi_work, spt_pt_nmi_work);
	}
}

void spt_pt_client_exit(void)
{
	int i;

	for_each_possible_cpu(i)
		irq_work_sync(&per_cpu_ptr(&pt_cpu, i)->nmi_work);
}
