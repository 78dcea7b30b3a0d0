// SPDX-License-Identifier: GPL-2.0
/* Gives a cache a new area: its first, one of another size, or one for an area that was broken. */
#include <linux/wait_bit.h>

#include "../cache/size.h"
#include "process.h"

/* A program that hovers at a limit must not keep us remapping, unless its code needs the room. */
#define MAX_GROWN	4

/*
 * Is the current process within its limits, and could @cache's area not even double under them?
 * That follows from what the program does, not from timing, and so does its /proc/self/maps.
 */
bool spt_mm_area_fits(const struct spt_mm *smm, const struct spt_cache *cache)
{
	const struct spt_area *area = &container_of(cache, struct spt_mapping, cache)->area;
	size_t mapped = READ_ONCE(smm->mapped), budget = spt_address_budget(mapped);

	return mapped <= budget && (min(budget, smm->account.limit) / 2 < area->end - area->start ||
				    READ_ONCE(smm->nr_grown) >= MAX_GROWN);
}

/* Returns a bit for each mapping that has to lose its area, so that @mapping can get @size. */
static unsigned long withdraw(struct spt_mm *smm, struct spt_mapping *mapping, size_t size,
			      size_t budget)
{
	size_t others = smm->mapped - (mapping->area.end - mapping->area.start);
	unsigned long withdrawn = 0;
	struct spt_mapping *other;
	unsigned int i;

	spt_for_each_mapping(smm, i, other) {
		if (other == mapping || others > budget - size)
			spt_mapping_withdraw(other);
		if (other->state == SPT_WITHDRAWN)
			withdrawn |= BIT(i);
	}
	return withdrawn;
}

static void update_mapped(struct spt_mm *smm)
{
	const struct spt_mapping *mapping;
	size_t mapped = 0;
	unsigned int i;

	spt_for_each_mapping(smm, i, mapping)
		mapped += mapping->area.end - mapping->area.start;
	WRITE_ONCE(smm->mapped, mapped);
}

static int unmap_areas(struct spt_mm *smm, unsigned long withdrawn)
{
	unsigned int i;

	for_each_set_bit(i, &withdrawn, SPT_MAX_CACHES) {
		struct spt_area *area = &smm->mappings[i]->area;

		/* A thread that has run into a guard page would get SIGSEGV if it found no VMA. */
		if (area->end && (wait_var_event_killable(&smm->nr_log_faults,
							  !atomic_read(&smm->nr_log_faults)) ||
				  !spt_area_unmap(area)))
			return -EINTR;
	}
	return 0;
}

static int map_area(struct spt_area *area, size_t size)
{
	size_t data_size = spt_contexts_in(size) * (size_t)SPT_CONTEXT_SIZE;
	int err = spt_area_map(area, data_size, size - data_size);

	if (err)
		spt_area_unmap(area);
	return err;
}

static int remap_locked(struct spt_mm *smm, struct spt_mapping *mapping)
{
	size_t budget = spt_address_budget(smm->mapped);
	size_t size = spt_area_size(smm->account.limit, budget);
	unsigned long withdrawn = 0;
	int err;

	if (mutex_lock_killable(&smm->lock))
		return -EINTR;
	/* Another thread may have been first. */
	if (mapping->state == SPT_WITHDRAWN || READ_ONCE(mapping->area.broken) ||
	    !spt_mm_area_fits(smm, &mapping->cache))
		withdrawn = withdraw(smm, mapping, size, budget);
	if (withdrawn && mapping->area.end && size > mapping->area.end - mapping->area.start)
		WRITE_ONCE(smm->nr_grown, smm->nr_grown + 1);
	spt_mm_unlock(smm);
	if (!withdrawn)
		return 0;

	err = unmap_areas(smm, withdrawn) ?: map_area(&mapping->area, size);
	update_mapped(smm);
	err = err ?: mutex_lock_killable(&smm->lock);
	if (err)
		return err;
	WRITE_ONCE(mapping->state, SPT_MAPPED);
	spt_mm_unlock(smm);
	return 0;
}

/**
 * spt_mm_remap() - see that a mapping has an area that fits; its code is kept
 * @smm: of the current process
 * @mapping: one of its own
 *
 * Context: Sleeps killably, with no lock held. Takes mmap_lock for writing.
 * Return: 0; -EACCES or -EPERM from a security module; or another error, which may pass.
 */
int spt_mm_remap(struct spt_mm *smm, struct spt_mapping *mapping)
{
	int err = mutex_lock_killable(&smm->vma_lock);

	if (err)
		return err;
	err = remap_locked(smm, mapping);
	mutex_unlock(&smm->vma_lock);
	return err;
}

/* Remove the VMAs that no cache is in, whose page tables reclaim cannot free. Sleeps likewise. */
void spt_mm_unmap_unused(struct spt_mm *smm)
{
	const struct spt_mapping *mapping;
	unsigned long withdrawn = 0;
	unsigned int i;

	if (mutex_lock_killable(&smm->vma_lock))
		return;
	/* Only the holder of vma_lock takes a mapping out of this state. */
	spt_for_each_mapping(smm, i, mapping)
		if (READ_ONCE(mapping->state) == SPT_WITHDRAWN)
			withdrawn |= BIT(i);
	unmap_areas(smm, withdrawn);
	update_mapped(smm);
	mutex_unlock(&smm->vma_lock);
}
