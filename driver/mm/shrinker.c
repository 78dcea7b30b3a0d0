// SPDX-License-Identifier: GPL-2.0
/*
 * Gives caches back under memory pressure, a whole address space at a time. It frees the
 * pages before it returns: try_charge_memcg() calls the OOM killer if reclaim brings nothing.
 */
#include <linux/delay.h>
#include <linux/swap.h>

#include "../compat/version.h"
#include "internal.h"

/* do_shrink_slab() scans in proportion to a count, so each spt_mm counts as this many pages. */
#define NOMINAL_PAGES	256
/* Milliseconds to wait for a translation. Its thread may be waiting for our caller's locks. */
#define MAX_WAITS	5

static struct shrinker *shrinker;

static unsigned long spt_shrinker_count(struct shrinker *unused, struct shrink_control *sc)
{
	/* Pairs with spt_shrinker_init(); until then spt_mm_lru may not be set up. */
	if (!smp_load_acquire(&shrinker))
		return 0;
	return list_lru_shrink_count(&spt_mm_lru, sc) * NOMINAL_PAGES ?: SHRINK_EMPTY;
}

/* The reaper takes an spt_mm off the list before it frees it, so the list's lock keeps it. */
static enum lru_status spt_shrinker_pick(struct list_head *item, SPT_LRU_WALK_PARAMS, void *found)
{
	struct spt_mm *smm = container_of(item, struct spt_mm, lru);

	raw_spin_lock_irq(&smm->lock);
	if (!smm->drained) {
		smm->nr_users++;
		*(struct spt_mm **)found = smm;
	}
	raw_spin_unlock_irq(&smm->lock);
	return LRU_ROTATE;
}

static unsigned long spt_shrinker_scan(struct shrinker *unused, struct shrink_control *sc)
{
	unsigned long nr_to_walk = 1, freed;
	struct spt_mm *smm = NULL;
	unsigned int waits = 0;
	bool done;

	list_lru_walk_one(&spt_mm_lru, sc->nid, sc->memcg, spt_shrinker_pick, &smm, &nr_to_walk);
	if (!smm)
		return 0;

	freed = atomic_long_read(&smm->bytes);
	spin_lock(&spt_mms_lock);
	spt_mm_shut_down(smm);
	spin_unlock(&spt_mms_lock);
	/* Our own allocations have __GFP_NORETRY, and may be what the translation waits for. */
	while (!(done = spt_mm_release_memory(smm)) && !(sc->gfp_mask & __GFP_NORETRY) &&
	       !current_is_kswapd() && waits++ < MAX_WAITS)
		usleep_range(1000, 2000);
	if (done)
		list_lru_del_obj(&spt_mm_lru, &smm->lru);
	freed -= min_t(unsigned long, freed, atomic_long_read(&smm->bytes));

	raw_spin_lock_irq(&smm->lock);
	smm->nr_users--;
	raw_spin_unlock_irq(&smm->lock);
	return freed >> PAGE_SHIFT;
}

/**
 * spt_shrinker_init() - register the shrinker, and set up spt_mm_lru
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int spt_shrinker_init(void)
{
	static struct shrinker model = {
		.count_objects	= spt_shrinker_count,
		.scan_objects	= spt_shrinker_scan,
		.batch		= NOMINAL_PAGES,
		.seeks		= 1,
	};

	/* Pairs with spt_shrinker_count(). */
	smp_store_release(&shrinker, spt_shrinker_create(&model, &spt_mm_lru));
	return shrinker ? 0 : -ENOMEM;
}

/**
 * spt_shrinker_exit() - undo spt_shrinker_init()
 *
 * Context: Module exit.
 */
void spt_shrinker_exit(void)
{
	spt_shrinker_destroy(shrinker);
	list_lru_destroy(&spt_mm_lru);
}
