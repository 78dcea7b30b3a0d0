// SPDX-License-Identifier: GPL-2.0
#include <linux/cred.h>
#include <linux/fs_struct.h>
#include <linux/pid_namespace.h>

#include "peer.h"

void spt_opener_init(struct spt_opener *opener, const void *id)
{
	opener->id = id;
	if (!id)
		return;
	get_fs_root(current->fs, &opener->root);
	opener->pid_ns = get_pid_ns(task_active_pid_ns(current));
}

void spt_opener_destroy(struct spt_opener *opener)
{
	if (!opener->id)
		return;
	path_put(&opener->root);
	put_pid_ns(opener->pid_ns);
}

static void describe_current(struct spt_peer *peer, const void *opener, struct mm_struct *mm)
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
	peer->sandbox = task_no_new_privs(current) ? mm->mmap_base : 0;
}

/*
 * Describe the current process, and return true if it may give and take caches.
 *
 * A dead namespace's address is soon another's, and a reference to a process's own root would
 * make umount() fail after it has ended. So only the opener's will do, which @opener holds.
 * Without PF_RANDOMIZE, unrelated sandboxes have the same mmap_base.
 */
bool spt_peer_init(struct spt_peer *peer, const struct spt_opener *opener)
{
	describe_current(peer, opener->id, current->mm);
	get_cred(peer->cred);
	return opener->id && path_equal(&peer->root, &opener->root) &&
	       peer->pid_ns == opener->pid_ns && spt_is_dumpable() &&
	       (!peer->sandbox || current->flags & PF_RANDOMIZE);
}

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

bool spt_peers_match(const struct spt_peer *a, const struct spt_peer *b)
{
	return a->opener == b->opener && a->sandbox == b->sandbox &&
	       a->memcg_serial == b->memcg_serial && path_equal(&a->root, &b->root) &&
	       a->pid_ns == b->pid_ns && !memcmp(&a->label, &b->label, sizeof(a->label)) &&
	       same_creds(a->cred, b->cred);
}

/*
 * Check that the current thread's credentials and namespaces are still those of @peer. It is in
 * @mm, or is ending that in exit_mm() or exec.
 */
bool spt_peer_is_current(const struct spt_peer *peer, struct mm_struct *mm)
{
	struct spt_peer now;

	describe_current(&now, peer->opener, mm);
	return spt_mm_is_dumpable(mm) && spt_peers_match(&now, peer);
}
