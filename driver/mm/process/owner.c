// SPDX-License-Identifier: GPL-2.0
/* Ties the lifetime of caches to that of the event for which they were made. */
#include <linux/slab.h>

#include "process.h"

/**
 * spt_owner_create() - make an owner for a new event
 * @opener: NULL if the event watches just one process. Else the credentials that open it,
 *	which have to last until it is revoked. No other process has that same structure.
 *
 * Context: May sleep.
 * Return: the owner, with one reference, or NULL.
 */
struct spt_owner *spt_owner_create(const struct cred *opener)
{
	struct spt_owner *owner = kzalloc(sizeof(*owner), GFP_KERNEL_ACCOUNT);

	if (!owner)
		return NULL;
	kref_init(&owner->ref);
	INIT_LIST_HEAD(&owner->live);
	INIT_LIST_HEAD(&owner->ended);
	spt_opener_init(&owner->opener, opener);
	return owner;
}

struct spt_owner *spt_owner_get(struct spt_owner *owner)
{
	kref_get(&owner->ref);
	return owner;
}

static void spt_owner_release(struct kref *ref)
{
	struct spt_owner *owner = container_of(ref, struct spt_owner, ref);

	WARN_ON_ONCE(!list_empty(&owner->live) || !list_empty(&owner->ended));
	kfree(owner);
}

/* It has to be revoked before the last reference goes. */
void spt_owner_put(struct spt_owner *owner)
{
	kref_put(&owner->ref, spt_owner_release);
}

/**
 * spt_owner_revoke() - have an owner's caches torn down, and let it make no more
 * @owner: whose event has gone
 *
 * That of a live process is torn down only when no other event has used it for a moment.
 *
 * Context: May sleep. Takes spt_mms_lock, and does not wait for the teardown.
 */
void spt_owner_revoke(struct spt_owner *owner)
{
	struct spt_mm *smm;

	spin_lock(&spt_mms_lock);
	owner->revoked = true;
	while ((smm = list_first_entry_or_null(&owner->ended, struct spt_mm, owner_link)))
		spt_mm_shut_down_locked(smm);
	while ((smm = list_first_entry_or_null(&owner->live, struct spt_mm, owner_link))) {
		list_del_init(&smm->owner_link);
		smm->owner = NULL;
		spt_expiry_plan(smm);
		cond_resched_lock(&spt_mms_lock);
	}
	spin_unlock(&spt_mms_lock);
	spt_opener_destroy(&owner->opener);
}
