// SPDX-License-Identifier: GPL-2.0
/*
 * Rewrites the operands that mean something else in the cache: those relative to RIP, those
 * relative to GS, and SPT_LOG_REG. No distance from the cache to the program is relied on, as
 * either can move.
 */
#include "emit.h"

#define X86_DS		0x3e
#define X86_POP_MEM	0x8f

static u64 rip_operand(const struct spt_path_insn *orig)
{
	return spt_address_after(orig) + orig->insn.disp;
}

/* The offset in @orig of what follows its ModRM, SIB and displacement. */
static unsigned int operand_end(const struct spt_path_insn *orig)
{
	unsigned int at = orig->insn.modrm_off, mod = orig->insn.modrm >> 6;
	unsigned int base = orig->insn.modrm & 7;

	if (mod == 3)
		return at + 1;
	if (base == RM_SIB)
		base = orig->bytes[++at] & 7;
	return at + 1 + (mod == 1 ? 1 : mod == 2 || base == RM_RIP ? sizeof(u32) : 0);
}

/* Address the operand by its absolute address, if 32 bits will do. */
static bool emit_low_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	u64 operand = rip_operand(orig);
	u8 *modrm = a->pos + insn->modrm_off;

	/* That takes a SIB byte, in which the X bit would name an index. */
	if (!fits_s32(operand) || insn->len == SPT_INSN_MAX || insn->rex & SPT_REX_X ||
	    insn->encoding != SPT_LEGACY)
		return false;
	a->block->pinned = true;
	asm_copy_insn(a, orig);
	__builtin_memcpy(modrm + 6, orig->bytes + insn->modrm_off + 5, sizeof(u32));
	a->pos++;
	modrm[0] = MODRM(0, insn->modrm >> 3, RM_SIB);
	modrm[1] = SIB_ABSOLUTE;
	__builtin_memcpy(modrm + 2, &operand, sizeof(u32));
	return true;
}

/* LEA needs no access, and a MOV to or from RAX has a form with an address of 64 bits. */
static bool emit_long_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	enum spt_reg reg = (insn->modrm >> 3 & 7) | (insn->rex & SPT_REX_R ? 8 : 0);

	if (insn->encoding != SPT_LEGACY || insn->map || insn->addr_bytes != 8 ||
	    insn->flags & SPT_INSN_LOCK)
		return false;
	if (insn->opcode == X86_LEA && insn->op_bytes == 8) {
		asm_mov_address(a, reg, rip_operand(orig));
		return true;
	}
	if ((insn->opcode != X86_MOV_LOAD && insn->opcode != X86_MOV_STORE) || reg != SPT_RAX ||
	    insn->op_bytes < 4 || insn->seg != SPT_NO_REG)
		return false;
	ASM(a, insn->op_bytes == 8 ? X86_REX_W : X86_REX,
	    insn->opcode == X86_MOV_LOAD ? 0xa1 : 0xa3);
	spt_asm_address(a, rip_operand(orig));
	return true;
}

/*
 * The registers that could hold the address of @insn's operand. One of SPT_LOOKUP_REGS can stay
 * borrowed, and may be so already. No instruction with a ModRM operand in memory implies the
 * others.
 */
static unsigned int unused_regs(const struct spt_insn *insn)
{
	return (SPT_LOOKUP_REGS & ~spt_insn_regs_used(insn)) ?:
	       (BIT(SPT_RSI) | BIT(SPT_RDI)) & ~insn->regs;
}

static enum spt_reg borrow_unused(struct spt_asm *a, const struct spt_insn *insn)
{
	unsigned int unused = unused_regs(insn) ?: BIT(SPT_RBP);
	enum spt_reg reg = __builtin_ctz((unused & a->borrowed) ?: unused);

	asm_borrow(a, reg);
	return reg;
}

/* Copy @orig with 0(%reg) for its operand, and finish with @reg. */
static u8 *emit_with_base(struct spt_asm *a, const struct spt_path_insn *orig, enum spt_reg reg)
{
	const struct spt_insn *insn = &orig->insn;
	u8 *copy = a->pos;
	unsigned int i;

	asm_copy_insn(a, orig);
	a->pos = copy + insn->modrm_off;
	ASM_BYTES(a, MODRM(1, insn->modrm >> 3, reg), 0);
	for (i = operand_end(orig); i < insn->len; i++)
		ASM_BYTES(a, orig->bytes[i]);
	/* VEX, EVEX and XOP store the B bit inverted. */
	if (insn->rex & SPT_REX_B && insn->encoding == SPT_LEGACY)
		copy[insn->rex_off] &= ~SPT_REX_B;
	else if (insn->rex & SPT_REX_B)
		copy[insn->rex_off + 1] |= 0x20;
	asm_progress(a, SPT_AT_INSN, a->index + 1);
	/* A cold path does not know which registers its next instructions use. */
	if (!(BIT(reg) & SPT_LOOKUP_REGS) || a->block->tier == SPT_COLD)
		asm_give_back(a, reg);
	return copy;
}

/* An instruction with @opcode, @reg and the ModRM operand of @orig, which is not RIP-relative. */
static void emit_on_operand(struct spt_asm *a, const struct spt_path_insn *orig, u8 opcode,
			    enum spt_reg reg)
{
	const struct spt_insn *insn = &orig->insn;
	unsigned int i, end = operand_end(orig);

	asm_begin(a);
	if (insn->seg == SPT_FS)
		ASM_BYTES(a, X86_FS);
	if (insn->addr_bytes == 4)
		ASM_BYTES(a, X86_ADDR32);
	ASM_BYTES(a, X86_REX_W | (insn->rex & (SPT_REX_X | SPT_REX_B)), opcode,
		  MODRM(insn->modrm >> 6, reg, insn->modrm));
	for (i = insn->modrm_off + 1; i < end; i++)
		ASM_BYTES(a, orig->bytes[i]);
}

/* For any instruction with a GS prefix. The few that this refuses run in place. */
bool spt_can_emit_gs_operand(const struct spt_insn *insn)
{
	/* Strings, XLAT and the moves with an absolute address have no ModRM to change. */
	if (!(insn->flags & SPT_INSN_MEM))
		return insn->class != SPT_PLAIN ||
		       !(insn->flags & (SPT_INSN_LOAD | SPT_INSN_STORE));
	/* POP takes its address late, and some of map 2 have a second address. */
	if (insn->encoding == SPT_LEGACY &&
	    (insn->map ? insn->map == 2 && insn->opcode == 0xf8 : insn->opcode == X86_POP_MEM))
		return false;
	/* An index may be a vector or a stride, and a byte of displacement may be scaled. */
	if (insn->encoding != SPT_LEGACY && insn->map == 2 && (insn->modrm & 7) == RM_SIB &&
	    (insn->opcode == 0x4b || insn->opcode >= 0x90))
		return false;
	if (insn->encoding == SPT_EVEX && insn->modrm >> 6 == 1)
		return false;
	return insn->len < SPT_INSN_MAX && unused_regs(insn) &&
	       !(insn->flags & SPT_INSN_RIPREL && insn->addr_bytes == 4);
}

/* Put the linear address of an operand that is relative to GS into @reg, which is borrowed. */
static void emit_gs_address(struct spt_asm *a, const struct spt_path_insn *orig, enum spt_reg reg)
{
	if (orig->insn.flags & SPT_INSN_RIPREL)
		asm_mov_address(a, reg, rip_operand(orig));
	else
		emit_on_operand(a, orig, X86_LEA, reg);
	asm_borrow(a, SPT_RAX);
	spt_asm_slot(a, X86_MOV_LOAD, SPT_RAX, SPT_SLOT(gs_base));
	asm_add(a, reg, SPT_RAX);
	asm_give_back(a, SPT_RAX);
}

static bool is_prefix(u8 byte)
{
	return (byte & 0xf0) == X86_REX || (byte & 0xe7) == 0x26 || (byte & 0xfc) == X86_FS ||
	       byte == 0xf0 || (byte & 0xfe) == 0xf2;
}

static void emit_gs_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	enum spt_reg reg = borrow_unused(a, &orig->insn);
	u8 *copy;

	emit_gs_address(a, orig, reg);
	for (copy = emit_with_base(a, orig, reg); is_prefix(*copy); copy++)
		if (*copy == X86_FS || *copy == X86_GS || *copy == X86_ADDR32)
			*copy = X86_DS;
}

/* An instruction that is no branch. */
void spt_emit_plain(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	bool relative = insn->flags & SPT_INSN_RIPREL;

	if (insn->regs & BIT(SPT_LOG_REG) && a->log_reg != SPT_LOG_REG_NATIVE) {
		/* The program's old value need not be loaded just to be replaced. */
		if (!relative && insn->seg != SPT_GS && spt_insn_replaces(insn, SPT_LOG_REG)) {
			spt_asm_slot(a, X86_MOV_STORE, SPT_LOG_REG, SPT_SLOT(log));
			asm_copy_insn(a, orig);
			a->log_reg = SPT_LOG_REG_NATIVE;
			return;
		}
		spt_asm_swap_log_reg(a, SPT_LOG_REG_NATIVE);
	}
	if (unlikely(spt_uses_gs(insn))) {
		emit_gs_operand(a, orig);
	} else if (!relative) {
		asm_copy_insn(a, orig);
	} else if (!emit_low_operand(a, orig) && !emit_long_operand(a, orig)) {
		enum spt_reg reg = borrow_unused(a, insn);

		asm_mov_address(a, reg, rip_operand(orig));
		emit_with_base(a, orig, reg);
	}
}

/* Turn "jmp *operand" or "call *operand" into "mov operand, @reg", for RCX or RDX. */
void spt_emit_load_target(struct spt_asm *a, const struct spt_path_insn *orig, enum spt_reg reg)
{
	const struct spt_insn *insn = &orig->insn;

	if (unlikely(spt_uses_gs(insn))) {
		emit_gs_address(a, orig, reg);
		asm_begin(a);
	} else if (insn->flags & SPT_INSN_RIPREL) {
		asm_mov_address(a, reg, rip_operand(orig));
		asm_begin(a);
		if (insn->seg == SPT_FS)
			ASM_BYTES(a, X86_FS);
		if (insn->addr_bytes == 4)
			ASM_BYTES(a, X86_ADDR32);
	} else {
		emit_on_operand(a, orig, X86_MOV_LOAD, reg);
		return;
	}
	ASM_BYTES(a, X86_REX_W, X86_MOV_LOAD, MODRM(0, reg, reg));
}
