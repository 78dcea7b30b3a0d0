// SPDX-License-Identifier: GPL-2.0
/* Drops the code that no longer holds from a cache, with all that is known of its pages. */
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
		spt_files_let_go(mapping, whole);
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
	while (spt_files_take_changed(mapping, stale))
		forget(mapping, stale[0]);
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
	spt_files_drop_all(mapping);
}

/**
 * spt_mapping_revalidate() - keep only what holds in the current process of another's cache
 * @mapping: with no sources, in its pool's list and borrowed by the caller
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 * Return: false if that is too little, or the mapping has been lost. The caller then destroys it.
 */
bool spt_mapping_revalidate(struct spt_mapping *mapping)
{
	struct spt_original *original;
	unsigned long index;

	spt_cache_forget_run(&mapping->cache);
	spt_mapping_refresh(mapping);
	if (!spt_mapping_lock_mm(mapping))
		return false;
	xa_for_each(&mapping->originals, index, original) {
		u64 address = original->address;

		spt_code_map_ahead(mapping, address);
		if (mapping->lost)
			break;
		if (!spt_code_is_unchanged(mapping, original))
			forget(mapping, (struct spt_span){ address, address + PAGE_SIZE });
		cond_resched();
	}
	mmap_read_unlock(current->mm);
	return !mapping->lost && !spt_cache_is_mostly_dead(&mapping->cache);
}
