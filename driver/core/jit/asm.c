// SPDX-License-Identifier: GPL-2.0
/*
 * Adds fragments and pools to a tier. tier.c has made room for them.
 *
 * A pool has what is not worth a place among running code: constants, and an INT3 for each edge
 * that has no stub yet. So nothing lies between the end of a fragment and the start of the next,
 * and one can fall through into the other.
 */
#include "asm.h"
#include "scratch.h"

#define INT3_WORD	(X86_INT3 * 0x0101010101010101ULL)

/* Begin a fragment of @block at the first free byte of its tier. */
void spt_asm_start(struct spt_asm *a, struct spt_cache *cache, struct spt_block *block)
{
	u8 *buffer = (u8 *)cache->scratch->code;

	*a = (struct spt_asm){
		.cache = cache,
		.tier = &cache->tiers[block->tier],
		.block = block,
		.start = buffer,
		.pos = buffer,
		.need = SPT_MARK_NEEDED,
	};
}

static void add_fragment(struct spt_tier *tier, u32 block, u32 size)
{
	struct spt_fragment *fragment = spt_fragment(tier, tier->fragments.nr++);

	fragment->code = tier->code_used;
	fragment->block = block;
	fragment[1].marks = tier->marks.nr;
	tier->code_used += size;
}

/* Copy the code to its place. Returns false if it did not fit. */
bool spt_asm_finish(struct spt_asm *a)
{
	struct spt_tier *tier = a->tier;
	u8 *to = spt_area(a->cache, tier->code_used);
	const u64 *from = (const u64 *)a->start;
	u32 size = a->pos - a->start;
	const u8 *end = a->pos;

	if (a->overflow || size > SPT_MAX_FRAGMENT ||
	    tier->code_used + size + sizeof(u64) > tier->code_end)
		return false;
	asm_u64(a, INT3_WORD);
	/* In words: each store to a page of running code is slow, more so in an emulator. */
	for (; (const u8 *)from < end; from++, to += sizeof(*from)) {
		u64 word = READ_ONCE(*from);

		__builtin_memcpy(to, &word, sizeof(word));
	}
	add_fragment(tier, a->block - spt_block(tier, 0), size);
	return true;
}

void spt_asm_mark(struct spt_asm *a)
{
	struct spt_array *marks = &a->tier->marks;

	if (a->need == SPT_MARK_IMPLIED) {
		a->need = SPT_MARK_NEEDED;
		return;
	}
	a->need = SPT_MARK_VALID;
	if (unlikely(marks->nr == marks->capacity)) {
		a->overflow = true;
		return;
	}
	*spt_mark(a->tier, marks->nr++) = (struct spt_mark){
		.offset = a->pos - a->start,
		.progress = a->progress,
		.index = a->index,
		.resumable = a->resumable,
		.borrowed = spt_pack_borrowed(a->borrowed),
		.log_reg = a->log_reg,
	};
}

/* mov between @reg and %gs:slot; @opcode gives the direction. */
void spt_asm_slot(struct spt_asm *a, u8 opcode, enum spt_reg reg, u32 slot)
{
	ASM(a, X86_GS, X86_REX_W | (reg >> 3) * SPT_REX_R, opcode, MODRM(0, reg, RM_SIB),
	    SIB_ABSOLUTE);
	asm_u32(a, slot);
}

/* Change between SPT_LOG_REG_OURS and SPT_LOG_REG_NATIVE. */
void spt_asm_swap_log_reg(struct spt_asm *a, enum spt_log_reg to)
{
	u32 program = SPT_REG_SLOT(SPT_LOG_REG), log = SPT_SLOT(log);
	bool native = to == SPT_LOG_REG_NATIVE;

	spt_asm_slot(a, X86_MOV_STORE, SPT_LOG_REG, native ? log : program);
	spt_asm_slot(a, X86_MOV_LOAD, SPT_LOG_REG, native ? program : log);
	a->log_reg = to;
	a->need = SPT_MARK_NEEDED;
}

static void add_reloc(struct spt_asm *a, u32 offset)
{
	struct spt_array *relocs = &a->tier->relocs;

	if (a->block->pinned)
		return;
	if (unlikely(relocs->nr == relocs->capacity)) {
		a->overflow = true;
		return;
	}
	((struct spt_reloc *)relocs->items)[relocs->nr++] =
		(struct spt_reloc){ offset, a->block - spt_block(a->tier, 0) };
}

/* The eight bytes of an @address that moves with the block. */
void spt_asm_address(struct spt_asm *a, u64 address)
{
	add_reloc(a, asm_offset(a));
	asm_u64(a, address);
}

/* An instruction of a group, whose operand is such an @address in the pool. */
void spt_asm_use_constant(struct spt_asm *a, u8 opcode, u8 digit, u64 address)
{
	struct spt_pool *pool = &a->tier->pool;
	u32 offset = pool->code + SPT_POOL_TRAPS + pool->nr_constants * sizeof(u64);

	if (unlikely(pool->nr_constants == SPT_POOL_CONSTANTS)) {
		a->overflow = true;
		return;
	}
	pool->nr_constants++;
	*(u64 *)spt_area(a->cache, offset) = address;
	add_reloc(a, offset);
	ASM(a, opcode, MODRM(0, digit, RM_RIP));
	asm_relative(a, offset);
}

/*
 * Start a branch of which @size bytes, after the first @skip, will be patched while other CPUs
 * run it. An instruction fetch sees all or none of a store within an aligned quadword, so
 * prefixes that mean nothing move them into one.
 */
void spt_asm_align_patch(struct spt_asm *a, unsigned int skip, unsigned int size)
{
	unsigned int left = -(asm_offset(a) + skip) % sizeof(u64);

	asm_begin(a);
	memset(a->pos, X86_CS, sizeof(u32));
	if (left < size)
		a->pos += left;
}

/* See that the newest pool has INT3s and constants enough for one more block. */
void spt_pool_reserve(struct spt_cache *cache, struct spt_tier *tier, unsigned int nr_edges,
		      unsigned int nr_constants)
{
	struct spt_pool *pool = &tier->pool;
	unsigned int i;
	u64 *traps;

	if (pool->code && tier->edges.nr - pool->first_edge + nr_edges <= SPT_POOL_TRAPS &&
	    pool->nr_constants + nr_constants <= SPT_POOL_CONSTANTS)
		return;

	tier->code_used = round_up(tier->code_used, sizeof(u64));
	*pool = (struct spt_pool){ .code = tier->code_used, .first_edge = tier->edges.nr };
	traps = spt_area(cache, pool->code);
	for (i = 0; i < SPT_POOL_TRAPS / sizeof(u64); i++)
		traps[i] = INT3_WORD;
	add_fragment(tier, SPT_POOL | pool->first_edge, SPT_POOL_SIZE);
}
