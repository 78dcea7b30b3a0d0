// SPDX-License-Identifier: GPL-2.0
/* All struct spt_mm: by address space, by owner, and by memory cgroup for the shrinker. */
#include <linux/rhashtable.h>
#include <linux/slab.h>

#include "../../gfp.h"
#include "process.h"

/* For changes to the table and to the owners' lists. */
DEFINE_SPINLOCK(spt_mms_lock);
struct list_lru spt_mm_lru;

static struct kmem_cache *mm_slab;

/* It grows, so that no number of processes makes a lookup with interrupts off a long one. */
static struct rhashtable table;
static const struct rhashtable_params table_params = {
	.key_len		= sizeof_field(struct spt_mm, mm),
	.key_offset		= offsetof(struct spt_mm, mm),
	.head_offset		= offsetof(struct spt_mm, node),
	.automatic_shrinking	= true,
};

/* Returns a zeroed one that can be put into spt_mm_lru, or NULL. */
struct spt_mm *spt_mm_alloc(void)
{
	return kmem_cache_alloc_lru(mm_slab, &spt_mm_lru, SPT_GFP);
}

static void spt_mm_free_rcu(struct rcu_head *rcu)
{
	kmem_cache_free(mm_slab, container_of(rcu, struct spt_mm, rcu));
}

void spt_mm_free(struct spt_mm *smm)
{
	call_rcu(&smm->rcu, spt_mm_free_rcu);
}

/* The current address space's, or NULL. It may be dying. Interrupts are off, or RCU is held. */
struct spt_mm *spt_table_find(void)
{
	return rhashtable_lookup_fast(&table, &current->mm, table_params);
}

/* Likewise, with a reference for spt_mm_put(). */
struct spt_mm *spt_mm_get(void)
{
	struct spt_mm *smm = spt_table_find();

	return smm && kref_get_unless_zero(&smm->ref) ? smm : NULL;
}

/* Returns false if @smm or @owner is on its way out, or if another thread was first. */
bool spt_table_add(struct spt_mm *smm, struct spt_owner *owner)
{
	lockdep_assert_held(&spt_mms_lock);

	if (smm->dying || owner->revoked ||
	    rhashtable_lookup_insert_fast(&table, &smm->node, table_params))
		return false;
	smm->listed = true;
	smm->owner = owner;
	list_add(&smm->owner_link, &owner->live);
	return true;
}

void spt_table_remove(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	if (!smm->listed)
		return;
	smm->listed = false;
	smm->owner = NULL;
	list_del_init(&smm->owner_link);
	hlist_del_init(&smm->reuse.node);
	WARN_ON_ONCE(rhashtable_remove_fast(&table, &smm->node, table_params));
}

/* The mapping that has a cache for @config, in an area or not; or NULL. */
struct spt_mapping *spt_mm_find_cache(struct spt_mm *smm, const struct spt_cache_config *config)
{
	struct spt_mapping *mapping;
	unsigned int i;

	lockdep_assert_held(&smm->lock);

	spt_for_each_mapping(smm, i, mapping)
		if (spt_mapping_has_cache(mapping) && spt_mapping_has_config(mapping, config))
			return mapping;
	return NULL;
}

/* Also lets the readers back in, if the holder has stopped them. */
void spt_mm_unlock(struct spt_mm *smm)
{
	spt_gate_open(&smm->gate, SPT_GATE_WRITER);
	mutex_unlock(&smm->lock);
}

int spt_table_init(void)
{
	int err;

	mm_slab = KMEM_CACHE(spt_mm, SLAB_ACCOUNT);
	if (!mm_slab)
		return -ENOMEM;
	err = rhashtable_init(&table, &table_params);
	if (err)
		kmem_cache_destroy(mm_slab);
	return err;
}

/* After the last spt_mm_free(). */
void spt_table_exit(void)
{
	rcu_barrier();
	rhashtable_destroy(&table);
	kmem_cache_destroy(mm_slab);
}
