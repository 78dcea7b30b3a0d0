/* SPDX-License-Identifier: GPL-2.0 */
/* The branches that lack code or a link. */
#ifndef SOFTPT_JIT_AHEAD_H
#define SOFTPT_JIT_AHEAD_H

#include "path.h"

/* The chance of a branch that a thread has taken. */
#define SPT_CERTAIN		1024U
/* The least for which a block is made. A trap costs about as much as two. */
#define SPT_WORTH_A_BLOCK	(SPT_CERTAIN / 3)

enum spt_pending_kind {
	SPT_BY_HOST,	/* spt_cache_enter() */
	SPT_BY_EDGE,
	SPT_BY_LOOKUP,
};

/**
 * struct spt_pending - a branch to an address, which may have no code yet
 * @ip: the address
 * @from: a reference to the edge or, for a lookup, to the block; else 0
 * @chance: that the program will take it, out of SPT_CERTAIN
 * @kind: an enum spt_pending_kind
 * @view: of the jump table, for a lookup
 */
struct spt_pending {
	u64 ip;
	u32 from;
	u16 chance;
	u8 kind;
	u8 view;
};

/* A stack, so that the end of a path is followed first, and can fall through. */
struct spt_ahead {
	unsigned int nr;
	struct spt_pending branches[128];
};

void spt_ahead_add(struct spt_cache *cache, const struct spt_block *block,
		   const struct spt_path *path, u32 chance);

#endif /* SOFTPT_JIT_AHEAD_H */
