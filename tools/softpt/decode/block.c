// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <string.h>

#include "block.h"
#include "util/alloc.h"
#include "../../../driver/core/x86/insn.h"

#define HASH_BITS 18

static bool is_group_7(const struct spt_insn *insn, u8 modrm)
{
	return insn->encoding == SPT_LEGACY && insn->map == 1 && insn->opcode == 0x01 &&
	       insn->modrm == modrm;
}

/* VMLAUNCH or VMRESUME. */
static bool enters_vm(const struct spt_insn *insn)
{
	return is_group_7(insn, 0xc2) || is_group_7(insn, 0xc3);
}

/* ERETS or ERETU.  Without the F2 or the F3 it is CLAC. */
static bool returns_from_event(const struct spt_insn *insn, const u8 *code)
{
	return is_group_7(insn, 0xca) &&
	       (memchr(code, 0xf2, insn->len) || memchr(code, 0xf3, insn->len));
}

/* The driver leaves to the CPU the far transfers that a program has no use for. */
static enum block_end privileged_end(const struct spt_insn *insn, const u8 *code)
{
	if (insn->encoding != SPT_LEGACY || insn->map != 1)
		return BLOCK_FALLS;
	if (insn->opcode == 0x07 || insn->opcode == 0x35)	/* SYSRET, SYSEXIT */
		return BLOCK_FAR_JUMP;
	if (is_group_7(insn, 0xc1))				/* VMCALL */
		return BLOCK_FAR_CALL;
	if (is_group_7(insn, 0xec) ||				/* UIRET */
	    enters_vm(insn) || returns_from_event(insn, code))
		return BLOCK_FAR_JUMP;
	return BLOCK_FALLS;
}

static enum block_end end_of(const struct spt_insn *insn, const u8 *code)
{
	switch (insn->class) {
	case SPT_JCC:
	case SPT_LOOP:
		return BLOCK_CONDITIONAL;
	case SPT_JMP:
		return BLOCK_JUMP;
	case SPT_CALL:
		return BLOCK_CALL;
	case SPT_JMP_INDIRECT:
		return BLOCK_INDIRECT_JUMP;
	case SPT_CALL_INDIRECT:
		return BLOCK_INDIRECT_CALL;
	case SPT_RET:
		return BLOCK_RETURN;
	case SPT_FAR_CALL:
	case SPT_SYSCALL:
	case SPT_INT:
	case SPT_INT3:
		return BLOCK_FAR_CALL;
	case SPT_FAR_JMP:
	case SPT_FAR_RET:
	case SPT_IRET:
		return BLOCK_FAR_JUMP;
	default:
		return privileged_end(insn, code);
	}
}

/* Adds the instruction at @code to a draft, unless it is invalid or longer than @size. */
bool block_append(struct block *block, const u8 *code, size_t size)
{
	enum spt_mode mode = block->bits == 64 ? SPT_MODE_64 :
			     block->bits == 32 ? SPT_MODE_32 : SPT_MODE_16;
	struct spt_insn insn;

	if (spt_insn_decode(&insn, code, min_u64(size, SPT_INSN_MAX), mode) < 0)
		return false;
	block->lengths[block->instructions++] = insn.len;
	block->size += insn.len;
	block->end = end_of(&insn, code);
	block->enters_vm = enters_vm(&insn);
	if (block->end == BLOCK_CONDITIONAL || block->end == BLOCK_JUMP || block->end == BLOCK_CALL)
		block->displacement = insn.imm;
	return true;
}

static bool same(const struct block *a, const struct block *b)
{
	return a->binary == b->binary && a->offset == b->offset && a->function == b->function &&
	       a->instructions == b->instructions && a->end == b->end && a->bits == b->bits &&
	       a->displacement == b->displacement && a->enters_vm == b->enters_vm &&
	       !memcmp(a->lengths, b->lengths, a->instructions);
}

/* The one lasting block that is like @draft. */
struct block *block_keep(struct blocks *blocks, const struct block *draft)
{
	/* Generated code can have many blocks at one offset, one after the other. */
	u64 key = (((uintptr_t)draft->binary * 31 + draft->offset) * 1021 + draft->size) * 65521 +
		  draft->displacement + (uintptr_t)draft->function;
	size_t size = sizeof(*draft) + draft->instructions;
	struct block **bucket, *block;

	if (!blocks->buckets)
		blocks->buckets = zalloc(sizeof(*blocks->buckets) << HASH_BITS);
	bucket = &blocks->buckets[key * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS)];
	for (block = *bucket; block; block = block->same_hash)
		if (same(block, draft))
			return block;
	block = memcpy(zalloc(size), draft, size);
	block->older = blocks->newest;
	block->same_hash = *bucket;
	blocks->newest = block;
	*bucket = block;
	return block;
}

/* The first @size bytes of @block, or NULL unless another of its instructions begins there. */
struct block *block_cut(struct blocks *blocks, const struct block *block, u64 size)
{
	union draft draft = { .block = {
		.binary = block->binary,
		.function = block->function,
		.offset = block->offset,
		.bits = block->bits,
	} };
	struct block *cut = &draft.block;

	while (cut->size < size && cut->instructions < block->instructions - 1) {
		cut->lengths[cut->instructions] = block->lengths[cut->instructions];
		cut->size += cut->lengths[cut->instructions++];
	}
	return size && cut->size == size ? block_keep(blocks, cut) : NULL;
}
