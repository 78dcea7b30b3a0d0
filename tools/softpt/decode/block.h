/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Instructions of one function that ran one after the other, of which only the last can branch.
 * A block is never freed, and all processes that map its file share it.  Blocks can overlap, as
 * where a jump or an interrupt lands inside one, so an instruction's count is a sum over blocks.
 */
#ifndef SOFTPT_BLOCK_H
#define SOFTPT_BLOCK_H

#include "util/types.h"

#define INSTRUCTION_MAX_SIZE	15
#define BLOCK_MAX_INSTRUCTIONS	64
#define BLOCK_MAX_SIZE		(BLOCK_MAX_INSTRUCTIONS * INSTRUCTION_MAX_SIZE)

enum block_end {
	BLOCK_FALLS,		/* into the next instruction */
	BLOCK_CONDITIONAL,
	BLOCK_JUMP,
	BLOCK_CALL,
	BLOCK_INDIRECT_JUMP,
	BLOCK_INDIRECT_CALL,
	BLOCK_RETURN,
	BLOCK_FAR_CALL,		/* system calls and software interrupts too */
	BLOCK_FAR_JUMP,		/* far returns too */
};

struct block {
	struct binary *binary;
	struct function *function;
	u64 offset;		/* in @binary's file */
	s64 displacement;	/* of a direct branch, from the end of the block */
	u16 size;		/* in bytes */
	u8 instructions;
	u8 end;			/* an enum block_end */
	u8 bits;		/* 16, 32 or 64 */
	bool enters_vm;		/* it ends with VMLAUNCH or VMRESUME */
	bool leaves_filters;	/* it ends with a direct jump or call out of the address filters */

	/* After the replay, if an observer asked for counts. */
	u64 runs;
	u64 taken;		/* of these, how often its conditional branch was */

	void *data;		/* the output's own */
	struct block *older;	/* in struct blocks */
	struct block *same_hash;
	u8 lengths[];		/* of each instruction */
};

/* Every distinct block of a recording.  A zeroed one is empty. */
struct blocks {
	struct block *newest;
	struct block **buckets;
};

#define for_each_block(b, blocks) for (struct block *b = (blocks)->newest; b; b = b->older)

/* How far into the block its last instruction begins. */
static inline u64 block_last(const struct block *block)
{
	return block->size - block->lengths[block->instructions - 1];
}

bool block_append(struct block *block, const u8 *code, size_t size);
struct block *block_keep(struct blocks *blocks, const struct block *draft);
struct block *block_cut(struct blocks *blocks, const struct block *block, u64 size);

/* Room to build a block in, for block_keep(). */
union draft {
	struct block block;
	u8 room[sizeof(struct block) + BLOCK_MAX_INSTRUCTIONS];
};

#endif
