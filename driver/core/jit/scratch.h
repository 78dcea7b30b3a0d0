/* SPDX-License-Identifier: GPL-2.0 */
/* The working space of spt_cache_translate(). Nothing in it lasts from one call to the next. */
#ifndef SOFTPT_JIT_SCRATCH_H
#define SOFTPT_JIT_SCRATCH_H

#include "ahead.h"
#include "asm.h"
#include "path.h"

/**
 * struct spt_unpublished - the link that will lead threads into the newest code
 * @branch: that is to be linked
 * @target: a reference to the block that it leads to; 0 if all is published
 * @entry: offset of a new stub or lookup entry for @branch, or 0
 * @side_jump: with a stub, the offset of the end of the branch that has to lead there
 */
struct spt_unpublished {
	struct spt_pending branch;
	u32 target;
	u32 entry;
	u32 side_jump;
};

/**
 * struct spt_scratch - see above
 * @unpublished: see &struct spt_unpublished
 * @last_jump: offset of the prefixes of the newest exit's jump
 * @text: the code that was read last
 * @ahead: the branches that may be worth translating next
 * @path: of the next block
 * @code: of the next fragment
 */
struct spt_scratch {
	struct spt_unpublished unpublished;
	u32 last_jump;
	struct spt_text text;
	struct spt_ahead ahead;
	struct spt_path path;
	u64 code[(SPT_MAX_FRAGMENT + SPT_ASM_SLACK) / sizeof(u64)];
};

#endif /* SOFTPT_JIT_SCRATCH_H */
