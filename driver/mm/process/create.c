// SPDX-License-Identifier: GPL-2.0
/* Gives an address space its struct spt_mm: one that an earlier process has left, or a new one. */
#include <linux/module.h>
#include <linux/sched/signal.h>

#include "../../params.h"
#include "process.h"

/* With two references: one that teardown drops, and the caller's. */
static struct spt_mm *make_empty(void)
{
	struct spt_mm *smm = spt_mm_alloc();

	if (!smm)
		return NULL;
	kref_init(&smm->ref);
	kref_get(&smm->ref);
	mutex_init(&smm->lock);
	mutex_init(&smm->vma_lock);
	INIT_LIST_HEAD(&smm->owner_link);
	INIT_LIST_HEAD(&smm->lru);
	smm->account.limit = spt_cache_limit();
	spt_changes_init(&smm->changes, &smm->gate);
	spt_sources_init(&smm->sources, &smm->account, &smm->changes);
	spt_expiry_init(smm);
	__module_get(THIS_MODULE);
	return smm;
}

/**
 * spt_mm_create() - give the current address space a struct spt_mm
 * @owner: with which it is to go
 * @config: of the first cache that is needed
 *
 * Context: With a reference to the module. Sleeps killably, and takes mmap_lock for writing.
 * Return: as for spt_mm_get(), which is NULL if @owner has gone; or an error.
 */
struct spt_mm *spt_mm_create(struct spt_owner *owner, const struct spt_cache_config *config)
{
	struct spt_reuse reuse;
	struct spt_mm *smm;
	int err;

	/* mm_take_all_locks() would fail, and what this process has taken over would be lost. */
	if (signal_pending(current))
		return ERR_PTR(-EINTR);
	spt_reuse_init(&reuse, &owner->opener);
	/*
	 * Once its event has gone, another opener may come to have the same ID. But then
	 * spt_table_add() fails, and this process never sees the code that it has taken.
	 */
	smm = spt_reuse_take(&reuse, config) ?: make_empty();
	if (!smm) {
		spt_peer_destroy(&reuse.peer);
		return ERR_PTR(-ENOMEM);
	}
	smm->reuse = reuse;
	err = spt_changes_start(&smm->changes, &spt_mmu_notifier_ops);
	/* Only now: a lookup that began before it left the table may still compare its key. */
	smp_store_release(&smm->mm, current->mm);

	spin_lock(&spt_mms_lock);
	smm->last_used = jiffies;
	if (!err && spt_table_add(smm, owner))
		spt_expiry_plan(smm);
	else
		spt_mm_shut_down_locked(smm);
	spin_unlock(&spt_mms_lock);
	spt_mm_put(smm);
	if (err)
		return ERR_PTR(err);

	rcu_read_lock();
	smm = spt_mm_get();
	rcu_read_unlock();
	return smm;
}
