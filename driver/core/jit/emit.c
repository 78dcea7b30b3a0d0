// SPDX-License-Identifier: GPL-2.0
/* Writes the code of a block's path, up to the exit at its end. */
#include "asm.h"

/* @edges are those written so far. A @twin makes none, and leaves by those of its block. */
struct emitter {
	struct spt_asm a;
	const struct spt_path *path;
	struct spt_block *block;
	unsigned int edges;
	bool twin;
};

static void emit_push_return(struct spt_asm *a, const struct spt_path_insn *call)
{
	u64 address = spt_address_after(call);

	if (fits_s32(address))
		asm_insn(a, 0x68 | address << 8, 5);		/* push $x */
	else
		spt_asm_use_constant(a, 0x35ff, address);	/* push x(%rip) */
}

/* Set @to to the difference between @width bytes at @address and @value, with no sign. */
static void emit_difference(struct spt_asm *a, enum spt_reg to, u64 address, u32 value,
			    unsigned int width)
{
	if (width == 4 && fits_s32(address - (asm_address(a) + 6))) {
		asm_insn(a, 0x058b, 2);				/* mov x(%rip), %eax */
		asm_relative(a, address, 0);
	} else {						/* movabs x, %eax, %ax or %al */
		asm_insn(a, width == 4 ? 0xa1 : width == 2 ? 0xa166 : 0xa0, width == 2 ? 2 : 1);
		asm_bytes(a, address, 8);
	}
	if (width < 4)
		asm_insn(a, width == 2 ? 0xc0b70f : 0xc0b60f, 3);	/* movzx to %eax */
	asm_lea(a, 0, to, SPT_RAX, -value);
}

/* What follows a store may have been changed by it, and what follows a jump is elsewhere. */
static bool ends_check(const struct spt_path_insn *orig)
{
	return orig->taken || orig->insn.class == SPT_RET || orig->insn.flags & SPT_INSN_STORE;
}

/*
 * Trap unless the original still has the bytes that were copied, from instruction @first on.
 * Differences of 32 bits cannot cancel out in a sum of 64, so one branch will do for all.
 */
static void emit_original_check(struct spt_asm *a, const struct spt_path *path, unsigned int first)
{
	unsigned int i = first, size = 0, width;
	u8 bytes[SPT_MAX_CHECKED_BYTES];

	do {
		if (size + path->insns[i].insn.len > sizeof(bytes)) {
			a->overflow = true;
			return;
		}
		memcpy(bytes + size, path->insns[i].bytes, path->insns[i].insn.len);
		size += path->insns[i].insn.len;
	} while (!ends_check(&path->insns[i]) && ++i < path->nr);
	width = size >= 4 ? 4 : size >= 2 ? 2 : 1;

	asm_borrow(a, SPT_RAX);
	asm_borrow(a, SPT_RCX);
	for (i = 0; i < size; i += width) {
		/* The last load overlaps, so as not to run into the next page. */
		unsigned int at = i + width > size ? size - width : i;
		u32 value = 0;

		memcpy(&value, bytes + at, width);
		emit_difference(a, i ? SPT_RAX : SPT_RCX, path->insns[first].ip + at, value, width);
		if (i)
			asm_add_to_rcx(a, SPT_RAX);
	}
	asm_insn(a, X86_JRCXZ | 1 << 8, 2);
	asm_insn(a, X86_INT3, 1);
	asm_give_back(a, SPT_RCX);
	asm_give_back(a, SPT_RAX);
}

static u64 rip_operand(const struct spt_path_insn *orig)
{
	return spt_address_after(orig) + orig->insn.disp;
}

/* Returns the copy, for the caller to patch. */
static u8 *copy_insn(struct spt_asm *a, const struct spt_path_insn *orig)
{
	u8 *copy;

	asm_begin(a);
	asm_check_room(a);
	copy = a->pos;
	__builtin_memcpy(copy, orig->bytes, SPT_INSN_MAX);
	a->pos += orig->insn.len;
	return copy;
}

/* Address the operand from the copy, or by its absolute address, if 32 bits will do. */
static bool emit_near_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	u64 operand = rip_operand(orig), distance = operand - (asm_address(a) + insn->len);
	u8 *modrm;

	if (fits_s32(distance)) {
		modrm = copy_insn(a, orig) + insn->modrm_off;
		memcpy(modrm + 1, &distance, 4);
		return true;
	}
	/* That takes a SIB byte, in which the X bit would name an index. */
	if (!fits_s32(operand) || insn->len == SPT_INSN_MAX || insn->rex & SPT_REX_X ||
	    insn->encoding != SPT_LEGACY)
		return false;
	modrm = copy_insn(a, orig) + insn->modrm_off;
	memmove(modrm + 2, modrm + 1, a->pos++ - (modrm + 1));
	modrm[0] = (insn->modrm & 0x38) | 4;
	modrm[1] = 0x25;
	memcpy(modrm + 2, &operand, 4);
	return true;
}

/* LEA needs no access, and a MOV to or from RAX has a form with an address of 64 bits. */
static bool emit_long_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	enum spt_reg reg = (insn->modrm >> 3 & 7) | (insn->rex & SPT_REX_R ? 8 : 0);
	u8 moffs = insn->opcode == X86_MOV_LOAD ? 0xa1 : 0xa3;

	if (insn->encoding != SPT_LEGACY || insn->map || insn->addr_bytes != 8 ||
	    insn->flags & SPT_INSN_LOCK)
		return false;
	if (insn->opcode == X86_LEA && insn->op_bytes == 8) {
		asm_mov_imm(a, reg, rip_operand(orig));
		return true;
	}
	if ((insn->opcode != X86_MOV_LOAD && insn->opcode != X86_MOV_STORE) || reg != SPT_RAX ||
	    insn->op_bytes < 4 || insn->seg != SPT_NO_REG)
		return false;
	asm_insn(a, (insn->op_bytes == 8 ? X86_REX_W : X86_REX) | moffs << 8, 2);
	asm_bytes(a, rip_operand(orig), 8);
	return true;
}

/*
 * A register for the address of @insn's operand. One of SPT_LOOKUP_REGS can stay borrowed, and
 * may be so already. No instruction with a ModRM operand in memory implies the other three.
 */
static enum spt_reg spare_reg(const struct spt_asm *a, const struct spt_insn *insn)
{
	unsigned int unused = SPT_LOOKUP_REGS & ~spt_insn_regs_used(insn);

	if (unused)
		return __builtin_ctz(unused & a->state.borrowed ?: unused);
	return !(insn->regs & BIT(SPT_RSI)) ? SPT_RSI : !(insn->regs & BIT(SPT_RDI)) ? SPT_RDI : SPT_RBP;
}

/* Address any other operand as 0(%reg), which has the same length. */
static void emit_far_operand(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	enum spt_reg reg = spare_reg(a, insn);
	u8 *copy;

	asm_borrow(a, reg);
	asm_mov_imm(a, reg, rip_operand(orig));
	copy = copy_insn(a, orig);
	copy[insn->modrm_off] = 0x80 | (insn->modrm & 0x38) | reg;
	memset(copy + insn->modrm_off + 1, 0, 4);
	/* The B bit meant nothing until now. VEX, EVEX and XOP store it inverted. */
	if (insn->rex & SPT_REX_B && insn->encoding == SPT_LEGACY)
		copy[insn->rex_off] &= ~SPT_REX_B;
	else if (insn->rex & SPT_REX_B)
		copy[insn->rex_off + 1] |= 0x20;
	a->state.index++;
	if (!(BIT(reg) & SPT_LOOKUP_REGS))
		asm_give_back(a, reg);
}

/* An instruction that is no branch. */
static void emit_plain(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	bool relative = insn->flags & SPT_INSN_RIPREL;

	if (insn->regs & BIT(SPT_LOG_REG) && !a->state.native_log_reg) {
		/* The program's old value need not be loaded just to be replaced. */
		if (!relative && spt_insn_replaces(insn, SPT_LOG_REG)) {
			asm_mov_slot(a, X86_MOV_STORE, SPT_LOG_REG, asm_slot(a, log));
			copy_insn(a, orig);
			a->state.native_log_reg = true;
			return;
		}
		asm_swap_log_reg(a, true);
	}
	if (!relative)
		copy_insn(a, orig);
	else if (!emit_near_operand(a, orig) && !emit_long_operand(a, orig))
		emit_far_operand(a, orig);
}

/* Turn "jmp *operand" or "call *operand" into "mov operand, @reg", for RCX or RDX. */
static void emit_load_target(struct spt_asm *a, const struct spt_path_insn *orig, enum spt_reg reg)
{
	const struct spt_insn *insn = &orig->insn;
	bool relative = insn->flags & SPT_INSN_RIPREL;
	unsigned int i;

	if (relative && insn->seg == SPT_NO_REG && insn->addr_bytes == 8 &&
	    fits_s32(rip_operand(orig) - (asm_address(a) + 7))) {
		asm_mov_slot(a, X86_MOV_LOAD, reg, rip_operand(orig));
		return;
	}
	if (relative)
		asm_mov_imm(a, reg, rip_operand(orig));
	asm_begin(a);
	if (insn->seg == SPT_FS || insn->seg == SPT_GS)
		asm_bytes(a, insn->seg == SPT_FS ? 0x64 : 0x65, 1);
	if (insn->addr_bytes == 4)
		asm_bytes(a, 0x67, 1);
	if (relative) {
		asm_bytes(a, X86_REX_W | X86_MOV_LOAD << 8 | (reg << 3 | reg) << 16, 3);
		return;
	}
	asm_bytes(a, (X86_REX_W | (insn->rex & (SPT_REX_X | SPT_REX_B))) | X86_MOV_LOAD << 8 |
		  ((insn->modrm & 0xc7) | reg << 3) << 16, 3);
	for (i = insn->modrm_off + 1; i < insn->len; i++)
		asm_bytes(a, orig->bytes[i], 1);
}

/* mov (%rsp), @reg */
static void emit_load_return(struct spt_asm *a, enum spt_reg reg)
{
	asm_insn(a, 0x24048b48 | reg << 19, 4);
}

static void emit_pop_target(struct spt_asm *a, const struct spt_insn *ret)
{
	if (!ret->imm) {
		asm_insn(a, 0x58 | SPT_TARGET_REG, 1);		/* pop */
		return;
	}
	emit_load_return(a, SPT_TARGET_REG);
	asm_insn(a, 0x24a48d48, 4);				/* lea x(%rsp), %rsp */
	asm_bytes(a, sizeof(u64) + ret->imm, 4);
}

static struct spt_edge *add_edge(struct emitter *e, enum spt_edge_kind kind, unsigned int nr_insns,
				 u64 target)
{
	struct spt_cache *cache = e->a.cache;
	struct spt_edge *edge;

	e->edges++;
	if (e->twin)
		return spt_edge(cache, e->block->edges + e->edges - 1);
	if (unlikely(e->block->nr_edges == SPT_MAX_EXITS)) {
		e->a.overflow = true;
	} else {
		e->block->nr_edges++;
		cache->edges.nr++;
	}
	edge = spt_edge(cache, cache->edges.nr - 1);
	*edge = (struct spt_edge){
		.target = target,
		.block = e->a.piece->block,
		.nr_insns = nr_insns,
		.kind = kind,
	};
	return edge;
}

static void emit_branch(struct spt_asm *a, u16 opcode, unsigned int size, u32 offset)
{
	asm_insn(a, opcode, size);
	asm_relative(a, spt_code_address(a->cache, offset), 0);
}

/* A twin branches to the same branch in its block, which then goes the same way. */
static void emit_branch_off(struct emitter *e, struct spt_edge *edge, u16 opcode, unsigned int size)
{
	if (e->twin)
		emit_branch(&e->a, opcode, size, edge->jump - sizeof(s32) - size);
	else
		spt_asm_branch_off(&e->a, edge, opcode, size);
}

/*
 * Make RCX zero if it is @value, and else anything else. LEA has only 32 bits to add, so the
 * halves change places.
 */
static void emit_compare_rcx(struct spt_asm *a, u64 value)
{
	s32 low = -value;
	u64 rest = __builtin_bswap64(value + low);

	asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, low);
	if (rest)
		asm_insn(a, 0xc90f48, 3);			/* bswap %rcx */
	while (rest) {
		u64 part = min(rest, BIT_ULL(31));

		asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, -part);
		rest -= part;
	}
}

/* Leave the path before the branch @orig, unless that is going to @expected. */
static void emit_bet(struct emitter *e, const struct spt_path_insn *orig, u64 expected)
{
	struct spt_edge *edge = add_edge(e, SPT_EDGE_BET, orig - e->path->insns, orig->ip);
	struct spt_asm *a = &e->a;

	asm_borrow(a, SPT_RCX);
	if (orig->insn.class == SPT_RET)
		emit_load_return(a, SPT_RCX);
	else
		emit_load_target(a, orig, SPT_RCX);
	emit_compare_rcx(a, expected);
	asm_insn(a, X86_JRCXZ | X86_JMP_SIZE << 8, 2);
	emit_branch_off(e, edge, X86_JMP, 1);
}

static void emit_conditional(struct emitter *e, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct spt_asm *a = &e->a;
	struct spt_edge *edge = add_edge(e, SPT_EDGE_SIDE, a->state.index + 1,
					 spt_address_after(orig) + (orig->taken ? 0 : insn->imm));

	if (insn->class == SPT_JCC) {
		emit_branch_off(e, edge, 0x0f | (0x80 | ((insn->opcode & 0xf) ^ orig->taken)) << 8, 2);
		return;
	}
	/* LOOP and JRCXZ have no near form and no opposite. */
	asm_begin(a);
	if (insn->addr_bytes == 4)
		asm_bytes(a, 0x67, 1);
	asm_bytes(a, insn->opcode | 2 << 8, 2);
	/* The jump over the exit belongs to the next instruction, but is no place to resume at. */
	asm_progress(a, SPT_AT_INSN, edge->nr_insns);
	a->state.in_leaf = true;
	asm_insn(a, X86_JMP_SHORT | X86_JMP_SIZE << 8, 2);
	asm_progress(a, SPT_AT_EXIT, e->edges - 1);
	emit_branch_off(e, edge, X86_JMP, 1);
}

/* Give back what @insn needs of SPT_LOOKUP_REGS. Returns those that it sets anew. */
static unsigned int provide_regs(struct spt_asm *a, const struct spt_insn *insn)
{
	unsigned int replaced = 0;

	if (!a->state.borrowed)
		return 0;
	/* A far operand takes code after the instruction, whose mark would be wrong. */
	if (!(insn->flags & SPT_INSN_RIPREL))
		replaced = spt_insn_replaces(insn, SPT_RCX) << SPT_RCX |
			   spt_insn_replaces(insn, SPT_TARGET_REG) << SPT_TARGET_REG;
	asm_give_back_some(a, spt_insn_regs_used(insn) & ~replaced);
	return replaced;
}

/* An instruction after which the path goes on at @next. */
static void emit_insn(struct emitter *e, const struct spt_path_insn *orig, u64 next)
{
	const struct spt_insn *insn = &orig->insn;

	switch (insn->class) {
	case SPT_JCC:
	case SPT_LOOP:
		emit_conditional(e, orig);
		break;
	case SPT_CALL_INDIRECT:
		emit_bet(e, orig, next);
		fallthrough;
	case SPT_CALL:
		emit_push_return(&e->a, orig);
		break;
	case SPT_RET:
		if (!orig->certain)
			emit_bet(e, orig, next);
		asm_insn(&e->a, 0x0824648d48, 5);		/* lea 8(%rsp), %rsp */
		break;
	case SPT_JMP_INDIRECT:
		emit_bet(e, orig, next);
		break;
	case SPT_JMP:
		break;
	default:
		emit_plain(&e->a, orig);
	}
}

/* Do all of the branch @orig but the jump, whose target goes to SPT_TARGET_REG. */
static void emit_indirect(struct spt_asm *a, const struct spt_path_insn *orig)
{
	if (orig->insn.regs & BIT(SPT_LOG_REG))
		asm_swap_log_reg(a, true);
	asm_borrow(a, SPT_TARGET_REG);
	if (orig->insn.class == SPT_RET)
		emit_pop_target(a, &orig->insn);
	else
		emit_load_target(a, orig, SPT_TARGET_REG);
	if (orig->insn.class == SPT_CALL_INDIRECT)
		emit_push_return(a, orig);
}

static s64 popped_by(const struct spt_insn *branch)
{
	if (branch->class == SPT_RET)
		return sizeof(u64) + branch->imm;
	return branch->class == SPT_CALL_INDIRECT ? -(s64)sizeof(u64) : 0;
}

static void emit_end(struct emitter *e)
{
	const struct spt_path *path = e->path;
	const struct spt_path_insn *last = path->nr ? &path->insns[path->nr - 1] : NULL;
	struct spt_edge *edge = add_edge(e, (enum spt_edge_kind)path->end, path->nr, path->end_ip);
	const struct spt_exit *exit;

	edge->after_clock = last && last->insn.class == SPT_RDTSC;
	exit = spt_summarize_exit(e->a.cache, edge);
	if (path->end == SPT_END_INDIRECT) {
		edge->popped = popped_by(&last->insn);
		spt_asm_log_time(&e->a, exit);
		emit_indirect(&e->a, last);
	}
	spt_asm_exit(&e->a, edge, exit);
}

/* All but an indirect branch at the end. */
static void emit_path(struct emitter *e)
{
	const struct spt_path *path = e->path;
	unsigned int i;

	for (i = 0; i < path->nr; i++) {
		const struct spt_path_insn *orig = &path->insns[i];
		bool last = i == path->nr - 1;
		unsigned int replaced;

		asm_progress(&e->a, SPT_AT_INSN, i);
		e->a.state.in_leaf = orig->in_leaf;
		if (path->checked && (!i || ends_check(orig - 1)))
			emit_original_check(&e->a, path, i);
		if (e->twin)
			spt_countdown_emit_check(&e->a, spt_block_insns(e->a.cache, e->block)[i].insn);
		replaced = provide_regs(&e->a, &orig->insn);
		if (!last || path->end != SPT_END_INDIRECT)
			emit_insn(e, orig, last ? path->end_ip : orig[1].ip);
		e->a.state.borrowed &= ~replaced;
	}
}

/* See countdown.c. The block jumps to it from before @jump, and gets the thread back at @end. */
static bool emit_twin(struct spt_cache *cache, u32 index, const struct spt_path *path, u32 jump,
		      u32 end)
{
	struct emitter e = { .path = path, .block = spt_block(cache, index), .twin = true };
	s32 distance = cache->code_used - jump;

	__builtin_memcpy(spt_code(cache, jump - sizeof(distance)), &distance, sizeof(distance));
	spt_asm_start(&e.a, cache, index);
	e.a.state.borrowed = spt_config_borrowed(&cache->config, path->entry);
	emit_path(&e);
	if (path->end != SPT_END_INDIRECT)
		asm_progress(&e.a, SPT_AT_INSN, path->nr);
	if (path->end == SPT_END_SYSCALL)
		spt_countdown_emit_check(&e.a, SPT_SYSCALL_INSN);
	emit_branch(&e.a, X86_JMP, 1, end);
	return spt_asm_finish(&e.a);
}

/**
 * spt_emit_block() - write a block's code, marks and edges, and the exit at its end
 * @cache: with room reserved, in an island too
 * @index: of the block, from spt_summarize_path()
 * @path: its instructions
 *
 * Context: Under spt_cache_translate().
 * Return: false if that room was not enough. The cache must then be emptied.
 */
bool spt_emit_block(struct spt_cache *cache, u32 index, const struct spt_path *path)
{
	struct emitter e = { .path = path, .block = spt_block(cache, index) };
	u32 to_twin = 0, end;

	e.block->code = cache->code_used;
	e.block->piece = cache->pieces.nr;
	e.block->edges = cache->edges.nr;
	spt_asm_start(&e.a, cache, index);
	e.a.state.borrowed = spt_config_borrowed(&cache->config, path->entry);
	if (cache->config.countdown)
		to_twin = spt_countdown_emit_entry(&e.a);
	emit_path(&e);
	end = asm_offset(&e.a);
	emit_end(&e);
	return spt_asm_finish(&e.a) && (!to_twin || emit_twin(cache, index, path, to_twin, end));
}
