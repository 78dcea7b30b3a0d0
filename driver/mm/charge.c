// SPDX-License-Identifier: GPL-2.0
/* Kernel memory for a mapping, within its pool's bound. */
#include <linux/slab.h>

#include "../stats.h"
#include "internal.h"

/**
 * spt_mapping_charge() - count some memory against the pool's bound
 * @mapping: borrowed by the caller
 * @size: in bytes
 *
 * Context: Any.
 * Return: false if there is no room for it.
 */
bool spt_mapping_charge(struct spt_mapping *mapping, size_t size)
{
	if (!spt_try_add(&mapping->smm->bytes, size, mapping->smm->limit))
		return false;
	mapping->bytes += size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, size);
	return true;
}

/**
 * spt_mapping_uncharge() - undo spt_mapping_charge()
 * @mapping: borrowed by the caller
 * @size: in bytes
 *
 * Context: Any.
 */
void spt_mapping_uncharge(struct spt_mapping *mapping, size_t size)
{
	atomic_long_sub(size, &mapping->smm->bytes);
	mapping->bytes -= size;
	spt_stat_add(SPT_STAT_CACHE_BYTES, -size);
}

/**
 * spt_host_alloc() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @size: in bytes
 *
 * Context: Process context. May sleep.
 * Return: zeroed memory, or NULL.
 */
void *spt_host_alloc(struct spt_cache *cache, size_t size)
{
	void *memory;

	if (!spt_mapping_charge(spt_mapping_of(cache), size))
		return NULL;
	memory = kvmalloc(size, SPT_GFP);
	if (!memory)
		spt_mapping_uncharge(spt_mapping_of(cache), size);
	return memory;
}

/**
 * spt_host_free() - the core's hook; see cache.h
 * @cache: of a mapping that the caller has borrowed
 * @memory: from spt_host_alloc()
 * @size: as it was then
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_host_free(struct spt_cache *cache, void *memory, size_t size)
{
	kvfree(memory);
	spt_mapping_uncharge(spt_mapping_of(cache), size);
}

/**
 * spt_record_add() - allocate what is to be known of one of the program's pages
 * @mapping: borrowed by the caller
 * @records: one of its arrays, with nothing for that page
 * @address: of the page
 * @size: of the record
 *
 * Context: Process context. May sleep.
 * Return: the record, zeroed, or NULL.
 */
void *spt_record_add(struct spt_mapping *mapping, struct xarray *records, u64 address, size_t size)
{
	void *record = spt_host_alloc(&mapping->cache, size);

	if (record && xa_insert(records, address >> PAGE_SHIFT, record, SPT_GFP & ~__GFP_ZERO)) {
		spt_host_free(&mapping->cache, record, size);
		return NULL;
	}
	return record;
}

/**
 * spt_record_remove() - undo spt_record_add()
 * @mapping: borrowed by the caller
 * @records: as it was then
 * @index: the page's number
 * @size: as it was then
 *
 * Context: Process context, reclaim included. May sleep.
 */
void spt_record_remove(struct spt_mapping *mapping, struct xarray *records, unsigned long index,
		       size_t size)
{
	spt_host_free(&mapping->cache, xa_erase(records, index), size);
}
