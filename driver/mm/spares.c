// SPDX-License-Identifier: GPL-2.0
/*
 * A process that ends leaves its caches to the next that descends from the same exec. Until then
 * they stay in its struct spt_mm, so the owner, the shrinker and the timer free them as any others.
 */
#include <linux/hashtable.h>

#include "internal.h"

#define MAX_SPARES	16	/* of one owner */
#define MAX_SEARCHED	64

/* By opener and layout; under spt_mms_lock. */
static DEFINE_HASHTABLE(spares, 8);

static unsigned long key_of(const struct spt_mm *smm)
{
	return (unsigned long)smm->peer.opener ^ smm->peer.layout;
}

/* Together they may have as much memory as one process. */
static void drop_oldest(struct spt_owner *owner, size_t limit)
{
	struct spt_mm *smm, *next;
	unsigned int nr = 0;
	size_t bytes = 0;

	list_for_each_entry_safe(smm, next, &owner->spares, owner_link) {
		bytes += atomic_long_read(&smm->bytes);
		if (++nr > MAX_SPARES || bytes > limit)
			spt_mm_shut_down(smm);
	}
}

/**
 * spt_spare_leave() - offer the caches of an address space that is ending
 * @smm: whose VMAs have been disowned
 *
 * Context: spt_mms_lock is held.
 * Return: false if they are of no use, and the caller has to shut it down.
 */
bool spt_spare_leave(struct spt_mm *smm)
{
	struct spt_owner *owner = smm->owner;

	lockdep_assert_held(&spt_mms_lock);

	if (!owner || owner->revoked || !READ_ONCE(smm->shares) || !atomic_long_read(&smm->bytes))
		return false;
	list_move(&smm->owner_link, &owner->spares);
	hash_add(spares, &smm->spare_link, key_of(smm));
	drop_oldest(owner, smm->limit);
	return true;
}

/* Move a mapping from @from to @to, where it is in no list and has no address space. */
static struct spt_mapping *take_from(struct spt_mm *from, struct spt_mm *to,
				     const struct spt_cache_config *config, size_t room)
{
	struct spt_mapping *mapping, *found = NULL;
	bool empty;

	raw_spin_lock_irq(&from->lock);
	list_for_each_entry(mapping, &from->mappings, link) {
		if (mapping->borrowed || mapping->lacks_originals || mapping->mapped > room ||
		    memcmp(&mapping->cache.config, config, sizeof(*config)) ||
		    !spt_try_add(&to->bytes, mapping->bytes, to->limit))
			continue;
		atomic_long_sub(mapping->bytes, &from->bytes);
		atomic_long_sub(mapping->mapped, &from->mapped);
		list_del_init(&mapping->link);
		from->nr_mappings--;
		WRITE_ONCE(mapping->smm, to);
		mapping->mapped = 0;
		found = mapping;
		break;
	}
	empty = !from->nr_mappings;
	raw_spin_unlock_irq(&from->lock);
	if (empty)
		spt_mm_shut_down(from);
	return found;
}

static struct spt_mapping *search(struct spt_mm *smm, const struct spt_cache_config *config,
				  size_t room)
{
	struct spt_mapping *mapping = NULL;
	unsigned int searched = 0;
	struct hlist_node *next;
	struct spt_mm *spare;

	hash_for_each_possible_safe(spares, spare, next, spare_link, key_of(smm)) {
		if (spt_peers_match(&spare->peer, &smm->peer))
			mapping = take_from(spare, smm, config, room);
		if (mapping || ++searched == MAX_SEARCHED)
			break;
	}
	return mapping;
}

/**
 * spt_spare_take() - take a cache that a process like the current one has left
 * @smm: of which the caller is a user
 * @config: that its code has to be made for
 *
 * Context: Process context. May sleep, and takes spt_mms_lock.
 * Return: a mapping of @smm that is in no list and has no VMAs or sources, or NULL.
 */
struct spt_mapping *spt_spare_take(struct spt_mm *smm, const struct spt_cache_config *config)
{
	size_t room = spt_mm_address_budget(smm);
	struct spt_mapping *mapping = NULL;

	if (!spt_mm_still_shares(smm))
		return NULL;
	room -= min_t(size_t, room, atomic_long_read(&smm->mapped));

	spin_lock(&spt_mms_lock);
	/* Once its event has gone, another opener may come to have the same pointer. */
	if (smm->owner)
		mapping = search(smm, config, room);
	spin_unlock(&spt_mms_lock);

	if (!mapping || spt_mapping_detach(mapping))
		return mapping;
	spt_mapping_release_memory(mapping);
	spt_mapping_free(mapping);
	return NULL;
}
