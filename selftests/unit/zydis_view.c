// SPDX-License-Identifier: GPL-2.0
#include "zydis_view.h"

#define for_each_operand(operand, view) \
	for (typeof(&(view)->operands[0]) operand = (view)->operands; \
	     operand < (view)->operands + (view)->insn.operand_count; operand++)

/* Where Zydis 4.0 and the SDM differ. */
static bool disputed(const struct zydis_view *view)
{
	const ZydisDecodedInstruction *insn = &view->insn;

	/* SIB's base 5 with mod 0 is no base at all, but with 67 Zydis may take it for R13D. */
	if (view->mode == SPT_MODE_64 && insn->address_width == 32 &&
	    (insn->attributes & ZYDIS_ATTRIB_HAS_SIB) && !insn->raw.modrm.mod &&
	    insn->raw.sib.base == 5)
		return true;
	/* NOTRACK is a DS override too, and MOVDIR64B's ES has none. */
	if ((insn->attributes & ZYDIS_ATTRIB_HAS_NOTRACK) && view->mode != SPT_MODE_64)
		return true;
	if ((insn->attributes & ZYDIS_ATTRIB_HAS_SEGMENT) &&
	    insn->mnemonic == ZYDIS_MNEMONIC_MOVDIR64B)
		return true;
	/* PTWRITE with 66 is undefined. */
	for (int i = 0; i < insn->raw.prefix_count; i++)
		if (insn->raw.prefixes[i].value == 0x66 && insn->mnemonic == ZYDIS_MNEMONIC_PTWRITE)
			return true;
	return false;
}

bool zydis_decode(struct zydis_view *view, const u8 *bytes, size_t size, enum spt_mode mode)
{
	static const ZydisMachineMode machines[] = {
		ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
		ZYDIS_MACHINE_MODE_LONG_64,
	};
	static const ZydisStackWidth widths[] = {
		ZYDIS_STACK_WIDTH_16, ZYDIS_STACK_WIDTH_32, ZYDIS_STACK_WIDTH_64,
	};
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, machines[mode], widths[mode]);
	/* Linux does not turn MPX on, so its instructions are NOPs. */
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
	view->mode = mode;
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &view->insn, view->operands)))
		return false;
	if (disputed(view))
		return false;
	/* Knights Corner's instructions run on no CPU that runs this kernel. */
	return view->insn.meta.isa_ext != ZYDIS_ISA_EXT_KNC &&
	       view->insn.meta.isa_ext != ZYDIS_ISA_EXT_KNCE &&
	       view->insn.meta.isa_ext != ZYDIS_ISA_EXT_KNCV;
}

enum spt_class zydis_class(const struct zydis_view *view)
{
	const ZydisDecodedOperand *first = &view->operands[0];
	bool far = view->insn.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	bool direct = first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	switch (view->insn.mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return far ? SPT_FAR_JMP : direct ? SPT_JMP : SPT_JMP_INDIRECT;
	case ZYDIS_MNEMONIC_CALL:
		return far ? SPT_FAR_CALL : direct ? SPT_CALL : SPT_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return far ? SPT_FAR_RET : SPT_RET;
	case ZYDIS_MNEMONIC_LOOP: case ZYDIS_MNEMONIC_LOOPE: case ZYDIS_MNEMONIC_LOOPNE:
	case ZYDIS_MNEMONIC_JCXZ: case ZYDIS_MNEMONIC_JECXZ: case ZYDIS_MNEMONIC_JRCXZ:
		return SPT_LOOP;
	case ZYDIS_MNEMONIC_IRET: case ZYDIS_MNEMONIC_IRETD: case ZYDIS_MNEMONIC_IRETQ:
		return SPT_IRET;
	case ZYDIS_MNEMONIC_SYSCALL: case ZYDIS_MNEMONIC_SYSENTER:
		return SPT_SYSCALL;
	case ZYDIS_MNEMONIC_INT: case ZYDIS_MNEMONIC_INT1:
		return SPT_INT;
	case ZYDIS_MNEMONIC_INT3:
		return SPT_INT3;
	case ZYDIS_MNEMONIC_PUSHF: case ZYDIS_MNEMONIC_PUSHFD: case ZYDIS_MNEMONIC_PUSHFQ:
		return SPT_PUSHF;
	case ZYDIS_MNEMONIC_POPF: case ZYDIS_MNEMONIC_POPFD: case ZYDIS_MNEMONIC_POPFQ:
		return SPT_POPF;
	case ZYDIS_MNEMONIC_MOV: case ZYDIS_MNEMONIC_POP:
		if (first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    first->reg.value == ZYDIS_REGISTER_SS)
			return SPT_MOV_SS;
		return SPT_PLAIN;
	case ZYDIS_MNEMONIC_RDTSC: case ZYDIS_MNEMONIC_RDTSCP:
		return SPT_RDTSC;
	case ZYDIS_MNEMONIC_PTWRITE:
		return SPT_PTWRITE;
	case ZYDIS_MNEMONIC_XBEGIN: case ZYDIS_MNEMONIC_INTO: case ZYDIS_MNEMONIC_SGDT:
	case ZYDIS_MNEMONIC_SIDT: case ZYDIS_MNEMONIC_SLDT: case ZYDIS_MNEMONIC_SMSW:
	case ZYDIS_MNEMONIC_STR: case ZYDIS_MNEMONIC_CLI: case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_ENCLU: case ZYDIS_MNEMONIC_UIRET: case ZYDIS_MNEMONIC_VMCALL:
	case ZYDIS_MNEMONIC_VMMCALL: case ZYDIS_MNEMONIC_VMFUNC: case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return SPT_IN_PLACE;
	case ZYDIS_MNEMONIC_XEND:
		return SPT_PLAIN;
	default:
		return view->insn.meta.category == ZYDIS_CATEGORY_COND_BR ? SPT_JCC : SPT_PLAIN;
	}
}

bool zydis_riprel(const struct zydis_view *view)
{
	for_each_operand(operand, view)
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    ZydisRegisterGetClass(operand->mem.base) == ZYDIS_REGCLASS_IP)
			return true;
	return false;
}

/* The general register that holds @reg, or -1. */
static int gpr_of(ZydisRegister reg)
{
	reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	return ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(reg) : -1;
}

static u16 bit_of(ZydisRegister reg)
{
	return gpr_of(reg) < 0 ? 0 : BIT(gpr_of(reg));
}

u16 zydis_named_regs(const struct zydis_view *view)
{
	u16 regs = 0;

	for_each_operand(operand, view) {
		if (operand->visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
			continue;
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			regs |= bit_of(operand->reg.value);
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			regs |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
	}
	return regs;
}

u16 zydis_used_regs(const struct zydis_view *view, u16 *needed)
{
	u16 replaced = 0;

	*needed = 0;
	for_each_operand(operand, view) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			*needed |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		if (operand->actions == ZYDIS_OPERAND_ACTION_WRITE && operand->size >= 32)
			replaced |= bit_of(operand->reg.value);
		else
			*needed |= bit_of(operand->reg.value);
	}
	return *needed | replaced;
}

const ZydisDecodedOperand *zydis_access(const struct zydis_view *view, bool store)
{
	u8 mask = store ? ZYDIS_OPERAND_ACTION_MASK_WRITE : ZYDIS_OPERAND_ACTION_MASK_READ;

	for_each_operand(operand, view)
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && (operand->actions & mask))
			return operand;
	return NULL;
}

static u64 value_of(const struct zydis_view *view, ZydisRegister reg,
		    const struct spt_regs *state)
{
	if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_IP)
		return state->ip + view->insn.length;
	return gpr_of(reg) < 0 ? 0 : state->gpr[gpr_of(reg)];
}

static bool implied_stack(const struct zydis_view *view, const ZydisDecodedOperand *operand)
{
	int base = gpr_of(operand->mem.base);

	return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
	       (base == SPT_RSP || base == SPT_RBP) &&
	       view->insn.mnemonic != ZYDIS_MNEMONIC_MOVDIR64B;
}

/* Zydis shows an operand as it is encoded. This is what the instruction adds to that. */
static u64 adjustment(const struct zydis_view *view, const ZydisDecodedOperand *operand,
		      const struct spt_regs *state)
{
	bool implied = implied_stack(view, operand);
	bool on_stack = gpr_of(operand->mem.base) == SPT_RSP;
	s64 width = view->insn.operand_width, bit;

	if (view->insn.mnemonic == ZYDIS_MNEMONIC_XLAT)
		return (u8)state->gpr[SPT_RAX];
	if (implied && on_stack && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return -width / 8;
	if (!implied && on_stack && view->insn.mnemonic == ZYDIS_MNEMONIC_POP)
		return width / 8;
	if (view->insn.meta.category != ZYDIS_CATEGORY_BITBYTE ||
	    view->operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER || operand != view->operands)
		return 0;
	bit = value_of(view, view->operands[1].reg.value, state);
	bit = width == 16 ? (s16)bit : width == 32 ? (s32)bit : bit;
	return (bit & -width) / 8;
}

u64 zydis_address(const struct zydis_view *view, const ZydisDecodedOperand *operand,
		  const struct spt_regs *state)
{
	int seg = ZydisRegisterGetId(operand->mem.segment);
	bool stack = implied_stack(view, operand);
	unsigned int bits = stack ? view->insn.stack_width : view->insn.address_width;
	u64 offset = value_of(view, operand->mem.base, state) + operand->mem.disp.value +
		     value_of(view, operand->mem.index, state) * operand->mem.scale +
		     adjustment(view, operand, state);

	offset &= ~0ULL >> (64 - bits);
	if (view->mode != SPT_MODE_64)
		return (u32)(offset + state->seg_base[seg]);
	return seg >= SPT_FS ? offset + state->seg_base[seg] : offset;
}
