// SPDX-License-Identifier: GPL-2.0
/*
 * Which processes may have each other's translations. A cache shows where a process had its
 * files and which of their code it ran, so it goes only to one that could have asked /proc.
 */
#include <linux/cred.h>
#include <linux/fs_struct.h>
#include <linux/pid_namespace.h>

#include "internal.h"

static void describe_current(struct spt_peer *peer, const void *opener, unsigned long layout)
{
	const struct cgroup_subsys_state *memcg;

	memset(peer, 0, sizeof(*peer));
	peer->cred = current_cred();
	spt_get_security_label(&peer->label);
	rcu_read_lock();
	memcg = spt_current_memcg();
	peer->memcg = memcg;
#ifdef CONFIG_MEMCG
	peer->memcg_serial = memcg ? memcg->serial_nr : 0;
#endif
	rcu_read_unlock();
	peer->root.mnt = READ_ONCE(current->fs->root.mnt);
	peer->root.dentry = READ_ONCE(current->fs->root.dentry);
	peer->pid_ns = task_active_pid_ns(current);
	peer->opener = opener;
	peer->layout = layout;
	peer->confined = task_no_new_privs(current);
}

/**
 * spt_peer_init() - describe the current process
 * @peer: set in full
 * @owner: of its caches
 *
 * A dead namespace's address is soon another's, and a reference to a process's own root would
 * make umount() fail after it has ended. So only the opener's will do, which @owner holds.
 * Without PF_RANDOMIZE, unrelated processes have the same layout.
 *
 * Context: Process context, in a thread that is not exiting.
 * Return: true if it may give and take caches.
 */
bool spt_peer_init(struct spt_peer *peer, const struct spt_owner *owner)
{
	describe_current(peer, owner->opener, current->mm->mmap_base);
	get_cred(peer->cred);
	return owner->opener && path_equal(&peer->root, &owner->root) &&
	       peer->pid_ns == owner->pid_ns && current->flags & PF_RANDOMIZE && spt_is_dumpable();
}

/**
 * spt_peer_destroy() - undo spt_peer_init()
 * @peer: a description
 *
 * Context: Any but NMI.
 */
void spt_peer_destroy(struct spt_peer *peer)
{
	put_cred(peer->cred);
}

static bool same_caps(kernel_cap_t a, kernel_cap_t b)
{
	return cap_issubset(a, b) && cap_issubset(b, a);
}

static bool same_creds(const struct cred *a, const struct cred *b)
{
	return a == b ||
	       (uid_eq(a->uid, b->uid) && uid_eq(a->euid, b->euid) && uid_eq(a->suid, b->suid) &&
		gid_eq(a->gid, b->gid) && gid_eq(a->egid, b->egid) && gid_eq(a->sgid, b->sgid) &&
		a->user_ns == b->user_ns && same_caps(a->cap_permitted, b->cap_permitted) &&
		!cred_fscmp(a, b));
}

/**
 * spt_peers_match() - may two processes have each other's translations?
 * @a: one of them
 * @b: the other
 *
 * Context: Any.
 * Return: true if so.
 */
bool spt_peers_match(const struct spt_peer *a, const struct spt_peer *b)
{
	return a->opener == b->opener && a->layout == b->layout &&
	       a->memcg_serial == b->memcg_serial && path_equal(&a->root, &b->root) &&
	       a->pid_ns == b->pid_ns && a->confined == b->confined &&
	       !memcmp(&a->label, &b->label, sizeof(a->label)) && same_creds(a->cred, b->cred);
}

/**
 * spt_mm_still_shares() - see whether the current thread is as its process once was
 * @smm: of which it is a user, or whose address space it is ending
 *
 * If not, the process neither gives nor takes a cache from now on.
 *
 * Context: Process context, in a thread of that process, at most as far as exit_mm().
 * Return: @smm->shares.
 */
bool spt_mm_still_shares(struct spt_mm *smm)
{
	struct spt_peer now;

	if (!READ_ONCE(smm->shares))
		return false;
	describe_current(&now, smm->peer.opener, smm->peer.layout);
	if (spt_mm_is_dumpable(smm->mm) && spt_peers_match(&now, &smm->peer))
		return true;
	WRITE_ONCE(smm->shares, false);
	return false;
}
