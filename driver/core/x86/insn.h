/* SPDX-License-Identifier: GPL-2.0 */
/* The x86 instruction classifier. Pure: it sees bytes and register values. */
#ifndef SOFTPT_X86_INSN_H
#define SOFTPT_X86_INSN_H

#include "../portable.h"

#define SPT_INSN_MAX	15
#define SPT_NO_REG	0xff

enum spt_mode {
	SPT_MODE_16,
	SPT_MODE_32,
	SPT_MODE_64,
};

/* General registers, numbered as the instruction set numbers them. */
enum spt_reg {
	SPT_RAX, SPT_RCX, SPT_RDX, SPT_RBX, SPT_RSP, SPT_RBP, SPT_RSI, SPT_RDI,
	SPT_R8, SPT_R9, SPT_R10, SPT_R11, SPT_R12, SPT_R13, SPT_R14, SPT_R15,
	SPT_NR_REGS
};

enum spt_seg { SPT_ES, SPT_CS, SPT_SS, SPT_DS, SPT_FS, SPT_GS, SPT_NR_SEGS };

enum spt_class {
	SPT_PLAIN,		/* falls through, or faults */
	SPT_JCC,		/* 70-7f, 0f 80-8f */
	SPT_LOOP,		/* LOOP, LOOPE, LOOPNE, JCXZ, JECXZ, JRCXZ */
	SPT_JMP,
	SPT_JMP_INDIRECT,	/* also JMPABS, which has a TIP in a trace */
	SPT_CALL,
	SPT_CALL_INDIRECT,
	SPT_RET,		/* near, with or without a count */
	SPT_FAR_JMP,
	SPT_FAR_CALL,
	SPT_FAR_RET,
	SPT_IRET,
	SPT_SYSCALL,		/* SYSCALL, SYSENTER */
	SPT_INT,		/* INT n (cd), INT1 */
	SPT_INT3,		/* cc */
	SPT_PUSHF,
	SPT_POPF,
	SPT_MOV_SS,		/* MOV SS, POP SS: they delay a debug trap */
	SPT_RDTSC,		/* RDTSC, RDTSCP */
	SPT_PTWRITE,
	/*
	 * Must run at its own address, because the CPU or the kernel's emulation
	 * uses that address: XBEGIN, INTO, SGDT, SIDT, SLDT, SMSW, STR, CLI, STI,
	 * ENCLU, UIRET, VMCALL, VMMCALL, VMFUNC, SYSRET, SYSEXIT. Also APX's
	 * encodings that would otherwise be SPT_PLAIN.
	 */
	SPT_IN_PLACE,
};

enum spt_encoding { SPT_LEGACY, SPT_VEX2, SPT_VEX3, SPT_EVEX, SPT_XOP };

#define SPT_INSN_LOAD		BIT(0)	/* reads memory, the stack included */
#define SPT_INSN_STORE		BIT(1)	/* writes memory, the stack included */
#define SPT_INSN_REP		BIT(2)	/* a string instruction with a REP prefix */
#define SPT_INSN_RIPREL		BIT(3)	/* has a RIP- or EIP-relative operand */
#define SPT_INSN_MEM		BIT(4)	/* ModRM names memory, accessed or not */
#define SPT_INSN_LOCK		BIT(5)
#define SPT_INSN_OPSIZE		BIT(6)	/* has a 66 prefix */
#define SPT_INSN_APX		BIT(7)	/* has an encoding of APX's, so must run in place */
#define SPT_INSN_HIGH_REG	BIT(8)	/* may name R16 to R31, which no field here shows */
#define SPT_INSN_NEW_DEST	BIT(9)	/* EVEX map 4's ND bit: the result goes to a register */
#define SPT_INSN_NO_FLAGS	BIT(10)	/* its NF bit, which makes a CFCMOVcc a store */
#define SPT_INSN_REPNE		BIT(11)	/* the prefix of SPT_INSN_REP is f2 */

#define SPT_REX_B	BIT(0)
#define SPT_REX_X	BIT(1)
#define SPT_REX_R	BIT(2)
#define SPT_REX_W	BIT(3)

/**
 * struct spt_insn - one decoded instruction
 * @imm: first immediate or branch displacement, sign-extended; RET's count is
 *	zero-extended
 * @disp: displacement of the memory operand, sign-extended, or a moffs address;
 *	EVEX's compressed displacement is already multiplied out
 * @regs: a bit for each general register that a field of the encoding may name
 *	(reg, r/m, base, index, vvvv, the opcode's low bits). It may have extra
 *	bits, as for a vector register, but never lacks one; AH to BH count as
 *	RAX to RBX. Implicit operands are left out.
 * @flags: SPT_INSN_*
 * @len: in bytes
 * @class: an enum spt_class
 * @mode: the enum spt_mode that it was decoded in
 * @encoding: an enum spt_encoding
 * @map: opcode map: 0 for one byte, 1 for 0f, 2 for 0f 38, 3 for 0f 3a, or the
 *	map field of VEX, EVEX or XOP
 * @opcode: the opcode byte within @map
 * @rex: SPT_REX_*, from REX or, no longer inverted, from VEX, EVEX or XOP
 * @rex_off: offset of the effective REX prefix, or of the first byte of VEX,
 *	EVEX or XOP; SPT_INSN_MAX if there is none
 * @modrm_off: offset of ModRM; 0 if there is none
 * @modrm: the ModRM byte
 * @base: base register of the memory operand, or SPT_NO_REG
 * @index: its general index register, or SPT_NO_REG
 * @scale: log2 of the index's factor
 * @seg: the enum spt_seg of an override that has effect, or SPT_NO_REG
 * @op_bytes: operand size (2, 4 or 8), with 64-bit mode's default of 8 for near
 *	branches and stack operations
 * @addr_bytes: address size (2, 4 or 8)
 * @load_from: where it loads from, for spt_insn_address()
 * @store_to: where it stores to, for spt_insn_address()
 */
struct spt_insn {
	s64 imm;
	s64 disp;
	u16 regs;
	u16 flags;
	u8 len;
	u8 class;
	u8 mode;
	u8 encoding;
	u8 map;
	u8 opcode;
	u8 rex;
	u8 rex_off;
	u8 modrm_off;
	u8 modrm;
	u8 base;
	u8 index;
	u8 scale;
	u8 seg;
	u8 op_bytes;
	u8 addr_bytes;
	u8 load_from;
	u8 store_to;
};

/* The registers that an instruction is about to run with. */
struct spt_regs {
	u64 gpr[SPT_NR_REGS];
	u64 ip;
	u64 flags;
	u64 seg_base[SPT_NR_SEGS];
	u64 gs_base;	/* the program's own, for a code cache */
};

int spt_insn_decode(struct spt_insn *insn, const u8 *bytes, size_t size, enum spt_mode mode);
u16 spt_insn_regs_used(const struct spt_insn *insn);
bool spt_insn_replaces(const struct spt_insn *insn, enum spt_reg reg);
bool spt_insn_may_delay_trap(const struct spt_insn *insn);
bool spt_insn_steps_in_kernel(const struct spt_insn *insn);
bool spt_insn_taken(const struct spt_insn *insn, u64 flags, u64 rcx);
u64 spt_insn_address(const struct spt_insn *insn, const struct spt_regs *regs, bool store);

#endif /* SOFTPT_X86_INSN_H */
