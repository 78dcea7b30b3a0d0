// SPDX-License-Identifier: GPL-2.0
/*
 * Gives caches back under memory pressure, a whole address space at a time. It frees the
 * pages before it returns: try_charge_memcg() calls the OOM killer if reclaim brings nothing.
 */
#include <linux/delay.h>

#include "process.h"

/* do_shrink_slab() scans in proportion to a count, so each spt_mm counts as this many pages. */
#define NOMINAL_PAGES	256
/* How many to look at in one scan. */
#define MAX_WALK	32

/**
 * struct search - for an spt_mm to free
 * @optional: the allocation has __GFP_NORETRY, as all of ours do. It gets no caches that are
 *	in use, or processes would destroy each other's as they make them.
 * @any_is_busy: one was passed over, as a thread is translating into it
 * @own_is_busy: that was the current process's
 * @found: the result, locked and with a reference, or NULL
 */
struct search {
	bool optional;
	bool any_is_busy;
	bool own_is_busy;
	struct spt_mm *found;
};

static struct shrinker *shrinker;

static unsigned long spt_shrinker_count(struct shrinker *unused, struct shrink_control *sc)
{
	/* Pairs with spt_shrinker_init(); until then spt_mm_lru may not be set up. */
	if (!smp_load_acquire(&shrinker))
		return 0;
	return list_lru_shrink_count(&spt_mm_lru, sc) * NOMINAL_PAGES ?: SHRINK_EMPTY;
}

static bool is_in_use(const struct spt_mm *smm)
{
	return kref_read(&smm->ref) > 1 || spt_gate_is_in_use(&smm->gate);
}

/* The reaper takes an spt_mm off the list before it drops its reference. */
static enum lru_status spt_shrinker_pick(struct list_head *item, SPT_LRU_WALK_PARAMS, void *data)
{
	struct spt_mm *smm = container_of(item, struct spt_mm, lru);
	struct search *search = data;

	if (search->optional && is_in_use(smm))
		return LRU_ROTATE;
	if (!mutex_trylock(&smm->lock)) {
		search->any_is_busy = true;
		search->own_is_busy |= READ_ONCE(smm->mm) == current->mm;
		return LRU_ROTATE;
	}
	kref_get(&smm->ref);
	search->found = smm;
	list_lru_isolate(list, item);
	return LRU_REMOVED;
}

/* Returns the number of pages that it has freed. */
static unsigned long free_caches(struct spt_mm *smm)
{
	unsigned long pages = smm->account.bytes >> PAGE_SHIFT;

	spt_mm_shut_down(smm);
	spt_mm_release_memory(smm);
	spt_mm_unlock(smm);
	spt_mm_put(smm);
	spt_account_reclaimed_pages(pages);
	return pages;
}

static unsigned long spt_shrinker_scan(struct shrinker *unused, struct shrink_control *sc)
{
	struct search search = { .optional = sc->gfp_mask & __GFP_NORETRY };
	unsigned long left = min_t(unsigned long, list_lru_shrink_count(&spt_mm_lru, sc), MAX_WALK);

	while (left-- && !search.found) {
		unsigned long one = 1;

		list_lru_walk_one(&spt_mm_lru, sc->nid, sc->memcg, spt_shrinker_pick, &search,
				  &one);
	}
	if (search.found)
		return free_caches(search.found);

	/*
	 * Give a translation time to end before the OOM killer is called. It may need a lock that
	 * our caller holds, so we cannot wait for its end. Another process's gets only this CPU, in
	 * case it has been preempted, so that no process can make another sleep.
	 */
	if (search.own_is_busy && !search.optional)
		usleep_range(1000, 2000);
	else if (search.any_is_busy && !search.optional)
		yield();
	return SHRINK_STOP;
}

/* Also sets up spt_mm_lru. */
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

void spt_shrinker_exit(void)
{
	spt_shrinker_destroy(shrinker);
	list_lru_destroy(&spt_mm_lru);
}
