/* SPDX-License-Identifier: GPL-2.0 */
/* The map from generated code back to the program's state. */
#ifndef SOFTPT_JIT_MARKS_H
#define SOFTPT_JIT_MARKS_H

#include "block.h"
#include "slots.h"

#define SPT_MARK_OFFSET_BITS	13

/* &spt_fragment.block of a pool. */
#define SPT_POOL		BIT(31)

/**
 * struct spt_fragment - a run of code: a block, a stub, a lookup entry or the like; or a pool
 * @code: its offset. It ends where the next fragment starts.
 * @block: index of the block that it belongs to; or SPT_POOL, with the index of the edge that the
 *	pool's first INT3 stands for
 * @marks: index of its first mark. They end where those of the next fragment start, which is
 *	set even before that fragment exists.
 */
struct spt_fragment {
	u32 code;
	u32 block;
	u32 marks;
};

enum spt_progress {
	/* Instruction @index is next, and those before it are not in the log: */
	SPT_AT_INSN,
	SPT_AT_COPIES,		/* from it on they keep their lengths, at most up to a branch */
	SPT_AT_CHANGE_TRAP,	/* an INT3 here says that the original has changed */
	SPT_AT_SAMPLE_TRAP,	/* an INT3 here says that a sample may be due */

	SPT_AT_EXIT,		/* edge @index is taken but not in the log */
	SPT_PAST_EXIT,		/* edge @index, which has a target, is in the log */
	SPT_IN_LOOKUP,		/* all is in the log, and the thread is bound for SPT_TARGET_REG */
	SPT_PAST_LOOKUP,	/* likewise, for &spt_slots.target */
};

enum spt_log_reg {
	SPT_LOG_REG_OURS,	/* the program's value is in its slot */
	SPT_LOG_REG_NATIVE,	/* the log pointer is in its slot */
	SPT_LOG_REG_SCRATCH,	/* both are */
};

/**
 * struct spt_mark - how to get native state back, from here to the next mark
 * @offset: from the fragment's code
 * @progress: an enum spt_progress
 * @index: an instruction or an edge of the block
 * @resumable: a thread may be put here, with its registers in the slots
 * @borrowed: the registers whose native value is in its slot; see spt_pack_borrowed()
 * @log_reg: an enum spt_log_reg
 */
struct spt_mark {
	u32 offset : SPT_MARK_OFFSET_BITS;
	u32 progress : 3;
	u32 index : 7;
	u32 resumable : 1;
	u32 borrowed : 6;
	u32 log_reg : 2;
};

/* Of the first eight registers, RBX and RSP are never borrowed. */
static inline unsigned int spt_pack_borrowed(unsigned int regs)
{
	return (regs & 0x07) | (regs >> 2 & 0x38);
}

static inline unsigned int spt_mark_borrowed(struct spt_mark mark)
{
	return (mark.borrowed & 0x07) | (mark.borrowed & 0x38) << 2;
}

static inline struct spt_fragment *spt_fragment(const struct spt_tier *tier, u32 index)
{
	return (struct spt_fragment *)tier->fragments.items + index;
}

static inline struct spt_mark *spt_mark(const struct spt_tier *tier, u32 index)
{
	return (struct spt_mark *)tier->marks.items + index;
}

/* Where a thread is. @mark is never SPT_AT_COPIES. In a lookup, @block may be NULL. */
struct spt_place {
	const struct spt_block *block;
	struct spt_mark mark;
};

struct spt_fragment *spt_fragment_at(const struct spt_tier *tier, u32 offset);
struct spt_mark spt_edge_mark(const struct spt_cache *cache, const struct spt_edge *edge);
struct spt_place spt_place_at(const struct spt_cache *cache, u32 offset);
u32 spt_resume_point(const struct spt_cache *cache, const struct spt_block *block,
		     unsigned int index, bool in_copy, bool *native_log_reg);

#endif /* SOFTPT_JIT_MARKS_H */
