/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the classifier share. */
#ifndef SOFTPT_X86_INTERNAL_H
#define SOFTPT_X86_INTERNAL_H

#include "insn.h"

/* The prefix that selects among instructions of one opcode, numbered as in VEX. */
enum spt_selector { SPT_SEL_NONE, SPT_SEL_66, SPT_SEL_F3, SPT_SEL_F2 };

/* The values of spt_insn.load_from and spt_insn.store_to. */
enum spt_place {
	SPT_NOWHERE,
	SPT_AT_UNKNOWN,
	SPT_AT_OPERAND,		/* what ModRM or moffs names */
	SPT_AT_BIT,		/* the same, moved by a bit number in a register */
	SPT_AT_POPPED,		/* the same, taken after the stack pointer has moved */
	SPT_AT_PUSH,
	SPT_AT_POP,
	SPT_AT_FRAME,		/* LEAVE's saved frame pointer */
	SPT_AT_DISPLAY,		/* the frame pointers that ENTER copies */
	SPT_AT_SI,
	SPT_AT_DI,		/* in DS, or the override */
	SPT_AT_ES_DI,
	SPT_AT_ES_REG,		/* ModRM's register holds the address */
	SPT_AT_XLAT,
};

/* A map and an opcode as one number, for a switch. */
#define SPT_OP(map, opcode)	((map) << 8 | (opcode))

/* With a REX2 prefix; else it is a MOV. */
#define SPT_OP_JMPABS		0xa1

static inline unsigned int spt_insn_op(const struct spt_insn *insn)
{
	return SPT_OP(insn->map, insn->opcode);
}

/* ModRM's middle field, which extends the opcode of a group. */
static inline unsigned int spt_insn_digit(const struct spt_insn *insn)
{
	return insn->modrm >> 3 & 7;
}

static inline unsigned int spt_insn_reg(const struct spt_insn *insn)
{
	return spt_insn_digit(insn) | (insn->rex & SPT_REX_R ? 8 : 0);
}

/* Does SIB's index name a vector register, as in a gather or a scatter? */
static inline bool spt_insn_vsib(const struct spt_insn *insn)
{
	u8 opcode = insn->opcode;

	return insn->encoding != SPT_LEGACY && insn->map == 2 &&
	       ((opcode & 0xfc) == 0x90 || (opcode & 0xfc) == 0xa0 || (opcode & 0xfe) == 0xc6);
}

static inline u64 spt_truncate(u64 value, unsigned int bytes)
{
	return value & (~0ULL >> (64 - 8 * bytes));
}

static inline s64 spt_sign_extend(u64 value, unsigned int bytes)
{
	return (s64)(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

enum spt_class spt_insn_classify(const struct spt_insn *insn, enum spt_selector selector);
void spt_insn_find_access(struct spt_insn *insn, enum spt_selector selector);
unsigned int spt_evex_disp_factor(const struct spt_insn *insn, const u8 *evex);

#endif /* SOFTPT_X86_INTERNAL_H */
