// SPDX-License-Identifier: GPL-2.0
/*
 * Translates the code that a thread has missed. The translator cannot give its cache up, so it
 * runs with mmap_lock already held, and whatever has to wait is done before or between its tries.
 */
#include "../stats.h"
#include "internal.h"

/* An instruction can lie in two pages, each of which can have two obstacles. */
#define MAX_TRIES	5

static int translate_locked(struct spt_mapping *mapping, u64 ip)
{
	struct spt_cache *cache = &mapping->cache;
	u32 generation = spt_cache_generation(cache);
	u64 flushes = cache->nr_flushes, blocks = cache->nr_translated;
	int err;

	/* Whoever had the lock may have changed the code. */
	spt_mapping_refresh(mapping);
	mapping->nr_translations++;
	mapping->sources_read = 0;
	mapping->obstacle = SPT_NO_OBSTACLE;
	if (!spt_mm_still_shares(mapping->smm))
		spt_originals_drop_all(mapping);
	err = spt_cache_translate(cache, ip);
	spt_code_close_pages(mapping);
	if (spt_cache_generation(cache) != generation) {
		spt_sources_drop_unread(mapping);
		spt_originals_drop_unread(mapping);
		spt_files_drop_unread(mapping);
		spt_anon_drop_unread(mapping, mapping->emptied_in);
		mapping->emptied_in = mapping->nr_translations;
	}

	spt_stat_add(SPT_STAT_BLOCKS, cache->nr_translated - blocks);
	spt_stat_add(SPT_STAT_FLUSHES, cache->nr_flushes - flushes);
	return err;
}

static bool remove_obstacle(struct spt_mapping *mapping)
{
	if (mapping->obstacle == SPT_PAGE_WRITABLE)
		return spt_anon_share(mapping, mapping->obstacle_at);
	return spt_mapping_settle(mapping);
}

/**
 * spt_mapping_translate() - translate the code at an address
 * @mapping: borrowed by the caller, who then looks whether it has been lost
 * @ip: in the current address space
 *
 * Context: Process context. May sleep, and takes mmap_lock.
 * Return: 0; -EFAULT if there is no code there that may be copied; -ENOMEM; or -EAGAIN.
 */
int spt_mapping_translate(struct spt_mapping *mapping, u64 ip)
{
	int tries, err;

	for (tries = 0; tries < MAX_TRIES; tries++) {
		spt_mapping_grow(mapping);
		if (mapping->lost || !spt_mapping_lock_mm(mapping))
			break;
		err = translate_locked(mapping, ip);
		mmap_read_unlock(current->mm);

		/* One that only kept code from being translated ahead can wait for its own miss. */
		if (!err || !mapping->obstacle)
			return err;
		if (mapping->obstacle == SPT_NO_MEMORY)
			return -ENOMEM;
		if (!remove_obstacle(mapping))
			break;
	}
	return -EAGAIN;
}
