// SPDX-License-Identifier: GPL-2.0
/* A second PMU with AUX areas, as hardware PT and BTS are. It has per-CPU events, and no data. */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/poison.h>
#include <linux/slab.h>

#define PRIVATE_SIZE PAGE_SIZE

static struct pmu aux_pmu;

static int aux_event_init(struct perf_event *event)
{
	return event->attr.type == aux_pmu.type ? 0 : -ENOENT;
}

static int aux_add(struct perf_event *event, int flags)
{
	return 0;
}

static void aux_ignore(struct perf_event *event, int flags)
{
}

static void aux_read(struct perf_event *event)
{
}

/* Poison, so that a driver that takes this for its own follows no pointer unnoticed. */
static void *aux_setup(struct perf_event *event, void **pages, int nr_pages, bool snapshot)
{
	void *private = kmalloc(PRIVATE_SIZE, GFP_KERNEL);

	if (!private)
		return NULL;
	__module_get(THIS_MODULE);
	return memset(private, POISON_INUSE, PRIVATE_SIZE);
}

static void aux_free(void *private)
{
	WARN(memchr_inv(private, POISON_INUSE, PRIVATE_SIZE), "another PMU wrote to our AUX data\n");
	kfree(private);
	module_put(THIS_MODULE);
}

static struct pmu aux_pmu = {
	.module		= THIS_MODULE,
	.capabilities	= PERF_PMU_CAP_ITRACE,
	.task_ctx_nr	= perf_invalid_context,
	.event_init	= aux_event_init,
	.add		= aux_add,
	.del		= aux_ignore,
	.start		= aux_ignore,
	.stop		= aux_ignore,
	.read		= aux_read,
	.setup_aux	= aux_setup,
	.free_aux	= aux_free,
};

static int __init aux_init(void)
{
	return perf_pmu_register(&aux_pmu, KBUILD_MODNAME, -1);
}
module_init(aux_init);

static void __exit aux_exit(void)
{
	perf_pmu_unregister(&aux_pmu);
}
module_exit(aux_exit);

MODULE_DESCRIPTION("A second AUX PMU, for softpt's tests");
MODULE_LICENSE("GPL");
