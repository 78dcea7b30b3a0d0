/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Writes a fragment, with its marks. None of the instructions that the translator adds changes
 * the flags, or touches the stack other than as the program's own call or return would.
 */
#ifndef SOFTPT_JIT_ASM_H
#define SOFTPT_JIT_ASM_H

#include "marks.h"

#define X86_CS		0x2e
#define X86_FS		0x64
#define X86_GS		0x65
#define X86_ADDR32	0x67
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

/* Only the low three bits of a register go here. A SIB byte has the same layout. */
#define MODRM(mod, reg, rm)	((mod) << 6 | ((reg) & 7) << 3 | ((rm) & 7))
#define RM_SIB		4
#define RM_RIP		5
#define SIB_ABSOLUTE	0x25

#define SPT_MAX_FRAGMENT	BIT(SPT_MARK_OFFSET_BITS)
/* Room is checked for each instruction of the program, none of which becomes more than this. */
#define SPT_ASM_SLACK		2048

/* A pool has an INT3 for each of some edges, and then constants. */
#define SPT_POOL_TRAPS		128
#define SPT_POOL_CONSTANTS	24
#define SPT_POOL_SIZE		(SPT_POOL_TRAPS + SPT_POOL_CONSTANTS * sizeof(u64))

/* Eight bytes at @code hold an address that moves with the cold block of index @block. */
struct spt_reloc {
	u32 code;
	u32 block;
};

enum spt_mark_need {
	SPT_MARK_VALID,		/* the last mark describes the next instruction too */
	SPT_MARK_IMPLIED,	/* only because that starts the branch after its SPT_AT_COPIES */
	SPT_MARK_NEEDED,
};

/**
 * struct spt_asm - a fragment being written
 * @cache: that it is for
 * @tier: of @block
 * @block: that it belongs to
 * @start: a buffer, which will be copied to @tier->code_used
 * @pos: the next byte in it
 * @overflow: something did not fit. The fragment is void, but all writes were within bounds.
 * @need: an enum spt_mark_need
 * @progress: this and the rest go into the mark of the next instruction
 * @index: see &struct spt_mark
 * @resumable: likewise
 * @borrowed: a bit for each register
 * @log_reg: an enum spt_log_reg
 */
struct spt_asm {
	struct spt_cache *cache;
	struct spt_tier *tier;
	struct spt_block *block;
	u8 *start;
	u8 *pos;
	bool overflow;
	u8 need;
	u8 progress;
	u8 index;
	bool resumable;
	u8 borrowed;
	u8 log_reg;
};

void spt_asm_start(struct spt_asm *a, struct spt_cache *cache, struct spt_block *block);
bool spt_asm_finish(struct spt_asm *a);
void spt_asm_mark(struct spt_asm *a);
void spt_asm_slot(struct spt_asm *a, u8 opcode, enum spt_reg reg, u32 slot);
void spt_asm_address(struct spt_asm *a, u64 address);
void spt_asm_use_constant(struct spt_asm *a, u8 opcode, u8 digit, u64 address);
void spt_asm_align_patch(struct spt_asm *a, unsigned int skip, unsigned int size);
void spt_asm_swap_log_reg(struct spt_asm *a, enum spt_log_reg to);
void spt_pool_reserve(struct spt_cache *cache, struct spt_tier *tier, unsigned int nr_edges,
		      unsigned int nr_constants);

static inline bool fits_s32(u64 value)
{
	return value == (u64)(s32)value;
}

static inline u32 asm_offset(const struct spt_asm *a)
{
	return a->tier->code_used + (a->pos - a->start);
}

/* Start an instruction. An interrupt can come here, so a mark has to describe the state. */
static inline void asm_begin(struct spt_asm *a)
{
	if (a->need)
		spt_asm_mark(a);
}

/* More bytes of an instruction. */
#define ASM_BYTES(a, ...) do {							\
	const u8 bytes_[] = { __VA_ARGS__ };					\
	u8 *pos_ = (a)->pos;							\
										\
	(a)->pos = pos_ + sizeof(bytes_);					\
	__builtin_memcpy(pos_, bytes_, sizeof(bytes_));				\
} while (0)

/* An instruction, or its first bytes. */
#define ASM(a, ...) do {							\
	asm_begin(a);								\
	ASM_BYTES(a, __VA_ARGS__);						\
} while (0)

static inline void asm_u32(struct spt_asm *a, u32 value)
{
	u8 *pos = a->pos;

	a->pos += sizeof(value);
	__builtin_memcpy(pos, &value, sizeof(value));
}

static inline void asm_u64(struct spt_asm *a, u64 value)
{
	u8 *pos = a->pos;

	a->pos += sizeof(value);
	__builtin_memcpy(pos, &value, sizeof(value));
}

/* The displacement that ends an instruction, to @offset in the area. */
static inline void asm_relative(struct spt_asm *a, u32 offset)
{
	asm_u32(a, offset - (asm_offset(a) + sizeof(u32)));
}

static inline void asm_jump(struct spt_asm *a, u32 offset)
{
	ASM(a, X86_JMP);
	asm_relative(a, offset);
}

static inline void asm_progress(struct spt_asm *a, enum spt_progress progress, unsigned int index)
{
	a->progress = progress;
	a->index = index;
	a->need = SPT_MARK_NEEDED;
}

static inline void asm_set_borrowed(struct spt_asm *a, unsigned int regs)
{
	a->borrowed = regs;
	a->need = SPT_MARK_NEEDED;
}

static inline void asm_borrow(struct spt_asm *a, enum spt_reg reg)
{
	if (a->borrowed & BIT(reg))
		return;
	spt_asm_slot(a, X86_MOV_STORE, reg, SPT_REG_SLOT(reg));
	asm_set_borrowed(a, a->borrowed | BIT(reg));
}

static inline void asm_give_back(struct spt_asm *a, enum spt_reg reg)
{
	if (!(a->borrowed & BIT(reg)))
		return;
	spt_asm_slot(a, X86_MOV_LOAD, reg, SPT_REG_SLOT(reg));
	asm_set_borrowed(a, a->borrowed & ~BIT(reg));
}

/* Give back whichever of SPT_LOOKUP_REGS have a bit in @regs. */
static inline void asm_give_back_some(struct spt_asm *a, unsigned int regs)
{
	if (regs & BIT(SPT_RCX))
		asm_give_back(a, SPT_RCX);
	if (regs & BIT(SPT_TARGET_REG))
		asm_give_back(a, SPT_TARGET_REG);
}

static inline void asm_need_log_reg(struct spt_asm *a, enum spt_log_reg use)
{
	if (unlikely(a->log_reg != use))
		spt_asm_swap_log_reg(a, use);
}

/* movl $value, %gs:slot */
static inline void asm_set_slot(struct spt_asm *a, u32 slot, u32 value)
{
	ASM(a, X86_GS, 0xc7, MODRM(0, 0, RM_SIB), SIB_ABSOLUTE);
	asm_u32(a, slot);
	asm_u32(a, value);
}

/* movabs $address, %reg, for an address that moves with the block */
static inline void asm_mov_address(struct spt_asm *a, enum spt_reg reg, u64 address)
{
	ASM(a, X86_REX_W | reg >> 3, 0xb8 | (reg & 7));
	spt_asm_address(a, address);
}

/* mov %reg, disp(%r11), for one of the first eight. @rex is X86_REX or X86_REX_W. */
static inline void asm_log_store(struct spt_asm *a, u8 rex, enum spt_reg reg, u8 disp)
{
	ASM(a, rex | SPT_REX_B, X86_MOV_STORE, MODRM(1, reg, SPT_LOG_REG), disp);
}

/* movl $name, (%r11) */
static inline void asm_log_name(struct spt_asm *a, u32 name)
{
	ASM(a, 0x41, 0xc7, 0x03);
	asm_u32(a, name);
}

/* lea amount(%r11), %r11 */
static inline void asm_log_advance(struct spt_asm *a, u32 amount)
{
	if (amount <= 0x7f) {
		ASM(a, 0x4d, X86_LEA, 0x5b, amount);
	} else {
		ASM(a, 0x4d, X86_LEA, 0x9b);
		asm_u32(a, amount);
	}
}

/* lea amount(%from), %to, for two of RAX to RBX. @rex is X86_REX or X86_REX_W. */
static inline void asm_lea(struct spt_asm *a, u8 rex, enum spt_reg to, enum spt_reg from,
			   s32 amount)
{
	ASM(a, rex, X86_LEA, MODRM(2, to, from));
	asm_u32(a, amount);
}

/* lea (%to,%reg), %to, for two of the first eight but RSP and RBP */
static inline void asm_add(struct spt_asm *a, enum spt_reg to, enum spt_reg reg)
{
	ASM(a, X86_REX_W, X86_LEA, MODRM(0, to, RM_SIB), MODRM(0, reg, to));
}

#endif /* SOFTPT_JIT_ASM_H */
