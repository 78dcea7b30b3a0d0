/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Warm starts. A process that ends leaves its whole struct spt_mm to the next that runs the same
 * program. Until then the owner, the shrinker and the timer free it as they would any other.
 */
#ifndef SOFTPT_MM_REUSE_H
#define SOFTPT_MM_REUSE_H

#include "../mm.h"
#include "peer.h"

/**
 * struct spt_reuse - whom a struct spt_mm can be left to
 * @peer: the process, as it was when it got the caches
 * @program: the inode of its executable; only for comparing
 * @tgid: of the process
 * @allowed: it may give and take caches, and has been found unchanged at each translation
 * @node: in the table of those on offer; under spt_mms_lock
 */
struct spt_reuse {
	struct spt_peer peer;
	const void *program;
	pid_t tgid;
	bool allowed;
	struct hlist_node node;
};

void spt_reuse_init(struct spt_reuse *reuse, const struct spt_opener *opener);
void spt_reuse_recheck(struct spt_reuse *reuse, struct mm_struct *mm);
void spt_reuse_offer(struct spt_mm *smm);
struct spt_mm *spt_reuse_take(const struct spt_reuse *taker, const struct spt_cache_config *config);

#endif /* SOFTPT_MM_REUSE_H */
