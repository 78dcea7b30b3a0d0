// SPDX-License-Identifier: GPL-2.0
/* What a decoded instruction will do with given register values. */
#include "internal.h"

#define FLAG_CF		BIT(0)
#define FLAG_PF		BIT(2)
#define FLAG_ZF		BIT(6)
#define FLAG_SF		BIT(7)
#define FLAG_OF		BIT(11)
/* Not a flag of the CPU's: stands for SF != OF. */
#define FLAG_LESS	BIT(15)

static bool condition_is_true(unsigned int condition, u64 flags)
{
	/* An even condition is true if one of its flags is set; the next is its opposite. */
	static const u16 any_of[8] = {
		FLAG_OF, FLAG_CF, FLAG_ZF, FLAG_CF | FLAG_ZF,
		FLAG_SF, FLAG_PF, FLAG_LESS, FLAG_LESS | FLAG_ZF,
	};

	flags &= ~FLAG_LESS;
	if (!(flags & FLAG_SF) != !(flags & FLAG_OF))
		flags |= FLAG_LESS;
	return !!(flags & any_of[condition >> 1]) != (condition & 1);
}

/* Will an SPT_JCC or an SPT_LOOP branch, with these values of RFLAGS and RCX before it? */
bool spt_insn_taken(const struct spt_insn *insn, u64 flags, u64 rcx)
{
	u64 count = spt_truncate(rcx, insn->addr_bytes);

	if (insn->class == SPT_JCC)
		return condition_is_true(insn->opcode & 15, flags);
	switch (insn->opcode) {
	case 0xe0:	/* LOOPNE */
		return count != 1 && !(flags & FLAG_ZF);
	case 0xe1:	/* LOOPE */
		return count != 1 && (flags & FLAG_ZF);
	case 0xe2:	/* LOOP */
		return count != 1;
	default:	/* JRCXZ */
		return count == 0;
	}
}

static u64 linear(const struct spt_insn *insn, const struct spt_regs *regs,
		  enum spt_seg seg, u64 offset)
{
	if (insn->mode != SPT_MODE_64)
		return (u32)(regs->seg_base[seg] + offset);
	return seg >= SPT_FS ? regs->seg_base[seg] + offset : offset;
}

/* An address in @seg, or in the segment that a prefix puts in its place. */
static u64 in_data(const struct spt_insn *insn, const struct spt_regs *regs,
		   enum spt_seg seg, u64 offset)
{
	return linear(insn, regs, insn->seg == SPT_NO_REG ? seg : insn->seg,
		      spt_truncate(offset, insn->addr_bytes));
}

static u64 in_es(const struct spt_insn *insn, const struct spt_regs *regs, u64 offset)
{
	return linear(insn, regs, SPT_ES, spt_truncate(offset, insn->addr_bytes));
}

/* The stack segment is taken to be as wide as the code segment. */
static u64 in_stack(const struct spt_insn *insn, const struct spt_regs *regs, u64 offset)
{
	return linear(insn, regs, SPT_SS, spt_truncate(offset, 2 << insn->mode));
}

static u64 operand(const struct spt_insn *insn, const struct spt_regs *regs, u64 extra)
{
	bool stack = insn->base == SPT_RSP || insn->base == SPT_RBP;
	u64 offset = insn->disp + extra;

	if (insn->flags & SPT_INSN_RIPREL)
		offset += regs->ip + insn->len;
	if (insn->base != SPT_NO_REG)
		offset += regs->gpr[insn->base];
	if (insn->index != SPT_NO_REG)
		offset += regs->gpr[insn->index] << insn->scale;
	return in_data(insn, regs, stack ? SPT_SS : SPT_DS, offset);
}

/* From a bit string's start to the operand-sized unit that holds the bit. */
static s64 bit_distance(const struct spt_insn *insn, const struct spt_regs *regs)
{
	s64 bit = spt_sign_extend(regs->gpr[spt_insn_reg(insn)], insn->op_bytes);

	return (bit >> 3) & -(s64)insn->op_bytes;
}

/*
 * The linear address that @insn loads from, or with @store stores to; the first, if there are
 * several. It is 0 where the registers before the instruction do not determine it, as for a gather.
 */
u64 spt_insn_address(const struct spt_insn *insn, const struct spt_regs *regs, bool store)
{
	const u64 *gpr = regs->gpr;

	switch (store ? insn->store_to : insn->load_from) {
	case SPT_AT_OPERAND:
		return operand(insn, regs, 0);
	case SPT_AT_BIT:
		return operand(insn, regs, bit_distance(insn, regs));
	case SPT_AT_POPPED:
		return operand(insn, regs, insn->base == SPT_RSP ? insn->op_bytes : 0);
	case SPT_AT_PUSH:
		return in_stack(insn, regs, gpr[SPT_RSP] - insn->op_bytes);
	case SPT_AT_POP:
		return in_stack(insn, regs, gpr[SPT_RSP]);
	case SPT_AT_FRAME:
		return in_stack(insn, regs, gpr[SPT_RBP]);
	case SPT_AT_DISPLAY:
		return in_stack(insn, regs, gpr[SPT_RBP] - insn->op_bytes);
	case SPT_AT_SI:
		return in_data(insn, regs, SPT_DS, gpr[SPT_RSI]);
	case SPT_AT_DI:
		return in_data(insn, regs, SPT_DS, gpr[SPT_RDI]);
	case SPT_AT_ES_DI:
		return in_es(insn, regs, gpr[SPT_RDI]);
	case SPT_AT_ES_REG:
		return in_es(insn, regs, gpr[spt_insn_reg(insn)]);
	case SPT_AT_XLAT:
		return in_data(insn, regs, SPT_DS, gpr[SPT_RBX] + (u8)gpr[SPT_RAX]);
	default:
		return 0;
	}
}
