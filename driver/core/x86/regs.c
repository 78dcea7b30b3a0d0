// SPDX-License-Identifier: GPL-2.0
/* Which registers the common instructions use. Of all others, nothing is promised. */
#include "internal.h"

#define ALL_REGS	0xffff
/* What the instructions of the table below may use without naming it. */
#define IMPLIED_REGS	(BIT(SPT_RAX) | BIT(SPT_RSP))

/* By map and opcode: '.' if a legacy encoding implies no more than IMPLIED_REGS. */
static const char common[2][16][17] = {
	{
		"......??......??",	/* 00 */
		"......??......??",	/* 10 */
		"......??......??",	/* 20 */
		"......??......??",	/* 30 */
		"????????????????",	/* 40 */
		"................",	/* 50 */
		"???.????....????",	/* 60 */
		"................",	/* 70 */
		"..?.........?.??",	/* 80 */
		".........???????",	/* 90 */
		"????????..??????",	/* a0 */
		"................",	/* b0 */
		"....??..????????",	/* c0 */
		"..??????????????",	/* d0 */
		"????????..?.????",	/* e0 */
		"??????..??????..",	/* f0 */
	},
	{
		"????????????????",	/* 0f 00 */
		"........??????..",	/* 0f 10 */
		"????????........",	/* 0f 20 */
		"????????????????",	/* 0f 30 */
		"................",	/* 0f 40 */
		"................",	/* 0f 50 */
		"................",	/* 0f 60 */
		"........??????..",	/* 0f 70 */
		"................",	/* 0f 80 */
		"................",	/* 0f 90 */
		"???.???????????.",	/* 0f a0 */
		"??????..??.?....",	/* 0f b0 */
		"??.....?........",	/* 0f c0 */
		"................",	/* 0f d0 */
		"................",	/* 0f e0 */
		".......?.......?",	/* 0f f0 */
	},
};

static enum spt_reg modrm_rm(const struct spt_insn *insn)
{
	return (insn->modrm & 7) | (insn->rex & SPT_REX_B ? 8 : 0);
}

static bool is_common(const struct spt_insn *insn)
{
	if (insn->encoding != SPT_LEGACY || insn->map > 1 || insn->flags & SPT_INSN_APX)
		return false;
	/* These groups have MUL and DIV, far branches, and the transactions. */
	if (!insn->map && (insn->opcode & ~1) == 0xf6)
		return spt_insn_digit(insn) < 4;
	if (!insn->map && (insn->opcode & ~1) == 0xc6)
		return !spt_insn_digit(insn);
	return common[insn->map][insn->opcode / 16][insn->opcode % 16] == '.';
}

/* A bit for each register that a 64-bit @insn may read or write: maybe too many, never too few. */
u16 spt_insn_regs_used(const struct spt_insn *insn)
{
	return is_common(insn) ? insn->regs | IMPLIED_REGS : ALL_REGS;
}

/* Does the r/m operand of @insn involve @reg? Without REX, a byte register may be AH to BH. */
static bool rm_uses(const struct spt_insn *insn, enum spt_reg reg)
{
	if (insn->flags & SPT_INSN_MEM)
		return insn->base == reg || insn->index == reg;
	return modrm_rm(insn) % 4 == reg % 4;
}

/*
 * Does a 64-bit @insn set all of @reg (any but RSP) without reading it? Only the usual ways are
 * known. A 32-bit result counts, as it clears the upper half.
 */
bool spt_insn_replaces(const struct spt_insn *insn, enum spt_reg reg)
{
	bool registers = !(insn->flags & SPT_INSN_MEM);

	if (!is_common(insn) || insn->op_bytes < 4)
		return false;
	switch (spt_insn_op(insn)) {
	case 0x63:		/* MOVSXD */
	case 0x8b:		/* MOV */
	case 0x8d:		/* LEA */
	case SPT_OP(1, 0xb6) ... SPT_OP(1, 0xb7):	/* MOVZX */
	case SPT_OP(1, 0xbe) ... SPT_OP(1, 0xbf):	/* MOVSX */
		return spt_insn_reg(insn) == reg && !rm_uses(insn, reg);
	case 0x89:		/* MOV */
		return registers && modrm_rm(insn) == reg && spt_insn_reg(insn) != reg;
	case 0x31:		/* XOR */
		return registers && modrm_rm(insn) == reg && spt_insn_reg(insn) == reg;
	case 0x58 ... 0x5f:	/* POP */
	case 0xb8 ... 0xbf:	/* MOV */
		return ((insn->opcode & 7) | (insn->rex & SPT_REX_B ? 8 : 0)) == reg;
	default:
		return false;
	}
}
