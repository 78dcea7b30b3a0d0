// SPDX-License-Identifier: GPL-2.0
/*
 * Which processes may have each other's translations. A cache shows where a process had its
 * files and which of their code it ran, so it goes only to one that could have asked /proc.
 */
#include <linux/cred.h>
#include <linux/fs_struct.h>
#include <linux/nsproxy.h>
#include <linux/pid_namespace.h>

#include "internal.h"

static const void *current_program(void)
{
	const void *inode = NULL;
	struct file *file;

	rcu_read_lock();
	file = rcu_dereference(current->mm->exe_file);
	if (file)
		inode = file_inode(file);
	rcu_read_unlock();
	return inode;
}

static void describe_current(struct spt_peer *peer, const void *opener)
{
	memset(peer, 0, sizeof(*peer));
	peer->cred = current_cred();
	spt_get_security_label(&peer->label);
	peer->memcg = spt_current_memcg();
	peer->mnt_ns = current->nsproxy->mnt_ns;
	peer->root = READ_ONCE(current->fs->root.dentry);
	peer->pid_ns = task_active_pid_ns(current);
	peer->opener = opener;
	peer->program = current_program();
	peer->layout = current->mm->mmap_base;
	peer->confined = task_no_new_privs(current);
}

/**
 * spt_peer_init() - describe the current process
 * @peer: set in full
 * @opener: that of the owner of its caches
 *
 * Context: Process context, in a thread that is not exiting.
 */
void spt_peer_init(struct spt_peer *peer, const void *opener)
{
	describe_current(peer, opener);
	get_cred(peer->cred);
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
	return a->opener == b->opener && a->program == b->program && a->memcg == b->memcg &&
	       a->mnt_ns == b->mnt_ns && a->root == b->root && a->pid_ns == b->pid_ns &&
	       a->confined == b->confined && (!a->confined || a->layout == b->layout) &&
	       !memcmp(&a->label, &b->label, sizeof(a->label)) && same_creds(a->cred, b->cred);
}

/**
 * spt_mm_still_shares() - see whether the current thread is as its process once was
 * @smm: of which it is a user
 *
 * If not, the process neither gives nor takes a cache from now on.
 *
 * Context: Process context, in a thread that is not exiting.
 * Return: @smm->shares.
 */
bool spt_mm_still_shares(struct spt_mm *smm)
{
	struct spt_peer now;

	if (!READ_ONCE(smm->shares))
		return false;
	describe_current(&now, smm->peer.opener);
	if (spt_is_dumpable() && spt_peers_match(&now, &smm->peer))
		return true;
	WRITE_ONCE(smm->shares, false);
	return false;
}
