// SPDX-License-Identifier: GPL-2.0
/* Writes the code of a block's path, up to the exit at its end. */
#include "countdown.h"
#include "emit.h"

/* @edges are those written so far. A countdown copy makes none, and leaves by its block's. */
struct emitter {
	struct spt_asm a;
	const struct spt_path *path;
	unsigned int edges;
	bool countdown_copy;
};

static void emit_push_return(struct spt_asm *a, const struct spt_path_insn *call)
{
	u64 address = spt_address_after(call);

	if (!fits_s32(address)) {
		spt_asm_use_constant(a, 0xff, 6, address);	/* push x(%rip) */
		return;
	}
	a->block->pinned = true;
	ASM(a, 0x68);						/* push $x */
	asm_u32(a, address);
}

/* Set @to to the difference between @width bytes at @address and @value, with no sign. */
static void emit_difference(struct spt_asm *a, enum spt_reg to, u64 address, u32 value,
			    unsigned int width)
{
	if (width == 2)
		ASM(a, 0x66, 0xa1);				/* movabs x, %ax */
	else
		ASM(a, width == 4 ? 0xa1 : 0xa0);		/* movabs x, %eax or %al */
	asm_u64(a, address);
	if (width < 4)
		ASM(a, 0x0f, width == 2 ? 0xb7 : 0xb6, 0xc0);	/* movzx to %eax */
	asm_lea(a, X86_REX, to, SPT_RAX, -value);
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
static void emit_check(struct spt_asm *a, const struct spt_path *path, unsigned int first)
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
			asm_add(a, SPT_RCX, SPT_RAX);
	}
	ASM(a, X86_JRCXZ, 1);
	asm_progress(a, SPT_AT_CHANGE_TRAP, first);
	ASM(a, X86_INT3);
	asm_progress(a, SPT_AT_INSN, first);
	asm_give_back(a, SPT_RCX);
	asm_give_back(a, SPT_RAX);
}

/* mov (%rsp), @reg */
static void emit_load_return(struct spt_asm *a, enum spt_reg reg)
{
	ASM(a, X86_REX_W, X86_MOV_LOAD, MODRM(0, reg, RM_SIB), 0x24);
}

static void emit_pop_target(struct spt_asm *a, const struct spt_insn *ret)
{
	if (!ret->imm) {
		ASM(a, 0x58 | SPT_TARGET_REG);			/* pop */
		return;
	}
	emit_load_return(a, SPT_TARGET_REG);
	ASM(a, X86_REX_W, X86_LEA, 0xa4, 0x24);			/* lea x(%rsp), %rsp */
	asm_u32(a, sizeof(u64) + ret->imm);
}

static struct spt_edge *add_edge(struct emitter *e, enum spt_edge_kind kind, unsigned int nr_insns,
				 s64 distance)
{
	struct spt_block *block = e->a.block;
	struct spt_tier *tier = e->a.tier;
	struct spt_edge *edge;

	if (unlikely(e->edges > e->path->nr_sides))
		e->a.overflow = true;
	else
		e->edges++;
	edge = spt_edge(tier, block->edges + e->edges - 1);
	if (!e->countdown_copy)
		*edge = (struct spt_edge){
			.distance = distance,
			.tier = block->tier,
			.nr_insns = nr_insns,
			.kind = kind,
			.block = tier->blocks.nr,
		};
	return edge;
}

/*
 * The branch of a side or a guard: a JMP, or the near Jcc with the second byte @jcc. At first it
 * leads to the edge's INT3. A countdown copy goes to the same branch in its block instead, which
 * then goes the same way.
 */
static void emit_branch_off(struct emitter *e, struct spt_edge *edge, u8 jcc)
{
	unsigned int opcode_size = jcc ? 2 : 1;
	struct spt_asm *a = &e->a;
	const struct spt_pool *pool = &a->tier->pool;

	spt_asm_align_patch(a, opcode_size, sizeof(u32));
	if (jcc)
		ASM_BYTES(a, 0x0f, jcc);
	else
		ASM_BYTES(a, X86_JMP);
	if (e->countdown_copy) {
		asm_relative(a, edge->jump - sizeof(u32) - opcode_size);
		return;
	}
	asm_relative(a, pool->code + (edge - spt_edge(a->tier, pool->first_edge)));
	edge->jump = asm_offset(a);
	if (a->borrowed || a->log_reg) {
		edge->rcx_borrowed = a->borrowed >> SPT_RCX & 1;
		edge->target_borrowed = a->borrowed >> SPT_TARGET_REG & 1;
		edge->native_log_reg = a->log_reg == SPT_LOG_REG_NATIVE;
	}
}

/* The JMP of @edge, which the short branch that was just written skips. */
static void emit_skipped_branch_off(struct emitter *e, struct spt_edge *edge)
{
	u8 *start = e->a.pos;

	emit_branch_off(e, edge, 0);
	start[-1] = e->a.pos - start;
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
		ASM(a, 0x48, 0x0f, 0xc9);			/* bswap %rcx */
	while (rest) {
		u64 part = min(rest, BIT_ULL(31));

		asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, -part);
		rest -= part;
	}
}

/* Leave the path before the branch @orig, unless that is going to @expected. */
static void emit_guard(struct emitter *e, const struct spt_path_insn *orig, u64 expected)
{
	const struct spt_path *path = e->path;
	struct spt_asm *a = &e->a;
	struct spt_edge *edge;

	edge = add_edge(e, SPT_EDGE_GUARD, orig - path->insns, orig->ip - path->ip);
	asm_borrow(a, SPT_RCX);
	if (orig->insn.class == SPT_RET)
		emit_load_return(a, SPT_RCX);
	else
		spt_emit_load_target(a, orig, SPT_RCX);
	emit_compare_rcx(a, expected);
	ASM(a, X86_JRCXZ, 0);
	emit_skipped_branch_off(e, edge);
}

static void emit_conditional(struct emitter *e, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	u64 target = spt_address_after(orig) + (orig->taken ? 0 : insn->imm);
	struct spt_asm *a = &e->a;
	struct spt_edge *edge = add_edge(e, SPT_EDGE_SIDE, a->index + 1, target - e->path->ip);

	if (insn->class == SPT_JCC) {
		emit_branch_off(e, edge, 0x80 | ((insn->opcode & 0xf) ^ orig->taken));
		return;
	}
	/* LOOP and JRCXZ have no near form and no opposite. */
	if (insn->addr_bytes == 4)
		ASM(a, X86_ADDR32, insn->opcode, 2);
	else
		ASM(a, insn->opcode, 2);
	/* The jump over the exit belongs to the next instruction. */
	asm_progress(a, SPT_AT_INSN, edge->nr_insns);
	a->resumable = false;
	ASM(a, X86_JMP_SHORT, 0);
	asm_progress(a, SPT_AT_EXIT, e->edges - 1);
	emit_skipped_branch_off(e, edge);
}

/* Give back what @insn needs of SPT_LOOKUP_REGS. Returns those that it sets anew. */
static unsigned int provide_regs(struct spt_asm *a, const struct spt_insn *insn)
{
	unsigned int replaced = 0;

	if (!a->borrowed)
		return 0;
	/* A changed operand takes code after the instruction, whose mark would be wrong. */
	if (!(insn->flags & SPT_INSN_RIPREL) && insn->seg != SPT_GS)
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
		emit_guard(e, orig, next);
		fallthrough;
	case SPT_CALL:
		emit_push_return(&e->a, orig);
		break;
	case SPT_RET:
		if (!orig->certain)
			emit_guard(e, orig, next);
		ASM(&e->a, 0x48, X86_LEA, 0x64, 0x24, 8);	/* lea 8(%rsp), %rsp */
		break;
	case SPT_JMP_INDIRECT:
		emit_guard(e, orig, next);
		break;
	case SPT_JMP:
		break;
	default:
		spt_emit_plain(&e->a, orig);
	}
}

/* Do all of the branch @orig but the jump, whose target goes to SPT_TARGET_REG. */
static void emit_indirect(struct spt_asm *a, const struct spt_path_insn *orig)
{
	if (orig->insn.regs & BIT(SPT_LOG_REG))
		asm_need_log_reg(a, SPT_LOG_REG_NATIVE);
	asm_borrow(a, SPT_TARGET_REG);
	if (orig->insn.class == SPT_RET)
		emit_pop_target(a, &orig->insn);
	else
		spt_emit_load_target(a, orig, SPT_TARGET_REG);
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
	bool indirect = path->end == SPT_EDGE_INDIRECT;
	struct spt_record record;
	struct spt_edge *edge;

	edge = add_edge(e, path->end, path->nr,
			indirect ? popped_by(&last->insn) : path->end_ip - path->ip);
	if (last && last->insn.class == SPT_RDTSC)
		edge->after_clock = true;
	e->a.block->nr_edges = e->edges;
	e->a.tier->edges.nr += e->edges;
	spt_exit_create(&e->a, edge, &record);
	if (indirect) {
		spt_emit_time(&e->a, &record);
		emit_indirect(&e->a, last);
	}
	spt_emit_exit(&e->a, edge, &record);
}

/*
 * Copy the instructions from number @i on that need nothing else, under one mark. Returns the
 * index of the first that is left.
 */
static unsigned int emit_copies(struct emitter *e, unsigned int i)
{
	const struct spt_path_insn *orig = &e->path->insns[i], *end = e->path->insns + e->path->nr;
	bool in_leaf = orig->in_leaf;
	struct spt_asm *a = &e->a;
	u8 *pos = a->pos;

	a->resumable = !in_leaf;
	asm_progress(a, SPT_AT_COPIES, i);
	asm_begin(a);
	do {
		__builtin_memcpy(pos, orig->bytes, SPT_INSN_BUFFER);
		pos += orig->insn.len;
		i++;
	} while (++orig < end && orig->verbatim && orig->in_leaf == in_leaf &&
		 !(a->borrowed && a->borrowed & spt_insn_regs_used(&orig->insn)));
	a->pos = pos;
	return i;
}

static void emit_other(struct emitter *e, unsigned int i)
{
	const struct spt_path *path = e->path;
	const struct spt_path_insn *orig = &path->insns[i];
	bool last = i == path->nr - 1;
	struct spt_asm *a = &e->a;
	bool implied = a->progress == SPT_AT_COPIES && a->resumable != orig->in_leaf &&
		       orig->insn.class >= SPT_JCC && orig->insn.class <= SPT_RET;
	unsigned int replaced;

	/* A debugger or a signal handler may change a return address that a leaf does not read. */
	a->resumable = !orig->in_leaf;
	asm_progress(a, SPT_AT_INSN, i);
	if (implied)
		a->need = SPT_MARK_IMPLIED;
	if (path->checked && (!i || ends_check(orig - 1)))
		emit_check(a, path, i);
	if (e->countdown_copy)
		spt_countdown_emit_check(a, spt_insn_counts(path->records[i]));
	replaced = provide_regs(a, &orig->insn);
	if (!last || path->end != SPT_EDGE_INDIRECT)
		emit_insn(e, orig, last ? path->end_ip : orig[1].ip);
	a->borrowed &= ~replaced;
}

/* All but an indirect branch at the end. */
static void emit_path(struct emitter *e)
{
	const struct spt_path *path = e->path;
	struct spt_asm *a = &e->a;
	unsigned int i = 0;

	while (i < path->nr) {
		const struct spt_path_insn *orig = &path->insns[i];

		if (orig->verbatim && !e->countdown_copy &&
		    !(a->borrowed && a->borrowed & spt_insn_regs_used(&orig->insn)))
			i = emit_copies(e, i);
		else
			emit_other(e, i++);
		if (unlikely(a->pos - a->start > SPT_MAX_FRAGMENT)) {
			a->overflow = true;
			a->pos = a->start;
		}
	}
}

static void start_emitter(struct emitter *e, struct spt_cache *cache, struct spt_block *block)
{
	spt_asm_start(&e->a, cache, block);
	e->a.borrowed = block->entry & SPT_ENTRY_LOOKUP ? SPT_LOOKUP_REGS : cache->format.borrowed;
}

/* See countdown.c. The block jumps to it from before @jump, and gets the thread back at @end. */
static bool emit_countdown_copy(struct spt_cache *cache, struct spt_block *block,
				const struct spt_path *path, u32 jump, u32 end)
{
	struct emitter e = { .path = path, .countdown_copy = true };
	s32 distance = cache->tiers[block->tier].code_used - jump;

	memcpy(spt_area(cache, jump - sizeof(distance)), &distance, sizeof(distance));
	start_emitter(&e, cache, block);
	emit_path(&e);
	if (path->end != SPT_EDGE_INDIRECT)
		asm_progress(&e.a, SPT_AT_INSN, path->nr);
	if (path->end == SPT_EDGE_SYSCALL)
		spt_countdown_emit_check(&e.a, SPT_SYSCALL_INSN.counts);
	asm_jump(&e.a, end);
	return spt_asm_finish(&e.a);
}

/*
 * Write the code, marks and edges of @block, which is the one past the end of its tier, and the
 * exit at its end. Returns false if the room was not enough.
 */
bool spt_emit_block(struct spt_cache *cache, struct spt_block *block, const struct spt_path *path)
{
	struct emitter e = { .path = path };
	u32 to_copy = 0, end;

	start_emitter(&e, cache, block);
	block->code = e.a.tier->code_used;
	block->edges = e.a.tier->edges.nr;
	if (cache->config.countdown)
		to_copy = spt_countdown_emit_entry(&e.a);
	emit_path(&e);
	end = asm_offset(&e.a);
	emit_end(&e);
	return spt_asm_finish(&e.a) &&
	       (!to_copy || emit_countdown_copy(cache, block, path, to_copy, end));
}
