// SPDX-License-Identifier: GPL-2.0
/*
 * Gets a cache ready for a thread, and translates the code that it has missed. One thread does so
 * at a time, while the others go on running. Each try holds mmap_lock and spt_mm.lock throughout.
 * Whatever the program could make it wait for is done between tries, with neither.
 */
#include "../../feed/feed.h"
#include "../../stats.h"
#include "process.h"

/* An instruction can lie in two pages, each of which can have several obstacles. */
#define MAX_TRIES	10
/* No thread runs while code is unverified, so that waits this long at most for an invalidation. */
#define VERIFY_TIMEOUT	DIV_ROUND_UP(HZ, 100)
/* Each failure to make a cache doubles the delay before the next try, so many times. */
#define RETRY_DELAY	DIV_ROUND_UP(HZ, 50)
#define MAX_DOUBLINGS	4U

/**
 * struct attempt - the tries for one miss
 * @miss: that they are for
 * @remap: a mapping that needs spt_mm_remap() before the next, or NULL
 * @obstacle: else, what the last one has met
 * @verifying: that came from spt_sources_refresh()
 * @has_waited: that has had its one wait for an invalidation
 * @emptied: the cache has been emptied, so a lack of room is an error
 */
struct attempt {
	struct spt_miss *miss;
	struct spt_mapping *remap;
	struct spt_obstacle obstacle;
	bool verifying;
	bool has_waited;
	bool emptied;
};

static int past_failure(const struct spt_failures *failures)
{
	if (READ_ONCE(failures->denied))
		return -EACCES;
	if (READ_ONCE(failures->nr) && time_is_after_jiffies(READ_ONCE(failures->retry_at)))
		return -ENOMEM;
	return 0;
}

/* Threads may race here, which only changes a delay. */
static int note_failure(struct spt_failures *failures, int err)
{
	unsigned int nr = READ_ONCE(failures->nr);

	WRITE_ONCE(failures->retry_at, jiffies + (RETRY_DELAY << min(nr, MAX_DOUBLINGS)));
	WRITE_ONCE(failures->nr, nr + 1);
	WRITE_ONCE(failures->denied, err == -EACCES || err == -EPERM);
	return past_failure(failures) ?: -ENOMEM;
}

/*
 * A feed's tag changes when the process first runs code that is in no file. All that a cache has
 * by then is from files, and stays valid.
 */
static struct spt_mapping *find_and_retag(struct spt_mm *smm, struct spt_cache_config *config)
{
	struct spt_cache_config before = *config;
	struct spt_mapping *mapping;

	if (!config->tag)
		return NULL;
	/* That may have happened while this thread was waiting for the lock. */
	config->tag = spt_feed_current_tag(config->tag);
	mapping = spt_mm_find_cache(smm, config);
	if (mapping)
		return mapping;

	before.tag = spt_feed_first_tag(config->tag);
	mapping = spt_mm_find_cache(smm, &before);
	if (mapping) {
		spt_gate_stop_readers(&smm->gate);
		mapping->cache.config.tag = config->tag;
	}
	return mapping;
}

/* The mapping that has a cache for @config; else one that has none, or the one idle longest. */
static struct spt_mapping *choose_mapping(struct spt_mm *smm, struct spt_cache_config *config)
{
	struct spt_mapping *mapping, *oldest = NULL;
	unsigned int i;

	mapping = spt_mm_find_cache(smm, config) ?: find_and_retag(smm, config);
	if (mapping)
		return mapping;
	spt_for_each_mapping(smm, i, mapping) {
		if (!spt_mapping_has_cache(mapping))
			return mapping;
		if (!oldest ||
		    time_before(READ_ONCE(mapping->last_used), READ_ONCE(oldest->last_used)))
			oldest = mapping;
	}
	if (i == SPT_MAX_CACHES) {
		spt_mapping_release(oldest);
		return oldest;
	}
	mapping = spt_mapping_alloc(&smm->sources, i);
	/* Pairs with spt_for_each_mapping(). */
	smp_store_release(&smm->mappings[i], mapping);
	return mapping;
}

/* The records of the sources serve all caches, so all go. @keep only loses its code. */
static void empty(struct spt_mm *smm, struct spt_mapping *keep)
{
	struct spt_mapping *mapping;
	unsigned int i;

	spt_gate_stop_readers(&smm->gate);
	spt_for_each_mapping(smm, i, mapping)
		if (mapping != keep)
			spt_mapping_release(mapping);
	if (keep) {
		struct spt_cache_config config = keep->cache.config;

		spt_cache_reset(&keep->cache, &config);
	}
	spt_sources_clear(&smm->sources);
	spt_stat_add(SPT_STAT_FLUSHES, 1);
}

/* After -ENOSPC or -ESTALE. Returns -EAGAIN, or -ENOMEM if emptying has not helped. */
static int make_room(struct spt_mm *smm, struct spt_mapping *keep, struct attempt *attempt, int err)
{
	if (attempt->emptied)
		return note_failure(&smm->failures, -ENOMEM);
	attempt->emptied = true;
	empty(smm, keep);
	if (err == -ENOSPC) {
		attempt->miss->flushed = true;
		WRITE_ONCE(smm->nr_grown, 0);
		spt_stat_add(SPT_STAT_FULL_FLUSHES, 1);
	}
	return -EAGAIN;
}

/* Install @mapping, and see that it has a context to spare. */
static int make_usable(struct spt_mm *smm, struct spt_mapping *mapping, struct attempt *attempt)
{
	int err = 0;

	if (mapping->state == SPT_MAPPED) {
		if (spt_mapping_has_cache(mapping) &&
		    mapping->cache.extent > mapping->area.end - mapping->area.code)
			return make_room(smm, NULL, attempt, -ENOSPC);
		/* First, so that reclaim for our page tables waits for other processes. */
		list_lru_add_obj(&spt_mm_lru, &smm->lru);
		err = spt_mapping_install(mapping, &attempt->miss->config);
		/* The other caches may have the memory. */
		if (err == -ENOMEM && smm->account.bytes > smm->account.limit / 2)
			err = -ENOSPC;
	}
	err = err ?: spt_context_provide(mapping);
	if (err == -ENOSPC)
		return make_room(smm, NULL, attempt, err);
	if (err == -ENOMEM && !mapping->nr_contexts) {
		spt_mapping_release(mapping);
		return note_failure(&smm->failures, err);
	}
	if (!err && smm->failures.nr)
		WRITE_ONCE(smm->failures.nr, 0);
	return err;
}

static int translate(struct spt_mm *smm, struct spt_mapping *mapping, u64 ip,
		     struct spt_position *position, struct attempt *attempt)
{
	struct spt_cache *cache = &mapping->cache;
	u64 blocks = cache->nr_translated, copied = cache->nr_copied;
	int err;

	if (spt_cache_knows(cache, ip, position))
		return 0;
	spt_reuse_recheck(&smm->reuse, smm->mm);
	err = spt_sources_translate(&smm->sources, cache, ip, position, &attempt->obstacle);
	spt_stat_add(SPT_STAT_BLOCKS, cache->nr_translated - blocks);
	spt_stat_add(SPT_STAT_INSTRUCTIONS_COPIED, cache->nr_copied - copied);
	/* It is not full: the program has taken a VMA away. */
	if (err == -ENOSPC && READ_ONCE(mapping->area.broken))
		return -EAGAIN;
	return err == -ENOSPC || err == -ESTALE ? make_room(smm, mapping, attempt, err) : err;
}

static int try_locked(struct spt_mm *smm, struct attempt *attempt)
{
	struct spt_miss *miss = attempt->miss;
	struct spt_mapping *mapping;
	int err;

	/* This process gets a new struct spt_mm. */
	if (spt_gate_is_closed(&smm->gate, SPT_GATE_DEAD))
		return -EINTR;
	mapping = choose_mapping(smm, &miss->config);
	if (!mapping)
		return note_failure(&smm->failures, -ENOMEM);
	if (mapping->state == SPT_WITHDRAWN || READ_ONCE(mapping->area.broken) ||
	    !spt_mm_area_fits(smm, &mapping->cache)) {
		attempt->remap = mapping;
		return -EAGAIN;
	}
	err = make_usable(smm, mapping, attempt);
	if (err)
		return err;

	attempt->obstacle = spt_sources_refresh(&smm->sources, !attempt->has_waited);
	attempt->verifying = attempt->obstacle.kind;
	if (attempt->verifying)
		return -EAGAIN;
	if (miss->also) {
		struct spt_position nowhere = {};

		if (translate(smm, mapping, miss->also, &nowhere, attempt) == -EAGAIN)
			return -EAGAIN;
		miss->also = 0;
	}
	return translate(smm, mapping, miss->ip, &miss->position, attempt);
}

static int try(struct spt_mm *smm, struct attempt *attempt)
{
	int err = mmap_read_lock_killable(current->mm);

	if (err)
		return err;
	err = mutex_lock_killable(&smm->lock);
	if (!err) {
		attempt->remap = NULL;
		attempt->obstacle.kind = SPT_NO_OBSTACLE;
		attempt->verifying = false;
		err = try_locked(smm, attempt);
		spt_mm_unlock(smm);
	}
	mmap_read_unlock(current->mm);
	return err;
}

/* Returns -EAGAIN if another try should follow. */
static int wait_between_tries(struct spt_mm *smm, struct attempt *attempt)
{
	long timeout = attempt->verifying ? VERIFY_TIMEOUT : MAX_SCHEDULE_TIMEOUT;
	int err;

	if (attempt->remap) {
		err = spt_mm_remap(smm, attempt->remap);
		return !err || err == -EINTR ? err ?: -EAGAIN : note_failure(&smm->failures, err);
	}
	attempt->has_waited |= attempt->verifying && attempt->obstacle.kind == SPT_PAGE_IN_FLIGHT;
	return spt_sources_overcome(&smm->sources, attempt->obstacle, timeout) ? -EAGAIN : -EINTR;
}

/* A thread whose code is there needs no lock, so it does not wait for one that is translating. */
static bool is_ready(struct spt_miss *miss)
{
	struct spt_lease lease;
	bool ready;

	local_irq_disable();
	ready = !miss->also && !spt_lease_begin(&lease, &miss->config);
	if (ready) {
		ready = spt_cache_knows(lease.cache, miss->ip, &miss->position) &&
			spt_lease_may_last(&lease);
		spt_lease_end(&lease);
	}
	local_irq_enable();
	return ready;
}

/**
 * spt_mm_prepare() - see that spt_lease_begin() and spt_cache_enter() will succeed
 * @smm: of the current process, with a reference
 * @miss: what they will be called for
 *
 * Context: Sleeps killably, and takes mmap_lock for reading or writing.
 * Return: 0; -EFAULT if there is no code at that address that may be copied; -EACCES if a security
 * module forbids a cache; -ENOMEM if there is no room for one; or another error, which will pass.
 */
int spt_mm_prepare(struct spt_mm *smm, struct spt_miss *miss)
{
	struct attempt attempt = { .miss = miss };
	unsigned int tries = 0;
	int err;

	might_sleep();

	if (!miss->trapped && is_ready(miss))
		return 0;
	/* Only reclaim in the cgroup where it was made would find it in spt_mm_lru. */
	if (smm->reuse.peer.memcg != spt_current_memcg()) {
		spt_mm_shut_down(smm);
		return -EAGAIN;
	}
	err = past_failure(&smm->failures) ?: -EAGAIN;
	while (err == -EAGAIN && tries < MAX_TRIES) {
		err = try(smm, &attempt);
		/* Each page that is verified gets only one such obstacle, so those end too. */
		tries += attempt.obstacle.kind != SPT_PAGE_ABSENT;
		if (err == -EAGAIN)
			err = wait_between_tries(smm, &attempt);
	}
	if (tries && (err == -ENOMEM || spt_gate_is_closed(&smm->gate, SPT_GATE_DEAD)))
		spt_mm_unmap_unused(smm);
	return err;
}
