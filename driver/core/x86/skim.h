/* SPDX-License-Identifier: GPL-2.0 */
/* Finds just the length of the most common instructions, in a quarter of the time of decoding. */
#ifndef SOFTPT_X86_SKIM_H
#define SOFTPT_X86_SKIM_H

#include "insn.h"

/* A form has these flags, and the size of the immediate. 0 is for an opcode that is not common. */
#define SPT_SKIM_IMMEDIATE	0x07
#define SPT_SKIM_KNOWN		0x08
#define SPT_SKIM_MODRM		0x10
#define SPT_SKIM_DIGIT_0	0x20	/* only the first of its group */
#define SPT_SKIM_NARROW		0x40	/* only without REX.W, which makes the immediate longer */

/* By opcode; those of map 1 follow those of map 0. */
extern const u8 spt_skim_forms[512];

/**
 * spt_insn_skim() - the length of a common instruction that runs anywhere as it is
 * @bytes: at least SPT_INSN_MAX of 64-bit code
 * @avoid: one of R8 to R15
 *
 * Return: 0, or the length of an SPT_PLAIN instruction that has no prefix but REX, is not
 * RIP-relative, does not name @avoid, and leaves segments and protection keys alone.
 */
static __always_inline unsigned int spt_insn_skim(const u8 *bytes, enum spt_reg avoid)
{
	const unsigned int low = avoid & 7;
	unsigned int op, form, base, rex = 0;
	const u8 *at = bytes;

	op = *at++;
	if ((op & 0xf0) == 0x40) {
		rex = op;
		op = *at++;
	}
	if (op == 0x0f)
		op = 0x100 | *at++;
	form = spt_skim_forms[op];
	base = op & 7;

	if (form & SPT_SKIM_MODRM) {
		unsigned int modrm = *at++, digit = modrm >> 3 & 7;

		if ((rex & SPT_REX_R && digit == low) || (form & SPT_SKIM_DIGIT_0 && digit))
			return 0;
		base = modrm & 7;
		if (modrm < 0xc0) {
			if (base == SPT_RSP) {
				if (rex & SPT_REX_X && (*at >> 3 & 7) == low)
					return 0;
				base = *at++ & 7;
				if (modrm < 0x40 && base == SPT_RBP)
					at += 4;
			} else if (modrm < 0x40 && base == SPT_RBP) {
				return 0;
			}
			at += modrm >= 0x80 ? 4 : modrm >> 6;
		}
	} else if (!form || (form & SPT_SKIM_NARROW && rex & SPT_REX_W)) {
		return 0;
	}
	return rex & SPT_REX_B && base == low ? 0 : at - bytes + (form & SPT_SKIM_IMMEDIATE);
}

#endif /* SOFTPT_X86_SKIM_H */
