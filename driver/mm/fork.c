// SPDX-License-Identifier: GPL-2.0
/*
 * Copies a parent's cache for its child. Most children exec or exit at once, so that waits until
 * the child has spent as long on translating as the copy will take.
 */
#include <linux/delay.h>
#include <linux/sizes.h>

#include "internal.h"

/* Copying so much takes as long as making a block, with its share of a trap. */
#define BYTES_PER_BLOCK		SZ_16K
#define MIN_BLOCKS		48
/* For a thread of the parent that is translating. */
#define MAX_WAITS		20
#define WAIT_US			500

/* Become a user of the pool of the process that forked this one, if that is still a peer. */
static struct spt_mm *join_parent(const struct spt_mm *smm)
{
	struct spt_mm *parent;

	rcu_read_lock();
	local_irq_disable();
	parent = spt_table_join(READ_ONCE(rcu_dereference(current->real_parent)->mm));
	local_irq_enable();
	rcu_read_unlock();

	if (parent && (parent == smm || parent->peer.layout != smm->peer.layout ||
		       !spt_peers_match(&parent->peer, &smm->peer))) {
		spt_table_leave(parent);
		return NULL;
	}
	return parent;
}

/* The largest cache for the code of @own, if that has clearly more and at most @max_bytes. */
static struct spt_mapping *find_source(struct spt_mm *parent, const struct spt_mapping *own,
				       size_t max_bytes)
{
	size_t most = own->bytes + own->bytes / 2;
	struct spt_mapping *mapping, *found = NULL;

	lockdep_assert_held(&parent->lock);

	list_for_each_entry(mapping, &parent->mappings, link) {
		size_t bytes = READ_ONCE(mapping->bytes);

		/* What a borrower is changing is looked at again once it has left. */
		if (data_race(bytes > most && bytes <= max_bytes && !mapping->lacks_originals &&
			      !memcmp(&mapping->cache.config, &own->cache.config,
				      sizeof(own->cache.config)))) {
			most = bytes;
			found = mapping;
		}
	}
	return READ_ONCE(parent->shares) && !parent->dying ? found : NULL;
}

/* Leaves the parent paused if there was something to wait for. */
static struct spt_mapping *borrow_source(struct spt_mm *parent, const struct spt_mapping *own,
					 size_t max_bytes)
{
	struct spt_mapping *source;
	unsigned int waits;
	bool busy;

	for (waits = 0; waits <= MAX_WAITS; waits++) {
		raw_spin_lock_irq(&parent->lock);
		source = find_source(parent, own, max_bytes);
		busy = source && source->borrowed;
		if (source) {
			WRITE_ONCE(parent->paused, true);
			source->borrowed = true;
		}
		raw_spin_unlock_irq(&parent->lock);
		if (!busy)
			return source;

		spt_mm_evict(parent);
		if (waits)
			usleep_range(WAIT_US, 2 * WAIT_US);
	}
	return NULL;
}

static struct spt_mapping *copy_from(struct spt_mm *parent, const struct spt_mapping *own,
				     size_t max_bytes)
{
	struct spt_mapping *source, *copy = NULL;

	if (mutex_lock_killable(&parent->pause_lock))
		return NULL;
	source = borrow_source(parent, own, max_bytes);
	if (source) {
		WRITE_ONCE(own->smm->has_copied, true);
		copy = spt_mapping_copy(own->smm, source);
	}

	raw_spin_lock_irq(&parent->lock);
	if (source)
		source->borrowed = false;
	WRITE_ONCE(parent->paused, false);
	raw_spin_unlock_irq(&parent->lock);
	mutex_unlock(&parent->pause_lock);
	return copy;
}

/**
 * spt_fork_copy() - copy the parent's cache, if it is time for that
 * @own: borrowed by the caller, who is about to translate into it
 *
 * The parent's threads wait meanwhile, as they do for fork() itself.
 *
 * Context: Process context. May sleep, and takes the parent's pause_lock.
 * Return: a mapping of the same pool that is in no list and has no VMAs or sources, or NULL.
 */
struct spt_mapping *spt_fork_copy(const struct spt_mapping *own)
{
	struct spt_mm *smm = own->smm, *parent;
	unsigned int nr = atomic_read(&smm->nr_blocks);
	struct spt_mapping *copy;

	if (nr < MIN_BLOCKS || nr / 2 < READ_ONCE(smm->looked_at) || READ_ONCE(smm->has_copied))
		return NULL;
	WRITE_ONCE(smm->looked_at, nr);
	parent = spt_mm_still_shares(smm) ? join_parent(smm) : NULL;
	if (!parent)
		return NULL;
	copy = copy_from(parent, own, (size_t)nr * BYTES_PER_BLOCK);
	spt_table_leave(parent);
	return copy;
}

/**
 * spt_fork_wait() - wait while a child copies one of the current process's caches
 * @smm: of which the caller is a user, with no mapping borrowed
 *
 * Context: Process context. May sleep, and takes @smm->pause_lock.
 */
void spt_fork_wait(struct spt_mm *smm)
{
	if (READ_ONCE(smm->paused) && !mutex_lock_killable(&smm->pause_lock))
		mutex_unlock(&smm->pause_lock);
}
