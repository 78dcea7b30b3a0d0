// SPDX-License-Identifier: GPL-2.0
/* The opcodes that spt_insn_skim() knows. The unit tests compare it with spt_insn_decode(). */
#include "skim.h"

#define N	SPT_SKIM_KNOWN
#define M	(N | SPT_SKIM_MODRM)
#define M0	(M | SPT_SKIM_DIGIT_0)

/* ADD, OR, ADC, SBB, AND, SUB, XOR and CMP have the same six forms. */
#define ARITHMETIC(op) \
	[(op) ... (op) + 3] = M, \
	[(op) + 4] = N | 1, \
	[(op) + 5] = N | 4

const u8 spt_skim_forms[512] = {
	ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
	ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38),
	[0x50 ... 0x5f]		= N,			/* PUSH, POP */
	[0x63]			= M,			/* MOVSXD */
	[0x68]			= N | 4,		/* PUSH */
	[0x69]			= M | 4,		/* IMUL */
	[0x6a]			= N | 1,
	[0x6b]			= M | 1,
	[0x80]			= M | 1,		/* arithmetic */
	[0x81]			= M | 4,
	[0x83]			= M | 1,
	[0x84 ... 0x8b]		= M,			/* TEST, XCHG, MOV */
	[0x8d]			= M,			/* LEA */
	[0x90 ... 0x99]		= N,			/* NOP, XCHG, sign extensions */
	[0xa8]			= N | 1,		/* TEST */
	[0xa9]			= N | 4,
	[0xb8 ... 0xbf]		= N | SPT_SKIM_NARROW | 4,	/* MOV */
	[0xc0 ... 0xc1]		= M | 1,		/* shifts */
	[0xc6]			= M0 | 1,		/* MOV */
	[0xc7]			= M0 | 4,
	[0xc9]			= N,			/* LEAVE */
	[0xd0 ... 0xd3]		= M,			/* shifts */
	[0xf6]			= M0 | 1,		/* TEST */
	[0xf7]			= M0 | 4,

	[0x110 ... 0x117]	= M,			/* SSE moves */
	[0x11f]			= M,			/* NOP */
	[0x128 ... 0x129]	= M,
	[0x140 ... 0x14f]	= M,			/* CMOVcc */
	[0x157]			= M,			/* XORPS */
	[0x190 ... 0x19f]	= M,			/* SETcc */
	[0x1af]			= M,			/* IMUL */
	[0x1b6 ... 0x1b7]	= M,			/* MOVZX */
	[0x1be ... 0x1bf]	= M,			/* MOVSX */
};
