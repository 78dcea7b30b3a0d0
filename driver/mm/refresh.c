// SPDX-License-Identifier: GPL-2.0
/* Drops the code that no longer holds from a cache, with all that is known of its pages. */
#include "../stats.h"
#include "internal.h"

static void forget(struct spt_mapping *mapping, struct spt_span span)
{
	/* A record stands for all code from its page. */
	struct spt_span whole = { PAGE_ALIGN(span.start), span.end & PAGE_MASK };

	if (span.start < span.end)
		spt_cache_invalidate(&mapping->cache, span.start, span.end - 1);
	if (whole.start < whole.end) {
		spt_anon_let_go(mapping, whole);
		spt_originals_drop(mapping, whole);
	}
}

/**
 * spt_mapping_refresh() - drop stale code, and checked code that may now do without
 * @mapping: borrowed by the caller
 *
 * Context: Process context. May sleep, and takes @mapping->smm->lock.
 */
void spt_mapping_refresh(struct spt_mapping *mapping)
{
	struct spt_span stale[SPT_MAX_STALE];
	unsigned int nr = 0;

	/* One that comes just now keeps spt_mapping_borrow() from lending the mapping. */
	if (data_race(mapping->nr_stale)) {
		raw_spin_lock_irq(&mapping->smm->lock);
		nr = spt_sources_take_stale(mapping, stale);
		raw_spin_unlock_irq(&mapping->smm->lock);
	}
	while (nr--)
		forget(mapping, stale[nr]);
	spt_anon_retry(mapping);
}

/**
 * spt_mapping_reset() - drop all code
 * @mapping: borrowed by the caller
 * @config: what its code is to record from now on
 *
 * Context: Process context. May sleep.
 */
void spt_mapping_reset(struct spt_mapping *mapping, const struct spt_cache_config *config)
{
	spt_cache_reset(&mapping->cache, config);
	spt_anon_drop_all(mapping);
	spt_originals_drop_all(mapping);
	spt_parked_forget_all(mapping);
}

#define CHANGED	XA_MARK_0

/* Mark the pages that the current process does not have, and park the files that have no others. */
static bool compare_and_park(struct spt_mapping *mapping)
{
	bool parked = false, is_absent = false;
	struct spt_original *original;
	struct spt_place place = {};
	struct spt_span file = {};
	unsigned long index;

	xa_for_each(&mapping->originals, index, original) {
		if (!file.end || original->place.inode != place.inode ||
		    original->place.start != place.start) {
			parked |= is_absent && spt_parked_add(mapping, file);
			place = original->place;
			file.start = original->address;
			is_absent = true;
		}
		file.end = original->address + PAGE_SIZE;
		if (spt_code_is_unchanged(mapping, original->address, original))
			is_absent = false;
		else
			xa_set_mark(&mapping->originals, index, CHANGED);
		cond_resched();
	}
	return (is_absent && spt_parked_add(mapping, file)) || parked;
}

/**
 * spt_mapping_revalidate() - keep only what holds in the current process of another's cache
 * @mapping: with no sources, in its pool's list and borrowed by the caller
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 * Return: false if that is too little. The caller then frees it.
 */
bool spt_mapping_revalidate(struct spt_mapping *mapping)
{
	struct spt_original *original;
	unsigned long index;

	spt_cache_forget_run(&mapping->cache);
	spt_mapping_refresh(mapping);
	if (compare_and_park(mapping))
		spt_cache_settle(&mapping->cache);
	xa_for_each_marked(&mapping->originals, index, original, CHANGED)
		forget(mapping, (struct spt_span){ original->address, original->address + PAGE_SIZE });
	return !spt_cache_is_mostly_dead(&mapping->cache);
}

static bool find_place(u64 ip, struct spt_place *place)
{
	struct vm_area_struct *vma;
	bool found;

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = vma_lookup(current->mm, ip);
	found = vma && !vma_is_anonymous(vma);
	if (found)
		*place = spt_place_of(vma);
	mmap_read_unlock(current->mm);
	return found;
}

/**
 * spt_mapping_unpark() - bring back the parked code of a file, if the process has the same bytes
 * @mapping: borrowed by the caller
 * @ip: where the current thread has come to that file, or to anything else
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 */
void spt_mapping_unpark(struct spt_mapping *mapping, u64 ip)
{
	const struct spt_original *original;
	struct spt_parked *parked;
	struct spt_place place;
	u64 distance;

	parked = find_place(ip, &place) ? spt_parked_find(mapping, place) : NULL;
	if (!parked)
		return;

	distance = place.start - parked->originals->place.start;
	for (original = parked->originals; original; original = original->next) {
		if (!spt_code_is_unchanged(mapping, original->address + distance, original)) {
			spt_parked_give_up(mapping, parked);
			return;
		}
		cond_resched();
	}
	/* Some may have been translated ahead. */
	forget(mapping, (struct spt_span){ parked->span.start + distance, parked->span.end + distance });
	spt_parked_move(mapping, parked, distance);
	spt_stat_add(SPT_STAT_MOVES, 1);
}
