/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The few instructions that the translator adds. None changes the flags or
 * touches the stack, other than as the program's own call or return would.
 */
#ifndef SOFTPT_JIT_ASM_H
#define SOFTPT_JIT_ASM_H

#include "block.h"

#define X86_REX		0x40
#define X86_REX_W	0x48
#define X86_MOV_STORE	0x89
#define X86_MOV_LOAD	0x8b
#define X86_LEA		0x8d
#define X86_INT3	0xcc
#define X86_JRCXZ	0xe3
#define X86_JMP		0xe9
#define X86_JMP_SHORT	0xeb
#define X86_JMP_SIZE	5

/* The check for indirect branches that starts each block: its jumps, and its size. */
#define SPT_CHECK_HIT	14
#define SPT_CHECK_MISS	16
#define SPT_CHECK_SIZE	35

/* The most that is written at once: an instruction of the program, and a SIB byte. */
#define SPT_ASM_SLACK	(SPT_INSN_MAX + 1)

/**
 * struct spt_asm - a block being written
 * @cache: that it is for
 * @block: the block
 * @start: the buffer, which will be copied to @cache->code_used
 * @pos: the next byte in it
 * @overflow: the code, marks or exits did not fit. The block is void, but all writes
 *	have stayed within bounds.
 * @state: how to get native state back before the next instruction
 */
struct spt_asm {
	struct spt_cache *cache;
	struct spt_block *block;
	u8 *start;
	u8 *pos;
	bool overflow;
	struct spt_mark state;
};

static inline u32 asm_offset(const struct spt_asm *a)
{
	return a->cache->code_used + (a->pos - a->start);
}

static inline u64 asm_address(const struct spt_asm *a)
{
	return spt_code_address(a->cache, asm_offset(a));
}

/* Call before each write of at most SPT_ASM_SLACK bytes. */
static inline void asm_check_room(struct spt_asm *a)
{
	if (likely(a->pos - a->start <= SPT_MAX_CODE - SPT_ASM_SLACK))
		return;
	a->overflow = true;
	a->pos = a->start + SPT_MAX_CODE - SPT_ASM_SLACK;
}

/* The low @size bytes of @value. */
static inline void asm_bytes(struct spt_asm *a, u64 value, unsigned int size)
{
	asm_check_room(a);
	__builtin_memcpy(a->pos, &value, sizeof(value));
	a->pos += size;
}

/* Start an instruction: an interrupt can come here, so record @a->state if it is new. */
static inline void asm_begin(struct spt_asm *a)
{
	struct spt_mark *next = spt_marks(a->cache, a->block) + a->block->nr_marks;

	if (a->block->nr_marks && !memcmp(next - 1, &a->state, sizeof(*next)))
		return;
	if (unlikely(a->block->nr_marks == SPT_MAX_MARKS)) {
		a->overflow = true;
		return;
	}
	a->state.offset = asm_offset(a) - a->block->code;
	*next = a->state;
	a->block->nr_marks++;
}

/* An instruction, or its first @size bytes. */
static inline void asm_insn(struct spt_asm *a, u64 bytes, unsigned int size)
{
	asm_begin(a);
	asm_bytes(a, bytes, size);
}

/* A displacement to @address, with @more bytes of the instruction after it. */
static inline void asm_relative(struct spt_asm *a, u64 address, unsigned int more)
{
	asm_bytes(a, address - (asm_address(a) + 4 + more), 4);
}

#define asm_slot(a, field) \
	((a)->cache->base + SPT_SLOTS_OFFSET + offsetof(struct spt_slots, field))

static inline u64 asm_reg_slot(const struct spt_asm *a, enum spt_reg index)
{
	return asm_slot(a, reg) + index * sizeof(u64);
}

/* mov between @reg and @slot; @opcode gives the direction. */
static inline void asm_mov_slot(struct spt_asm *a, u8 opcode, enum spt_reg reg, u64 slot)
{
	asm_insn(a, (X86_REX_W | (reg >> 3) << 2) | opcode << 8 | ((reg & 7) << 3 | 5) << 16, 3);
	asm_relative(a, slot, 0);
}

/* movl $value, slot(%rip) */
static inline void asm_set_slot(struct spt_asm *a, u64 slot, u32 value)
{
	asm_insn(a, 0x05c7, 2);
	asm_relative(a, slot, 4);
	asm_bytes(a, value, 4);
}

static inline void asm_mov_imm(struct spt_asm *a, enum spt_reg reg, u64 value)
{
	asm_insn(a, (X86_REX_W | reg >> 3) | (0xb8 | (reg & 7)) << 8, 2);
	asm_bytes(a, value, 8);
}

/* @opcode with @reg, one of the first eight, and disp8(%r11). @rex is 0 or X86_REX_W. */
static inline void asm_log_op(struct spt_asm *a, u8 rex, u8 opcode, unsigned int reg, u8 disp)
{
	asm_insn(a, (rex | X86_REX | SPT_REX_B) | opcode << 8 |
		 (0x40 | reg << 3 | (SPT_LOG_REG & 7)) << 16 | (u64)disp << 24, 4);
}

/* lea @amount(%r11), %r11 */
static inline void asm_log_advance(struct spt_asm *a, u8 amount)
{
	asm_log_op(a, X86_REX_W | SPT_REX_R, X86_LEA, SPT_LOG_REG & 7, amount);
}

static inline void asm_borrow(struct spt_asm *a, enum spt_reg reg)
{
	asm_mov_slot(a, X86_MOV_STORE, reg, asm_reg_slot(a, reg));
	a->state.borrowed |= BIT(reg);
}

static inline void asm_give_back(struct spt_asm *a, enum spt_reg reg)
{
	asm_mov_slot(a, X86_MOV_LOAD, reg, asm_reg_slot(a, reg));
	a->state.borrowed &= ~BIT(reg);
}

/* Put the program's value into SPT_LOG_REG or, without @native, the log pointer. */
static inline void asm_swap_log_reg(struct spt_asm *a, bool native)
{
	u64 program = asm_reg_slot(a, SPT_LOG_REG), log = asm_slot(a, log);

	if (a->state.native_log_reg == native)
		return;
	asm_mov_slot(a, X86_MOV_STORE, SPT_LOG_REG, native ? log : program);
	asm_mov_slot(a, X86_MOV_LOAD, SPT_LOG_REG, native ? program : log);
	a->state.native_log_reg = native;
}

/* Jump over the next @skip bytes if RAX is @value. Clobbers RCX. */
static inline void asm_skip_if_rax(struct spt_asm *a, u64 value, u8 skip)
{
	asm_mov_imm(a, SPT_RCX, -value);
	asm_insn(a, 0x010c8d48, 4);		/* lea (%rcx,%rax), %rcx */
	asm_insn(a, X86_JRCXZ | skip << 8, 2);
}

#endif /* SOFTPT_JIT_ASM_H */
