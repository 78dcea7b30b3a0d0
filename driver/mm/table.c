// SPDX-License-Identifier: GPL-2.0
/* All struct spt_mm: by address space, by owner, and by memory cgroup for the shrinker. */
#include <linux/rhashtable.h>
#include <linux/slab.h>

#include "../compat/version.h"
#include "internal.h"

/* For changes to the table and to the owners' lists. Ranks above each spt_mm's lock. */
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

/**
 * spt_mm_alloc() - allocate a struct spt_mm that can be put into spt_mm_lru
 *
 * Context: Process context. May sleep.
 * Return: a zeroed one, or NULL.
 */
struct spt_mm *spt_mm_alloc(void)
{
	return kmem_cache_alloc_lru(mm_slab, &spt_mm_lru, SPT_GFP);
}

static void spt_mm_free_rcu(struct rcu_head *rcu)
{
	kmem_cache_free(mm_slab, container_of(rcu, struct spt_mm, rcu));
}

/**
 * spt_mm_free() - free a struct spt_mm once no lookup can have it
 * @smm: in no table or list
 *
 * Context: Any but NMI.
 */
void spt_mm_free(struct spt_mm *smm)
{
	spt_peer_destroy(&smm->peer);
	call_rcu(&smm->rcu, spt_mm_free_rcu);
}

/**
 * spt_table_find() - look up the current address space
 *
 * Context: Interrupts off, which keeps the result from being freed.
 * Return: its struct spt_mm, which may be dying, or NULL.
 */
struct spt_mm *spt_table_find(void)
{
	lockdep_assert_irqs_disabled();

	return rhashtable_lookup_fast(&table, &current->mm, table_params);
}

/**
 * spt_table_join() - become a user of an address space's pool, which keeps that from being freed
 * @mm: only for comparing
 *
 * Context: Interrupts off. Takes the spt_mm's lock.
 * Return: the pool, or NULL if there is none or it is dying.
 */
struct spt_mm *spt_table_join(struct mm_struct *mm)
{
	struct spt_mm *smm = rhashtable_lookup_fast(&table, &mm, table_params);
	bool joined;

	lockdep_assert_irqs_disabled();

	if (!smm)
		return NULL;
	raw_spin_lock(&smm->lock);
	joined = !smm->dying;
	smm->nr_users += joined;
	raw_spin_unlock(&smm->lock);
	return joined ? smm : NULL;
}

/**
 * spt_table_leave() - stop being a user of a pool
 * @smm: of which the caller has no mapping
 *
 * Context: Interrupts on. Takes @smm->lock.
 */
void spt_table_leave(struct spt_mm *smm)
{
	raw_spin_lock_irq(&smm->lock);
	smm->nr_users--;
	raw_spin_unlock_irq(&smm->lock);
}

/**
 * spt_table_add() - make a struct spt_mm known
 * @smm: a new one
 * @owner: that it is to go with
 *
 * Context: spt_mms_lock is held.
 * Return: false if @owner has gone, or another thread was first.
 */
bool spt_table_add(struct spt_mm *smm, struct spt_owner *owner)
{
	lockdep_assert_held(&spt_mms_lock);

	if (owner->revoked || rhashtable_lookup_insert_fast(&table, &smm->node, table_params))
		return false;
	smm->listed = true;
	smm->owner = owner;
	list_add(&smm->owner_link, &owner->mms);
	return true;
}

/**
 * spt_table_remove() - undo spt_table_add(), if that succeeded
 * @smm: one that is dying
 *
 * Context: spt_mms_lock is held.
 */
void spt_table_remove(struct spt_mm *smm)
{
	lockdep_assert_held(&spt_mms_lock);

	if (!smm->listed)
		return;
	smm->listed = false;
	smm->owner = NULL;
	list_del_init(&smm->owner_link);
	hlist_del_init(&smm->spare_link);
	WARN_ON_ONCE(rhashtable_remove_fast(&table, &smm->node, table_params));
}

/**
 * spt_table_init() - set up the table
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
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

/**
 * spt_table_exit() - undo spt_table_init()
 *
 * Context: Module exit, after the last spt_mm_free().
 */
void spt_table_exit(void)
{
	rcu_barrier();
	rhashtable_destroy(&table);
	kmem_cache_destroy(mm_slab);
}
