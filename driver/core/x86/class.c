// SPDX-License-Identifier: GPL-2.0
/* Which instructions branch, or need an engine's care in some other way. */
#include "internal.h"

#define GROUP	SPT_CLASS_VARIES

const u8 spt_opcode_classes[SPT_OP(2, 0)] = {
	[0x17]		= SPT_MOV_SS,
	[0x70 ... 0x7f]	= SPT_JCC,
	[0x8e]		= GROUP,
	[0x9a]		= SPT_FAR_CALL,
	[0x9c]		= SPT_PUSHF,
	[0x9d]		= SPT_POPF,
	[0xc2 ... 0xc3]	= SPT_RET,
	[0xc7]		= GROUP,
	[0xca ... 0xcb]	= SPT_FAR_RET,
	[0xcc]		= SPT_INT3,
	[0xcd]		= SPT_INT,
	[0xce]		= SPT_IN_PLACE,		/* INTO */
	[0xcf]		= SPT_IRET,
	[0xe0 ... 0xe3]	= SPT_LOOP,
	[0xe8]		= SPT_CALL,
	[0xe9]		= SPT_JMP,
	[0xea]		= SPT_FAR_JMP,
	[0xeb]		= SPT_JMP,
	[0xf1]		= SPT_INT,
	[0xfa ... 0xfb]	= SPT_IN_PLACE,		/* CLI, STI */
	[0xff]		= GROUP,

	[SPT_OP(1, 0x00)] = GROUP,
	[SPT_OP(1, 0x01)] = GROUP,
	[SPT_OP(1, 0x05)] = SPT_SYSCALL,
	[SPT_OP(1, 0x07)] = SPT_IN_PLACE,	/* SYSRET */
	[SPT_OP(1, 0x31)] = SPT_RDTSC,
	[SPT_OP(1, 0x34)] = SPT_SYSCALL,
	[SPT_OP(1, 0x35)] = SPT_IN_PLACE,	/* SYSEXIT */
	[SPT_OP(1, 0x80) ... SPT_OP(1, 0x8f)] = SPT_JCC,
	[SPT_OP(1, 0xae)] = GROUP,
};

static enum spt_class classify_ff(const struct spt_insn *insn)
{
	bool memory = insn->flags & SPT_INSN_MEM;

	switch (spt_insn_digit(insn)) {
	case 2:
		return SPT_CALL_INDIRECT;
	case 3:
		return memory ? SPT_FAR_CALL : SPT_PLAIN;
	case 4:
		return SPT_JMP_INDIRECT;
	case 5:
		return memory ? SPT_FAR_JMP : SPT_PLAIN;
	default:
		return SPT_PLAIN;
	}
}

static enum spt_class classify_0f01(const struct spt_insn *insn, enum spt_selector selector)
{
	unsigned int digit = spt_insn_digit(insn);

	/* SMSW; SGDT and SIDT */
	if (digit == 4 || (digit < 2 && (insn->flags & SPT_INSN_MEM)))
		return SPT_IN_PLACE;
	switch (insn->modrm) {
	case 0xc1:	/* VMCALL */
	case 0xd4:	/* VMFUNC */
	case 0xd7:	/* ENCLU */
	case 0xd9:	/* VMMCALL */
		return SPT_IN_PLACE;
	case 0xec:	/* UIRET */
		return selector == SPT_SEL_F3 ? SPT_IN_PLACE : SPT_PLAIN;
	case 0xf9:
		return SPT_RDTSC;
	default:
		return SPT_PLAIN;
	}
}

static enum spt_class classify_group(const struct spt_insn *insn, enum spt_selector selector)
{
	unsigned int digit = spt_insn_digit(insn);

	switch (spt_insn_op(insn)) {
	case 0x8e:
		return digit == SPT_SS ? SPT_MOV_SS : SPT_PLAIN;
	case 0xc7:	/* XBEGIN */
		return insn->modrm == 0xf8 ? SPT_IN_PLACE : SPT_PLAIN;
	case 0xff:
		return classify_ff(insn);
	case SPT_OP(1, 0x00):	/* SLDT, STR */
		return digit < 2 ? SPT_IN_PLACE : SPT_PLAIN;
	case SPT_OP(1, 0x01):
		return classify_0f01(insn, selector);
	default:
		if (digit == 4 && selector == SPT_SEL_F3 && !(insn->flags & SPT_INSN_OPSIZE))
			return SPT_PTWRITE;
		return SPT_PLAIN;
	}
}

static enum spt_class classify_opcode(const struct spt_insn *insn, enum spt_selector selector)
{
	u8 class;

	/* With LOCK, each instruction of the table is undefined, and only faults. */
	if (insn->encoding != SPT_LEGACY || insn->map > 1 || (insn->flags & SPT_INSN_LOCK))
		return SPT_PLAIN;
	class = spt_opcode_classes[SPT_OP(insn->map & 1, insn->opcode)];
	return class == GROUP ? classify_group(insn, selector) : class;
}

enum spt_class spt_insn_classify(const struct spt_insn *insn, enum spt_selector selector)
{
	enum spt_class class = classify_opcode(insn, selector);

	if (likely(!(insn->flags & SPT_INSN_APX)))
		return class;
	if (spt_insn_op(insn) == SPT_OP_JMPABS)
		return SPT_JMP_INDIRECT;
	/* The kernel has no R16 to R31 at hand with which to emulate a PTWRITE. */
	if (class == SPT_PTWRITE && insn->flags & SPT_INSN_HIGH_REG)
		return SPT_IN_PLACE;
	return class == SPT_PLAIN ? SPT_IN_PLACE : class;
}

/*
 * Can the single-step trap of @insn come late, after the next instruction? The CPU does that for
 * MOV SS. Some hypervisors do it for CPUID and PAUSE, and QEMU for STI.
 */
bool spt_insn_may_delay_trap(const struct spt_insn *insn)
{
	unsigned int op = spt_insn_op(insn);

	if (insn->encoding != SPT_LEGACY)
		return false;
	return insn->class == SPT_MOV_SS || op == SPT_OP(1, 0xa2) || op == 0xfb ||
	       (op == 0x90 && insn->len == 2);
}

/* Among the rest of 0f 01 are SWAPGS, LIDT, MWAIT, and all that enters a guest or an enclave. */
static bool steps_0f01(const struct spt_insn *insn)
{
	if (insn->flags & SPT_INSN_MEM)
		return spt_insn_digit(insn) == 7;	/* INVLPG */

	switch (insn->modrm) {
	case 0xc1:		/* VMCALL */
	case 0xca ... 0xcb:	/* CLAC, STAC */
	case 0xd0:		/* XGETBV */
	case 0xd9:		/* VMMCALL */
	case 0xe8:		/* SERIALIZE */
	case 0xee ... 0xef:	/* RDPKRU, WRPKRU */
	case 0xf9:		/* RDTSCP */
	case 0xfe ... 0xff:	/* INVLPGB, TLBSYNC */
		return true;
	default:
		return false;
	}
}

/*
 * Is a debug trap harmless before and after @insn, in kernel mode? It is not if the instruction
 * changes how traps are taken, or is part of a sequence that a trap would break.
 */
bool spt_insn_steps_in_kernel(const struct spt_insn *insn)
{
	if (insn->encoding != SPT_LEGACY)
		return true;

	switch (spt_insn_op(insn)) {
	case 0xf4:		/* HLT, which needs the shadow of its STI */
	case SPT_OP(1, 0x00):	/* LLDT, LTR, LKGS */
	case SPT_OP(1, 0x21):	/* the debug registers */
	case SPT_OP(1, 0x23):
		return false;
	case SPT_OP(1, 0x01):
		return steps_0f01(insn);
	case SPT_OP(1, 0x22):	/* CR3 and CR4 are written to flush the TLB */
		return spt_insn_digit(insn) == 3 || spt_insn_digit(insn) == 4;
	case 0xfa ... 0xfb:	/* CLI, STI */
		return true;
	}

	switch (insn->class) {
	case SPT_FAR_JMP:
	case SPT_FAR_CALL:
	case SPT_FAR_RET:
	case SPT_SYSCALL:
	case SPT_MOV_SS:
	case SPT_IN_PLACE:
		return false;
	default:
		return true;
	}
}
