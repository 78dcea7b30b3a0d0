// SPDX-License-Identifier: GPL-2.0
/* Ties the lifetime of caches to that of the event for which they were made. */
#include <linux/fs_struct.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "internal.h"

/**
 * spt_owner_create() - make an owner for a new event
 * @opener: NULL if the event watches just one process. Else the credentials that open it,
 *	which have to last until it is revoked. No other process has that same structure.
 *
 * Context: Process context. May sleep.
 * Return: the owner, with one reference, or NULL.
 */
struct spt_owner *spt_owner_create(const struct cred *opener)
{
	struct spt_owner *owner = kzalloc(sizeof(*owner), GFP_KERNEL_ACCOUNT);

	if (!owner)
		return NULL;
	kref_init(&owner->ref);
	INIT_LIST_HEAD(&owner->mms);
	INIT_LIST_HEAD(&owner->spares);
	owner->opener = opener;
	if (opener) {
		get_fs_root(current->fs, &owner->root);
		owner->pid_ns = get_pid_ns(task_active_pid_ns(current));
	}
	return owner;
}

/**
 * spt_owner_get() - take a reference
 * @owner: that has one
 *
 * Context: Any.
 * Return: @owner.
 */
struct spt_owner *spt_owner_get(struct spt_owner *owner)
{
	kref_get(&owner->ref);
	return owner;
}

static void spt_owner_release(struct kref *ref)
{
	struct spt_owner *owner = container_of(ref, struct spt_owner, ref);

	WARN_ON_ONCE(!list_empty(&owner->mms) || !list_empty(&owner->spares));
	kfree(owner);
}

/**
 * spt_owner_put() - drop a reference
 * @owner: that has been revoked, if this is the last one
 *
 * Context: Any but NMI.
 */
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
 * Context: Process context. May sleep. Takes spt_mms_lock, and does not wait for the teardown.
 */
void spt_owner_revoke(struct spt_owner *owner)
{
	spin_lock(&spt_mms_lock);
	owner->revoked = true;
	while (!list_empty(&owner->spares))
		spt_mm_shut_down(list_first_entry(&owner->spares, struct spt_mm, owner_link));
	while (!list_empty(&owner->mms)) {
		struct spt_mm *smm = list_first_entry(&owner->mms, struct spt_mm, owner_link);

		list_del_init(&smm->owner_link);
		smm->owner = NULL;
		WRITE_ONCE(smm->shares, false);
		spt_expiry_plan(smm);
		cond_resched_lock(&spt_mms_lock);
	}
	spin_unlock(&spt_mms_lock);
	if (owner->opener) {
		path_put(&owner->root);
		put_pid_ns(owner->pid_ns);
	}
}
