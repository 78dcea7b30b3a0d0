/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which processes may have each other's translations. A cache shows where a process had its
 * files and which of their code it ran, so it goes only to one that may read its /proc/PID/maps.
 */
#ifndef SOFTPT_MM_PEER_H
#define SOFTPT_MM_PEER_H

#include <linux/path.h>

#include "../../compat/version.h"

/**
 * struct spt_opener - the process that has opened an event for more than one process
 * @id: tells it from others; only for comparing. NULL if the event watches just one process.
 * @root: its root directory, with a reference
 * @pid_ns: its PID namespace, likewise
 */
struct spt_opener {
	const void *id;
	struct path root;
	struct pid_namespace *pid_ns;
};

/**
 * struct spt_peer - a process, as far as this is concerned
 * @cred: with a reference. The other pointers are only for comparing.
 * @label: what the security modules call the process
 * @memcg: from spt_current_memcg()
 * @memcg_serial: tells that cgroup from a later one at the same address
 * @root: its root directory. The mount is in just one namespace.
 * @pid_ns: its PID namespace
 * @opener: &spt_opener.id of its event
 * @sandbox: 0, unless it has no_new_privs, and so may be confined in ways that the rest does not
 *	show. Then its mmap_base, which is random but for fork().
 */
struct spt_peer {
	const struct cred *cred;
	struct spt_security_label label;
	const void *memcg;
	u64 memcg_serial;
	struct path root;
	const void *pid_ns;
	const void *opener;
	unsigned long sandbox;
};

void spt_opener_init(struct spt_opener *opener, const void *id);
void spt_opener_destroy(struct spt_opener *opener);
bool spt_peer_init(struct spt_peer *peer, const struct spt_opener *opener);
void spt_peer_destroy(struct spt_peer *peer);
bool spt_peers_match(const struct spt_peer *a, const struct spt_peer *b);
bool spt_peer_is_current(const struct spt_peer *peer, struct mm_struct *mm);

#endif /* SOFTPT_MM_PEER_H */
