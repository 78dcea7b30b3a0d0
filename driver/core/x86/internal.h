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

/* How a kind of instruction accesses memory. */
struct spt_access {
	u8 load_from;
	u8 store_to;
	u8 flags;		/* SPT_INSN_LOAD and _STORE; _REP if a prefix can repeat it */
	bool needs_operand;	/* only if ModRM names memory */
};

/* In the tables by SPT_OP(): more than the opcode decides. */
#define SPT_CLASS_VARIES	0xff
#define SPT_ACCESS_VARIES	'?'

extern const u8 spt_opcode_classes[SPT_OP(2, 0)];
extern const char spt_opcode_access_letters[][17];
extern const struct spt_access spt_letter_accesses[128];

static __always_inline void spt_insn_set_access(struct spt_insn *insn, char letter,
						enum spt_selector selector)
{
	const struct spt_access *access = &spt_letter_accesses[letter & 127];

	if (access->needs_operand && !(insn->flags & SPT_INSN_MEM))
		return;
	/* Whether ENTER loads depends on its immediate, so that is set already. */
	insn->load_from |= access->load_from;
	insn->store_to = access->store_to;
	insn->flags |= access->flags & ~(selector >= SPT_SEL_F3 ? 0 : SPT_INSN_REP);
	if (selector == SPT_SEL_F2 && access->flags & SPT_INSN_REP)
		insn->flags |= SPT_INSN_REPNE;
}

/* These need the opcode and ModRM decoded. */
enum spt_class spt_insn_classify(const struct spt_insn *insn, enum spt_selector selector);
void spt_insn_find_access(struct spt_insn *insn, enum spt_selector selector);
/* What an 8-bit displacement is multiplied by, or 0 if that is not known. */
unsigned int spt_evex_disp_factor(const struct spt_insn *insn, const u8 *evex);

#endif /* SOFTPT_X86_INTERNAL_H */
