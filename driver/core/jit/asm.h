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

#define X86_INT3_JUMP	0xccccccccccULL

/* The most that is written at once: an instruction of the program, and a SIB byte. */
#define SPT_ASM_SLACK	(SPT_INSN_MAX + 1)

/**
 * struct spt_asm - a piece being written
 * @cache: that it is for
 * @piece: the newest of that cache
 * @start: the buffer, which will be copied to @cache->code_used
 * @pos: the next byte in it
 * @overflow: the code, marks or edges did not fit. The piece is void, but all writes
 *	have stayed within bounds.
 * @state: how to get native state back before the next instruction
 */
struct spt_asm {
	struct spt_cache *cache;
	struct spt_piece *piece;
	u8 *start;
	u8 *pos;
	bool overflow;
	struct spt_mark state;
};

static inline bool fits_s32(u64 value)
{
	return value == (u64)(s32)value;
}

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
	if (likely(a->pos - a->start <= SPT_MAX_PIECE - SPT_ASM_SLACK))
		return;
	a->overflow = true;
	a->pos = a->start + SPT_MAX_PIECE - SPT_ASM_SLACK;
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
	struct spt_mark *next = spt_marks(a->cache, a->piece) + a->piece->nr_marks;

	if (a->piece->nr_marks && !__builtin_memcmp(next - 1, &a->state, sizeof(*next)))
		return;
	if (unlikely(a->piece->marks + a->piece->nr_marks == a->cache->marks.capacity)) {
		a->overflow = true;
		return;
	}
	a->state.offset = a->pos - a->start;
	*next = a->state;
	a->piece->nr_marks++;
}

static inline void asm_progress(struct spt_asm *a, enum spt_progress progress, unsigned int index)
{
	a->state.progress = progress;
	a->state.index = index;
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
static inline void asm_log_advance(struct spt_asm *a, u32 amount)
{
	if (amount <= 0x7f)
		asm_log_op(a, X86_REX_W | SPT_REX_R, X86_LEA, SPT_LOG_REG & 7, amount);
	else
		asm_insn(a, 0x9b8d4d | (u64)amount << 24, 7);
}

static inline void asm_borrow(struct spt_asm *a, enum spt_reg reg)
{
	if (!(a->state.borrowed & BIT(reg)))
		asm_mov_slot(a, X86_MOV_STORE, reg, asm_reg_slot(a, reg));
	a->state.borrowed |= BIT(reg);
}

static inline void asm_give_back(struct spt_asm *a, enum spt_reg reg)
{
	if (a->state.borrowed & BIT(reg))
		asm_mov_slot(a, X86_MOV_LOAD, reg, asm_reg_slot(a, reg));
	a->state.borrowed &= ~BIT(reg);
}

/* Give back whichever of SPT_LOOKUP_REGS have a bit in @regs. */
static inline void asm_give_back_some(struct spt_asm *a, unsigned int regs)
{
	if (regs & BIT(SPT_RCX))
		asm_give_back(a, SPT_RCX);
	if (regs & BIT(SPT_TARGET_REG))
		asm_give_back(a, SPT_TARGET_REG);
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

/* lea @amount(%@from), %@to, for two of RAX to RBX. Without @rex, the result has 32 bits. */
static inline void asm_lea(struct spt_asm *a, u8 rex, enum spt_reg to, enum spt_reg from, s32 amount)
{
	u64 insn = X86_LEA | (0x80 | to << 3 | from) << 8 | (u64)(u32)amount << 16;

	asm_insn(a, rex ? insn << 8 | rex : insn, rex ? 7 : 6);
}

/* lea (%rcx,%@reg), %rcx */
static inline void asm_add_to_rcx(struct spt_asm *a, enum spt_reg reg)
{
	asm_insn(a, 0x010c8d48 | reg << 27, 4);
}

/* Where in the landing for @ip its JRCXZ has its displacement. */
static inline unsigned int spt_landing_hit(u64 ip)
{
	return fits_s32(-ip) ? 8 : 15;
}

/* countdown.c */
u32 spt_countdown_emit_entry(struct spt_asm *a);
void spt_countdown_emit_check(struct spt_asm *a, struct spt_retired insn);
void spt_countdown_emit_exit(struct spt_asm *a, const struct spt_exit *exit);

/* exits.c */
void spt_asm_start(struct spt_asm *a, struct spt_cache *cache, u32 block);
bool spt_asm_finish(struct spt_asm *a);
void spt_asm_use_constant(struct spt_asm *a, u16 opcode, u64 value);
void spt_asm_branch_off(struct spt_asm *a, struct spt_edge *edge, u16 opcode, unsigned int size);
void spt_asm_log_time(struct spt_asm *a, const struct spt_exit *exit);
void spt_asm_exit(struct spt_asm *a, struct spt_edge *edge, const struct spt_exit *exit);

#endif /* SOFTPT_JIT_ASM_H */
