// SPDX-License-Identifier: GPL-2.0
/*
 * Which instructions load and store, and where. A table has one letter for each
 * opcode; see spt_letter_accesses[]. Hints (prefetches, cache flushes, NOPs) access nothing.
 */
#include "internal.h"

#define ACCESS(from, to, more_flags, operand) \
	{ from, to, !!(from) * SPT_INSN_LOAD | !!(to) * SPT_INSN_STORE | (more_flags), operand }
#define IF_MEMORY(from, to)	ACCESS(from, to, 0, true)
#define ALWAYS(from, to)	ACCESS(from, to, 0, false)
#define STRING(from, to)	ACCESS(from, to, SPT_INSN_REP, false)

const struct spt_access spt_letter_accesses[128] = {
	['r'] = IF_MEMORY(SPT_AT_OPERAND, SPT_NOWHERE),
	['w'] = IF_MEMORY(SPT_NOWHERE, SPT_AT_OPERAND),
	['m'] = IF_MEMORY(SPT_AT_OPERAND, SPT_AT_OPERAND),
	['t'] = IF_MEMORY(SPT_AT_BIT, SPT_NOWHERE),
	['b'] = IF_MEMORY(SPT_AT_BIT, SPT_AT_BIT),
	['g'] = IF_MEMORY(SPT_AT_UNKNOWN, SPT_NOWHERE),		/* gather */
	['s'] = IF_MEMORY(SPT_NOWHERE, SPT_AT_UNKNOWN),		/* scatter */
	['d'] = IF_MEMORY(SPT_AT_OPERAND, SPT_AT_ES_REG),	/* MOVDIR64B */
	['R'] = ALWAYS(SPT_AT_OPERAND, SPT_NOWHERE),		/* moffs */
	['W'] = ALWAYS(SPT_NOWHERE, SPT_AT_OPERAND),
	['v'] = ALWAYS(SPT_NOWHERE, SPT_AT_PUSH),
	['^'] = ALWAYS(SPT_AT_POP, SPT_NOWHERE),
	['V'] = ALWAYS(SPT_AT_OPERAND, SPT_AT_PUSH),
	['A'] = ALWAYS(SPT_AT_POP, SPT_AT_POPPED),
	['F'] = ALWAYS(SPT_AT_FRAME, SPT_NOWHERE),
	['X'] = ALWAYS(SPT_AT_XLAT, SPT_NOWHERE),
	['K'] = ALWAYS(SPT_NOWHERE, SPT_AT_DI),			/* MASKMOVQ */
	['M'] = STRING(SPT_AT_SI, SPT_AT_ES_DI),
	['L'] = STRING(SPT_AT_SI, SPT_NOWHERE),
	['S'] = STRING(SPT_NOWHERE, SPT_AT_ES_DI),
	['C'] = STRING(SPT_AT_ES_DI, SPT_NOWHERE),
	/* '.' is no access, and '?' one that refine() works out. */
};

const char spt_opcode_access_letters[][17] = {
/*	 0123456789abcdef */
	"mmrr..v^mmrr..v.",	/* 00 */
	"mmrr..v^mmrr..v^",
	"mmrr....mmrr....",
	"mmrr....rrrr....",
	"................",	/* 40 */
	"vvvvvvvv^^^^^^^^",
	"v^r?....vrvrSSLL",
	"................",
	"????rrmmwwrrw.r?",	/* 80 */
	"..........v.v^..",
	"RRWWMMLL..SSLLCC",
	"................",
	"mm^^rrwwvF^^...^",	/* c0 */
	"mmmm...Xr?r?r?r?",
	"........v.......",
	"......??......m?",

	"??rr...........r",	/* 0f 00 */
	"rwrwrrrw........",
	"........rwrwrrrr",
	"................",
	"rrrrrrrrrrrrrrrr",	/* 0f 40 */
	"rrrrrrrrrrrrrrrr",
	"rrrrrrrrrrrrrrrr",
	"rrrrrrrr?rrrrr?w",
	"................",	/* 0f 80 */
	"?wwwwwwwwwwwwwww",
	"v^.tmm..v^.bmm?r",
	"mmrbrrrrr.?brrrr",
	"mmrwrrr?........",	/* 0f c0 */
	"rrrrrrwrrrrrrrrr",
	"rrrrrrrwrrrrrrrr",
	"rrrrrrrKrrrrrrr.",

	"rrrrrrrrrrrrrrrr",	/* 0f 38 00 */
	"??????rrrrrrrrrr",
	"??????rrrrrrrrww",
	"??????rrrrrrrrrr",
	"rrrrrrrrr?g?rrrr",	/* 0f 38 40 */
	"rrrrrrrrrrrrrrrr",
	"rrrwrrrrrrrrrrrr",
	"rrrrrrrrrrrrrrrr",
	"rrrrrrrrrr??rrwr",	/* 0f 38 80 */
	"ggggrrrrrrrrrrrr",
	"ssssrrrrrrrrrrrr",
	"rrrrrrrrrrrrrrrr",
	"rrrrrr..rrrrrrrr",	/* 0f 38 c0 */
	"rrrrrrrrrrrrrrrr",
	"mmmmmmmmmmmmmmmm",
	"r?rrr??rdwrrmrrr",

	"rrrrrrrrrrrrrrrr",	/* 0f 3a 00; the rest of this map only loads */
	"rrrrwwwwrwrwrwrr",
	"rrrrrrrrrrrrrrrr",
	"rrrrrrrrrwrwrrrr",
};

/* For a '?'. The strings go by ModRM's digit, or by the selecting prefix (none, 66, f3, f2). */
static char refine(const struct spt_insn *insn, enum spt_selector selector)
{
	unsigned int digit = spt_insn_digit(insn);
	bool legacy = insn->encoding == SPT_LEGACY;
	bool memory = insn->flags & SPT_INSN_MEM;

	switch (spt_insn_op(insn)) {
	case 0x63:			/* MOVSXD, ARPL */
		return insn->mode == SPT_MODE_64 ? 'r' : 'm';
	case 0x80 ... 0x83:
		return "mmmmmmmr"[digit];
	case 0x8f:
		return memory ? 'A' : '^';
	case 0xd9:
		return "r.wwrrww"[digit];
	case 0xdb:
		return "rwww.r.w"[digit];
	case 0xdd:
		return "rwwwr.ww"[digit];
	case 0xdf:
		return "rwwwrrww"[digit];
	case 0xf6 ... 0xf7:
		return "rrmmrrrr"[digit];
	case 0xff:
		return memory ? "mmVVrrV."[digit] : "..v...v."[digit];
	case SPT_OP(1, 0x00):
		return "wwrrrrr."[digit];
	case SPT_OP(1, 0x01):
		return "wwrrwmr."[digit];
	case SPT_OP(1, 0x78):		/* VMREAD, or a conversion */
		return legacy ? 'w' : 'r';
	case SPT_OP(1, 0x7e):
		return "wwr."[selector];
	case SPT_OP(1, 0x90):		/* SETO, KMOV */
		return legacy ? 'w' : 'r';
	case SPT_OP(1, 0xae):		/* state saves, flushes, PTWRITE, CLRSSBSY */
		if (selector == SPT_SEL_F3)
			return "wrrwr.m."[digit];
		return selector == SPT_SEL_66 ? "wrrw...."[digit] : "wrrwmrm."[digit];
	case SPT_OP(1, 0xba):
		return "....rmmm"[digit];
	case SPT_OP(1, 0xc7):
		return ".m.rwwrw"[digit];
	case SPT_OP(2, 0x10) ... SPT_OP(2, 0x35):	/* with f3, narrowing moves */
		return "rrwr"[selector];
	case SPT_OP(2, 0x49):		/* LDTILECFG, STTILECFG */
		return "rw.."[selector];
	case SPT_OP(2, 0x4b):		/* tile loads and stores have a stride for an index */
		return ".gsg"[selector];
	case SPT_OP(2, 0x8a) ... SPT_OP(2, 0x8b):	/* MOVRS, or a compressing store */
		return legacy ? 'r' : 'w';
	case SPT_OP(2, 0xf1):		/* MOVBE, CRC32 */
		return "wwwr"[selector];
	case SPT_OP(2, 0xf5):		/* WRUSS, or BMI2 */
		return legacy ? 'w' : 'r';
	case SPT_OP(2, 0xf6):		/* WRSS, ADCX, ADOX, MULX */
		return "wrrr"[selector];
	default:
		return '.';
	}
}

/* APX's EVEX forms of legacy instructions. */
static char map4_letter(const struct spt_insn *insn, enum spt_selector selector)
{
	bool new_dest = insn->flags & SPT_INSN_NEW_DEST;
	char update = new_dest ? 'r' : 'm';
	unsigned int digit = spt_insn_digit(insn);

	switch (insn->opcode) {
	case 0x00 ... 0x37:		/* arithmetic; SHLD and SHRD */
		return insn->opcode & 2 ? 'r' : update;
	case 0x40 ... 0x4f:		/* SETcc; CMOVcc and CFCMOVcc */
		if (selector == SPT_SEL_F2)
			return 'w';
		return !new_dest && insn->flags & SPT_INSN_NO_FLAGS ? 'w' : 'r';
	case 0x61:			/* MOVBE */
	case 0x65:			/* WRUSS */
	case 0xf9:			/* MOVDIRI */
		return 'w';
	case 0x66:			/* WRSS, ADCX, ADOX */
		return "wrrr"[selector];
	case 0x80 ... 0x83:
		return digit == 7 ? 'r' : update;
	case 0x8f:			/* POP2 */
		return '^';
	case 0xa5:			/* SHLD */
	case 0xad:			/* SHRD */
	case 0xc0 ... 0xd3:		/* shifts */
		return update;
	case 0xf6 ... 0xf7:
		return digit == 2 || digit == 3 ? update : 'r';
	case 0xf8:			/* MOVDIR64B, ENQCMD */
		return 'd';
	case 0xfc:			/* AADD and the like */
		return 'm';
	case 0xfe ... 0xff:		/* PUSH2; INC and DEC */
		return digit == 6 ? 'v' : update;
	default:
		return 'r';
	}
}

static char letter_of(const struct spt_insn *insn, enum spt_selector selector)
{
	const unsigned int nr_rows = ARRAY_SIZE(spt_opcode_access_letters);
	unsigned int op = spt_insn_op(insn);
	char letter;

	if (unlikely(insn->flags & SPT_INSN_APX) && op == SPT_OP_JMPABS)
		return '.';
	if (unlikely(insn->map == 4))
		return map4_letter(insn, selector);
	/* Beyond the table, only the half-precision moves store. */
	if (op / 16 >= nr_rows)
		return op == SPT_OP(5, 0x11) || op == SPT_OP(5, 0x7e) ? 'w' : 'r';
	letter = spt_opcode_access_letters[array_index_nospec(op / 16, nr_rows)][op % 16];
	return letter == SPT_ACCESS_VARIES ? refine(insn, selector) : letter;
}

void spt_insn_find_access(struct spt_insn *insn, enum spt_selector selector)
{
	spt_insn_set_access(insn, letter_of(insn, selector), selector);
}
