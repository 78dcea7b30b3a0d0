// SPDX-License-Identifier: GPL-2.0
/* Gets threads out of caches that they must no longer run in. */
#include "internal.h"

static smp_call_func_t leave_cache_on_cpu __ro_after_init;

/**
 * spt_evict_init() - learn how to get a thread out of a cache
 * @leave_cache: see spt_mm_init()
 *
 * Context: Module init.
 */
void spt_evict_init(smp_call_func_t leave_cache)
{
	leave_cache_on_cpu = leave_cache;
}

/**
 * spt_mm_evict() - get every thread out of the mappings that are not current
 * @smm: their address space
 *
 * spt_mapping_borrow() lets none back in, so this ends.
 *
 * Context: Interrupts on; does not sleep. Takes @smm->lock, and waits for IPIs.
 */
void spt_mm_evict(struct spt_mm *smm)
{
	struct spt_mapping *mapping;
	int cpu;

	do {
		cpu = -1;
		raw_spin_lock_irq(&smm->lock);
		list_for_each_entry(mapping, &smm->mappings, link)
			if (mapping->running && !spt_mapping_is_current(mapping))
				cpu = mapping->cpu;
		raw_spin_unlock_irq(&smm->lock);
	} while (cpu >= 0 && !smp_call_function_single(cpu, leave_cache_on_cpu, NULL, true));
}
