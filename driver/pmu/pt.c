// SPDX-License-Identifier: GPL-2.0
/* The trace PMU's callbacks. But for event_init and the AUX pair, interrupts are off. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/bitfield.h>
#include <linux/module.h>

#include "../compat.h"
#include "aux.h"
#include "pt.h"

/**
 * struct pt_cpu - the one trace event that a CPU has room for
 * @event: from add to del
 * @writer: from start to stop
 * @switching: between a context switch and the next return to user mode
 */
struct pt_cpu {
	struct perf_event *event;
	struct spt_writer writer;
	bool switching;
};

static DEFINE_PER_CPU(struct pt_cpu, pt_cpu);
static struct pmu pt_pmu;

static struct perf_event *running_event(const struct pt_cpu *cpu)
{
	return cpu->event && !(cpu->event->hw.state & PERF_HES_STOPPED) ? cpu->event : NULL;
}

void spt_pt_plan(struct spt_plan *plan)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);
	struct perf_event *event = running_event(cpu);
	struct spt_encoder *enc;
	struct spt_pt_event *pt;
	bool admitted;

	cpu->switching = false;
	if (!event)
		return;
	pt = event->pmu_private;
	admitted = spt_observer_admit(event, plan);
	plan->ptwrite = admitted && pt->ptwrite;
	spt_pt_report();

	if (!admitted || pt->stopped || spt_aux_paused(event)) {
		enc = spt_writer_encoder(&cpu->writer);
		if (enc)
			spt_enc_switch(enc);
		return;
	}

	enc = spt_writer_reserve(&cpu->writer, pt->lossless && spt_observer_may_stall(event));
	plan->wait = IS_ERR(enc);
	if (IS_ERR_OR_NULL(enc))
		return;
	plan->enc = enc;
	/* With only filters whose files are not mapped, there is nothing to follow. */
	plan->branches = pt->packets.branches && (pt->ranges.nr || !pt->ranges.selective);
}

void spt_pt_report(void)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);
	struct spt_encoder *enc = spt_writer_encoder(&cpu->writer);

	if (!enc)
		return;
	/* The stop is the event's; the encoder is shared with those that inherit it. */
	if (enc->stopped) {
		((struct spt_pt_event *)cpu->event->pmu_private)->stopped = true;
		enc->stopped = false;
	}
	spt_writer_commit(&cpu->writer);
}

void spt_pt_gap(void)
{
	spt_writer_gap(&this_cpu_ptr(&pt_cpu)->writer);
}

/* Per-CPU events, and those of contexts that perf swaps, get no del at a switch. */
void spt_pt_switch(void)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);
	struct spt_encoder *enc = spt_writer_encoder(&cpu->writer);

	cpu->switching = true;
	if (enc)
		spt_enc_switch(enc);
}

static int pt_event_init(struct perf_event *event)
{
	u64 config = event->attr.config;
	struct spt_pt_event *pt;
	int err;

	if (event->attr.type != pt_pmu.type)
		return -ENOENT;

	err = spt_pt_config_check(&event->attr);
	if (!err)
		err = spt_observer_create(event, sizeof(*pt), FIELD_GET(SPT_FORMAT_ENGINE, config));
	if (err)
		return err;

	pt = event->pmu_private;
	spt_pt_config_apply(pt, config);
	if (event->parent)
		pt->lossless = ((struct spt_pt_event *)event->parent->pmu_private)->lossless;
	return 0;
}

static void pt_start(struct perf_event *event, int flags)
{
	struct spt_pt_event *pt = event->pmu_private;

	/* For a pause or a resume, a new plan is all that it takes. */
	spt_engine_sync();
	if (flags & SPT_EF_PAUSE_OR_RESUME || !(event->hw.state & PERF_HES_STOPPED))
		return;

	perf_event_addr_filters_sync(event);
	spt_writer_start(&this_cpu_ptr(&pt_cpu)->writer, event, &pt->packets, &pt->ranges);
	event->hw.state = 0;
}

static void pt_stop(struct perf_event *event, int flags)
{
	spt_engine_sync();
	if (flags & SPT_EF_PAUSE_OR_RESUME || event->hw.state & PERF_HES_STOPPED)
		return;

	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	spt_pt_report();
	spt_writer_stop(&this_cpu_ptr(&pt_cpu)->writer);
}

static int pt_add(struct perf_event *event, int flags)
{
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	if (cpu->event)
		return -EBUSY;

	spt_engine_watch();
	/* The core has written PERF_RECORD_ITRACE_START, and need not again. */
	event->attach_state |= PERF_ATTACH_ITRACE;
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	cpu->event = event;
	cpu->switching = false;
	if (flags & PERF_EF_START)
		pt_start(event, 0);
	return 0;
}

static void pt_del(struct perf_event *event, int flags)
{
	struct spt_pt_event *pt = event->pmu_private;
	struct pt_cpu *cpu = this_cpu_ptr(&pt_cpu);

	pt_stop(event, PERF_EF_UPDATE);
	/* A stop range holds across context switches, but not across a disable. */
	if (!cpu->switching)
		pt->stopped = false;
	cpu->event = NULL;
	spt_engine_unwatch();
}

static void pt_read(struct perf_event *event)
{
}

static bool has_aux_samplers(struct perf_event *event)
{
	struct perf_event_context *ctx = event->ctx;
	struct perf_event *sibling;
	bool found = event->attr.aux_sample_size;

	/* The context's mutex nests outside mmap_lock. Either lock keeps the list still. */
	raw_spin_lock_irq(&ctx->lock);
	if (event->group_leader == event)
		list_for_each_entry(sibling, &event->sibling_list, sibling_list)
			found |= sibling->attr.aux_sample_size;
	raw_spin_unlock_irq(&ctx->lock);
	return found;
}

static void *pt_setup_aux(struct perf_event *event, void **pages, int nr_pages, bool snapshot)
{
	bool sampled;

	/* For the context, which perf can replace. */
	rcu_read_lock();
	sampled = has_aux_samplers(event);
	rcu_read_unlock();
	if (sampled && !snapshot) {
		pr_debug("refused: aux_sample_size needs a read-only (snapshot) AUX mapping\n");
		return NULL;
	}
	return spt_buffer_create(pages, nr_pages, snapshot);
}

static long pt_snapshot_aux(struct perf_event *event, struct perf_output_handle *handle,
			    unsigned long size)
{
	struct spt_writer *writer = &this_cpu_ptr(&pt_cpu)->writer;
	struct spt_encoder *enc;

	spt_engine_sync();
	enc = spt_writer_encoder(writer);
	if (enc && !in_nmi())
		spt_enc_interrupt(enc);
	spt_writer_snapshot(writer, handle, size);
	return size;
}

static struct pmu pt_pmu = {
	.module			= THIS_MODULE,
	.attr_groups		= spt_pt_attr_groups,
	.capabilities		= PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE |
				  SPT_PMU_CAP_AUX_PAUSE,
	.task_ctx_nr		= perf_sw_context,
	.nr_addr_filters	= SPT_MAX_RANGES,
	.event_init		= pt_event_init,
	.add			= pt_add,
	.del			= pt_del,
	.start			= pt_start,
	.stop			= pt_stop,
	.read			= pt_read,
	.setup_aux		= pt_setup_aux,
	.free_aux		= spt_buffer_destroy,
	.snapshot_aux		= pt_snapshot_aux,
	.addr_filters_validate	= spt_pt_filters_validate,
	.addr_filters_sync	= spt_pt_filters_sync,
};

int spt_pt_register(const char *name)
{
	spt_pt_config_init();
	return perf_pmu_register(&pt_pmu, name, -1);
}

void spt_pt_unregister(void)
{
	perf_pmu_unregister(&pt_pmu);
}
