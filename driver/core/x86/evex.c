// SPDX-License-Identifier: GPL-2.0
/* EVEX counts an 8-bit displacement in units of the memory operand's size. */
#include "internal.h"

/*
 * The opcodes whose operand is not always a full vector, with a letter for each
 * selecting prefix (none, 66, f3, f2):
 *
 *   F H Q E	the full vector, a half, a quarter or an eighth of it
 *   W		H, or F with EVEX.W
 *   D		MOVDDUP: F, but 8 bytes of a 16-byte vector
 *   1 2 4 8	so many bytes
 *   x y	16 and 32 bytes
 *   b s	1 and 4 bytes, or twice that with EVEX.W
 *   g		a general register: s, but EVEX.W counts in 64-bit mode only
 */
static const struct {
	u8 map, first, last;
	char sizes[5];
} partial[] = {
	{ 1, 0x10, 0x11, "FF48" }, { 1, 0x12, 0x12, "88FD" }, { 1, 0x13, 0x13, "8888" },
	{ 1, 0x16, 0x17, "88FF" }, { 1, 0x2a, 0x2a, "gggg" }, { 1, 0x2c, 0x2f, "4848" },
	{ 1, 0x5a, 0x5a, "HF48" }, { 1, 0x5b, 0x5b, "FFFF" }, { 1, 0x51, 0x5f, "FF48" },
	{ 1, 0x6e, 0x6e, "gggg" }, { 1, 0x78, 0x79, "FW48" }, { 1, 0x7a, 0x7a, "FWWF" },
	{ 1, 0x7b, 0x7b, "FWgg" }, { 1, 0x7e, 0x7e, "gg88" }, { 1, 0xc2, 0xc2, "FF48" },
	{ 1, 0xc4, 0xc4, "2222" }, { 1, 0xd1, 0xd3, "xxxx" }, { 1, 0xd6, 0xd6, "8888" },
	{ 1, 0xe1, 0xe2, "xxxx" }, { 1, 0xe6, 0xe6, "FFWF" }, { 1, 0xf1, 0xf3, "xxxx" },

	{ 2, 0x10, 0x10, "FFHF" }, { 2, 0x11, 0x11, "FFQF" }, { 2, 0x12, 0x12, "FFEF" },
	{ 2, 0x13, 0x13, "HHHH" }, { 2, 0x14, 0x14, "FFQF" }, { 2, 0x15, 0x15, "FFHF" },
	{ 2, 0x18, 0x18, "4444" }, { 2, 0x19, 0x19, "8888" }, { 2, 0x1a, 0x1a, "xxxx" },
	{ 2, 0x1b, 0x1b, "yyyy" }, { 2, 0x21, 0x21, "QQQQ" }, { 2, 0x22, 0x22, "EEEE" },
	{ 2, 0x24, 0x24, "QQQQ" }, { 2, 0x20, 0x25, "HHHH" }, { 2, 0x2d, 0x2d, "ssss" },
	{ 2, 0x31, 0x31, "QQQQ" }, { 2, 0x32, 0x32, "EEEE" }, { 2, 0x34, 0x34, "QQQQ" },
	{ 2, 0x30, 0x35, "HHHH" }, { 2, 0x43, 0x43, "ssss" }, { 2, 0x4d, 0x4d, "ssss" },
	{ 2, 0x4f, 0x4f, "ssss" }, { 2, 0x52, 0x53, "FFFx" }, { 2, 0x58, 0x58, "4444" },
	{ 2, 0x59, 0x59, "8888" }, { 2, 0x5a, 0x5a, "xxxx" }, { 2, 0x5b, 0x5b, "yyyy" },
	{ 2, 0x62, 0x63, "bbbb" }, { 2, 0x78, 0x78, "1111" }, { 2, 0x79, 0x79, "2222" },
	{ 2, 0x88, 0x8b, "ssss" }, { 2, 0x9a, 0x9a, "FFFx" }, { 2, 0xaa, 0xaa, "FFFx" },
	{ 2, 0xcb, 0xcb, "ssss" }, { 2, 0xcd, 0xcd, "ssss" },

	{ 3, 0x0a, 0x0b, "ssss" }, { 3, 0x14, 0x14, "1111" }, { 3, 0x15, 0x15, "2222" },
	{ 3, 0x16, 0x16, "gggg" }, { 3, 0x17, 0x17, "4444" }, { 3, 0x18, 0x19, "xxxx" },
	{ 3, 0x1a, 0x1b, "yyyy" }, { 3, 0x1d, 0x1d, "HHHH" }, { 3, 0x20, 0x20, "1111" },
	{ 3, 0x21, 0x21, "4444" }, { 3, 0x22, 0x22, "gggg" }, { 3, 0x27, 0x27, "ssss" },
	{ 3, 0x38, 0x39, "xxxx" }, { 3, 0x3a, 0x3b, "yyyy" }, { 3, 0x51, 0x51, "ssss" },
	{ 3, 0x55, 0x55, "ssss" }, { 3, 0x57, 0x57, "ssss" }, { 3, 0x67, 0x67, "ssss" },
};

static char size_letter(const struct spt_insn *insn, enum spt_selector selector)
{
	u8 opcode = insn->opcode;
	unsigned int i;

	/* The scalar fused multiply-adds: the odd opcodes from 9 on in three rows. */
	if (insn->map == 2 && opcode >= 0x90 && opcode < 0xc0 && (opcode & 9) == 9)
		return "sssx"[selector];
	/* The first match wins. */
	for (i = 0; i < ARRAY_SIZE(partial); i++)
		if (partial[i].map == insn->map && partial[i].first <= opcode &&
		    opcode <= partial[i].last)
			return partial[i].sizes[selector];
	return 'F';
}

static bool is_promoted(const struct spt_insn *insn)
{
	switch (spt_insn_op(insn)) {
	case SPT_OP(1, 0x90) ... SPT_OP(1, 0x93):	/* KMOV */
	case SPT_OP(2, 0x49):				/* tile configuration */
	case SPT_OP(2, 0xe0) ... SPT_OP(2, 0xf7):	/* CMPccXADD, BMI */
	case SPT_OP(3, 0xf0):				/* RORX */
		return true;
	default:
		return insn->map == 4;
	}
}

unsigned int spt_evex_disp_factor(const struct spt_insn *insn, const u8 *evex)
{
	enum spt_selector selector = evex[2] & 3;
	unsigned int wide = evex[2] >> 7;
	unsigned int vector = 16 << (evex[3] >> 5 & 3);
	bool broadcast = evex[3] & 0x10;
	char letter;

	/* APX does not scale it in the instructions that it adds EVEX forms to. */
	if (is_promoted(insn))
		return 1;
	/* Half-precision instructions have rules of their own. */
	if (insn->map > 3 || (insn->map == 3 && selector != SPT_SEL_66) || spt_insn_vsib(insn))
		return 0;
	if (broadcast)
		return 4 << wide;

	letter = size_letter(insn, selector);
	switch (letter) {
	case 'F':
		return vector;
	case 'H':
		return vector / 2;
	case 'Q':
		return vector / 4;
	case 'E':
		return vector / 8;
	case 'W':
		return vector / 2 << wide;
	case 'D':
		return vector == 16 ? 8 : vector;
	case 'x':
		return 16;
	case 'y':
		return 32;
	case 'b':
		return 1 << wide;
	case 's':
		return 4 << wide;
	case 'g':
		return insn->mode == SPT_MODE_64 ? 4 << wide : 4;
	default:
		return letter - '0';
	}
}
