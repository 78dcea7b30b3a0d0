// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a block's code. In order: its constants, the check that indirect
 * branches land on, the path, and a stub for each branch off the path.
 */
#include "asm.h"

#define INT3_JUMP	0xccccccccccULL

/* A jump to a stub that is not written yet. */
struct side_jump {
	u8 *end;
	struct spt_exit *exit;
	bool native_log_reg;
};

struct emitter {
	struct spt_asm a;
	const struct spt_path *path;
	u64 next_constant;
	unsigned int nr_sides;
	struct side_jump sides[SPT_MAX_SIDES];
};

static bool is_call(const struct spt_insn *insn)
{
	return insn->class == SPT_CALL || insn->class == SPT_CALL_INDIRECT;
}

static bool fits_s32(u64 value)
{
	return value == (u64)(s32)value;
}

static u64 address_after(const struct spt_path_insn *orig)
{
	return orig->ip + orig->insn.len;
}

static void set_progress(struct spt_asm *a, enum spt_progress progress, unsigned int index)
{
	a->state.progress = progress;
	a->state.index = index;
}

static void at_exit(struct spt_asm *a, const struct spt_exit *exit)
{
	set_progress(a, SPT_AT_EXIT, exit - spt_exit(a->cache, a->block->exits));
}

/* Return addresses, then the system call's address: in the order of their use. */
static void emit_constants(struct emitter *e)
{
	const struct spt_path *path = e->path;
	unsigned int i;

	e->next_constant = asm_address(&e->a);
	for (i = 0; i < path->nr; i++)
		if (is_call(&path->insns[i].insn) && !fits_s32(address_after(&path->insns[i])))
			asm_bytes(&e->a, address_after(&path->insns[i]), 8);
	if (path->end == SPT_END_SYSCALL)
		asm_bytes(&e->a, path->end_ip, 8);

	while ((asm_offset(&e->a) + SPT_CHECK_SIZE) % 16 && !e->a.overflow)
		asm_bytes(&e->a, X86_INT3, 1);
}

static void use_constant(struct emitter *e, u16 opcode)
{
	asm_insn(&e->a, opcode, 2);
	asm_relative(&e->a, e->next_constant, 0);
	e->next_constant += sizeof(u64);
}

static void emit_push_return(struct emitter *e, const struct spt_path_insn *call)
{
	if (fits_s32(address_after(call)))
		asm_insn(&e->a, 0x68 | address_after(call) << 8, 5);	/* push $x */
	else
		use_constant(e, 0x35ff);				/* push x(%rip) */
}

static void emit_target_check(struct spt_asm *a)
{
	a->state.borrowed = BIT(SPT_RAX) | BIT(SPT_RCX);
	set_progress(a, SPT_IN_LOOKUP, 0);
	asm_skip_if_rax(a, a->block->ip, X86_JMP_SIZE);
	asm_insn(a, INT3_JUMP, X86_JMP_SIZE);

	set_progress(a, SPT_AT_INSN, 0);
	asm_give_back(a, SPT_RCX);
	asm_give_back(a, SPT_RAX);
	WARN_ON_ONCE(asm_offset(a) - a->block->code != SPT_CHECK_SIZE);
}

/* Trap unless the original still has the bytes that were copied. */
static void emit_original_check(struct spt_asm *a, const struct spt_path *path)
{
	unsigned int i, size = 0, width;
	u8 bytes[SPT_MAX_CHECKED_BYTES];

	for (i = 0; i < path->nr; i++) {
		if (size + path->insns[i].insn.len > sizeof(bytes)) {
			a->overflow = true;
			return;
		}
		memcpy(bytes + size, path->insns[i].bytes, path->insns[i].insn.len);
		size += path->insns[i].insn.len;
	}
	width = size >= 8 ? 8 : size >= 4 ? 4 : 1;

	asm_borrow(a, SPT_RAX);
	asm_borrow(a, SPT_RCX);
	if (width == 1)
		asm_mov_imm(a, SPT_RAX, 0);
	for (i = 0; i < size; i += width) {
		/* The last load overlaps, so as not to run into the next page. */
		unsigned int at = i + width > size ? size - width : i;
		u64 value = 0;

		memcpy(&value, bytes + at, width);
		if (width == 8)			/* movabs x, %rax, %eax or %al */
			asm_insn(a, X86_REX_W | 0xa1 << 8, 2);
		else
			asm_insn(a, width == 4 ? 0xa1 : 0xa0, 1);
		asm_bytes(a, path->ip + at, 8);
		asm_skip_if_rax(a, value, 1);
		asm_insn(a, X86_INT3, 1);
	}
	asm_give_back(a, SPT_RCX);
	asm_give_back(a, SPT_RAX);
}

static u64 rip_operand(const struct spt_path_insn *orig)
{
	return address_after(orig) + orig->insn.disp;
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

/*
 * If the operand is further away, address it as 0(%reg), which has the
 * same length. No instruction with a ModRM operand in memory implies these three.
 */
static void emit_rip_relative(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	enum spt_reg reg = !(insn->regs & BIT(SPT_RSI)) ? SPT_RSI :
			   !(insn->regs & BIT(SPT_RDI)) ? SPT_RDI : SPT_RBP;
	u8 *copy;

	if (insn->encoding == SPT_LEGACY && !insn->map && insn->opcode == X86_LEA &&
	    insn->op_bytes == 8 && insn->addr_bytes == 8 && !(insn->flags & SPT_INSN_LOCK)) {
		asm_mov_imm(a, (insn->modrm >> 3 & 7) | (insn->rex & SPT_REX_R ? 8 : 0),
			    rip_operand(orig));
		a->state.index++;
		return;
	}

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
	asm_give_back(a, reg);
}

static void emit_log_time(struct spt_asm *a, const struct spt_exit *exit)
{
	unsigned int at = SPT_LOG_ENTRY_MIN + exit->extra - (1 + exit->has_target) * sizeof(u64);

	if (!exit->timed)
		return;
	asm_swap_log_reg(a, false);
	asm_borrow(a, SPT_RAX);
	asm_borrow(a, SPT_RDX);
	asm_insn(a, 0x310f, 2);			/* rdtsc */
	asm_log_op(a, 0, X86_MOV_STORE, SPT_RAX, at);
	asm_log_op(a, 0, X86_MOV_STORE, SPT_RDX, at + 4);
	asm_give_back(a, SPT_RDX);
	asm_give_back(a, SPT_RAX);
}

/* For the profile. An interrupt in here can make the count wrong by one, which does no harm. */
static void emit_exit_count(struct spt_asm *a, const struct spt_exit *exit)
{
	u32 index = exit - spt_exit(a->cache, 0);
	u64 count = a->cache->base + SPT_LOG_OFFSET + index * sizeof(u32);

	if (!a->cache->profile.counts_exits || index >= SPT_COUNTED_EXITS)
		return;
	asm_borrow(a, SPT_RDX);
	asm_insn(a, 0x158b, 2);			/* mov x(%rip), %edx */
	asm_relative(a, count, 0);
	asm_insn(a, 0x01528d, 3);		/* lea 1(%rdx), %edx */
	asm_insn(a, 0x1589, 2);			/* mov %edx, x(%rip) */
	asm_relative(a, count, 0);
	asm_give_back(a, SPT_RDX);
}

/* The entry counts once the pointer has moved, which is the last instruction here. */
static void emit_log_entry(struct spt_asm *a, const struct spt_exit *exit)
{
	unsigned int advance = spt_exit_advance(a->cache, exit);

	asm_swap_log_reg(a, false);
	emit_exit_count(a, exit);
	if (!advance)
		return;
	/* The last bytes must be written, even of padding, or the pointer could pass the guard. */
	if (exit->has_target || (exit->extra && !exit->timed))
		asm_log_op(a, X86_REX_W, X86_MOV_STORE, SPT_RAX, advance - sizeof(u64));
	if (a->cache->config.mode != SPT_LOG_TALLY) {
		asm_insn(a, 0x03c741, 3);	/* movl $x, (%r11) */
		asm_bytes(a, SPT_LOG_NAME(exit - spt_exit(a->cache, 0)), 4);
	}
	asm_log_advance(a, advance);
}

static void emit_direct_log(struct spt_asm *a, const struct spt_exit *exit)
{
	at_exit(a, exit);
	emit_log_time(a, exit);
	emit_log_entry(a, exit);
	a->state.progress = SPT_PAST_EXIT;
}

static void emit_direct_exit(struct spt_asm *a, struct spt_exit *exit)
{
	emit_direct_log(a, exit);
	exit->jump = asm_offset(a);
	asm_insn(a, INT3_JUMP, X86_JMP_SIZE);
}

/* Seccomp and the like look at the IP, so the SYSCALL runs in place, with native registers. */
static void emit_syscall_exit(struct emitter *e, const struct spt_exit *exit)
{
	struct spt_asm *a = &e->a;

	emit_direct_log(a, exit);
	asm_swap_log_reg(a, true);
	asm_mov_slot(a, X86_MOV_STORE, SPT_RSP, asm_slot(a, sp));
	asm_set_slot(a, asm_slot(a, syscall), exit - spt_exit(a->cache, 0) + 1);
	use_constant(e, 0x25ff);		/* jmp *x(%rip) */
}

/* Turn "jmp *operand" or "call *operand" into "mov operand, %rax". */
static void emit_load_target(struct spt_asm *a, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	bool relative = insn->flags & SPT_INSN_RIPREL;
	unsigned int i;

	if (relative)
		asm_mov_imm(a, SPT_RAX, rip_operand(orig));
	asm_begin(a);
	if (insn->seg == SPT_FS || insn->seg == SPT_GS)
		asm_bytes(a, insn->seg == SPT_FS ? 0x64 : 0x65, 1);
	if (insn->addr_bytes == 4)
		asm_bytes(a, 0x67, 1);
	if (relative) {
		asm_bytes(a, X86_REX_W | X86_MOV_LOAD << 8, 3);
		return;
	}
	asm_bytes(a, (X86_REX_W | (insn->rex & (SPT_REX_X | SPT_REX_B))) | X86_MOV_LOAD << 8 |
		  (insn->modrm & 0xc7) << 16, 3);
	for (i = insn->modrm_off + 1; i < insn->len; i++)
		asm_bytes(a, orig->bytes[i], 1);
}

static void emit_pop_target(struct spt_asm *a, const struct spt_insn *ret)
{
	if (!ret->imm) {
		asm_insn(a, 0x58, 1);		/* pop %rax */
		return;
	}
	asm_insn(a, 0x24048b48, 4);		/* mov (%rsp), %rax */
	asm_insn(a, 0x24a48d48, 4);		/* lea x(%rsp), %rsp */
	asm_bytes(a, sizeof(u64) + ret->imm, 4);
}

/*
 * Log @exit and go to the target in RAX. The table's address and the target's low
 * bits meet in RCX, with no arithmetic on flags.
 */
static void emit_lookup(struct spt_asm *a, const struct spt_exit *exit)
{
	at_exit(a, exit);
	asm_set_slot(a, asm_slot(a, indirect), exit - spt_exit(a->cache, 0));
	emit_log_entry(a, exit);
	set_progress(a, SPT_IN_LOOKUP, 0);
	if (!(a->state.borrowed & BIT(SPT_RCX)))
		asm_borrow(a, SPT_RCX);
	asm_mov_imm(a, SPT_RCX, (a->cache->base + SPT_TABLE_OFFSET) / 2);
	asm_insn(a, 0x850c8d66, 8);		/* lea 0(,%rax,4), %cx */
	asm_insn(a, 0x0924ff, 3);		/* jmp *(%rcx,%rcx) */
	a->state.borrowed = 0;
}

static void emit_indirect_exit(struct emitter *e, const struct spt_path_insn *orig,
			       const struct spt_exit *exit)
{
	struct spt_asm *a = &e->a;

	emit_log_time(a, exit);
	if (orig->insn.regs & BIT(SPT_LOG_REG))
		asm_swap_log_reg(a, true);
	asm_borrow(a, SPT_RAX);
	if (orig->insn.class == SPT_RET)
		emit_pop_target(a, &orig->insn);
	else
		emit_load_target(a, orig);
	if (orig->insn.class == SPT_CALL_INDIRECT)
		emit_push_return(e, orig);
	emit_lookup(a, exit);
}

/* The instruction being written has a way off the path. The caller sets its @end. */
static struct side_jump *add_side(struct emitter *e)
{
	struct spt_asm *a = &e->a;
	struct side_jump *side;

	if (unlikely(e->nr_sides == SPT_MAX_SIDES)) {
		a->overflow = true;
		return &e->sides[SPT_MAX_SIDES - 1];
	}
	side = &e->sides[e->nr_sides++];
	side->exit = spt_summarize_exit(a->cache, a->block, e->path, a->state.index + 1, true);
	side->native_log_reg = a->state.native_log_reg;
	return side;
}

/* A return that stays on the path if it goes to @expected. */
static void emit_expected_return(struct emitter *e, const struct spt_insn *ret, u64 expected)
{
	struct side_jump *side = add_side(e);
	struct spt_asm *a = &e->a;

	asm_borrow(a, SPT_RAX);
	asm_borrow(a, SPT_RCX);
	emit_pop_target(a, ret);
	at_exit(a, side->exit);
	asm_skip_if_rax(a, expected, X86_JMP_SIZE);
	asm_insn(a, X86_JMP, X86_JMP_SIZE);
	side->end = a->pos;

	set_progress(a, SPT_AT_INSN, side->exit->nr_insns);
	asm_give_back(a, SPT_RCX);
	asm_give_back(a, SPT_RAX);
}

static void emit_conditional(struct emitter *e, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;
	struct side_jump *side = add_side(e);
	struct spt_asm *a = &e->a;

	if (insn->class == SPT_JCC) {
		asm_insn(a, 0x0f | (0x80 | ((insn->opcode & 0xf) ^ orig->taken)) << 8, 6);
	} else {
		/* LOOP and JRCXZ have no near form and no opposite. */
		asm_begin(a);
		if (insn->addr_bytes == 4)
			asm_bytes(a, 0x67, 1);
		asm_bytes(a, insn->opcode | 2 << 8, 2);
		set_progress(a, SPT_AT_INSN, side->exit->nr_insns);
		asm_insn(a, X86_JMP_SHORT | X86_JMP_SIZE << 8, 2);
		at_exit(a, side->exit);
		asm_insn(a, X86_JMP, X86_JMP_SIZE);
	}
	side->end = a->pos;
}

static void emit_insn(struct emitter *e, const struct spt_path_insn *orig)
{
	const struct spt_insn *insn = &orig->insn;

	switch (insn->class) {
	case SPT_JCC:
	case SPT_LOOP:
		emit_conditional(e, orig);
		break;
	case SPT_CALL:
		emit_push_return(e, orig);
		break;
	case SPT_RET:
		emit_expected_return(e, insn, orig + 1 < e->path->insns + e->path->nr ?
					      orig[1].ip : e->path->end_ip);
		break;
	case SPT_JMP:
		break;
	default:
		if (insn->regs & BIT(SPT_LOG_REG))
			asm_swap_log_reg(&e->a, true);
		if (!(insn->flags & SPT_INSN_RIPREL))
			copy_insn(&e->a, orig);
		else if (!emit_near_operand(&e->a, orig))
			emit_rip_relative(&e->a, orig);
	}
}

static void emit_path(struct emitter *e)
{
	const struct spt_path *path = e->path;
	unsigned int i, nr = path->nr - (path->end == SPT_END_INDIRECT);
	struct spt_asm *a = &e->a;
	struct spt_exit *exit;

	if (path->checked)
		emit_original_check(a, path);
	for (i = 0; i < nr; i++) {
		emit_insn(e, &path->insns[i]);
		set_progress(a, SPT_AT_INSN, i + 1);
	}

	exit = spt_summarize_exit(a->cache, a->block, path, path->nr, false);
	if (path->end == SPT_END_INDIRECT)
		emit_indirect_exit(e, &path->insns[nr], exit);
	else if (path->end == SPT_END_SYSCALL)
		emit_syscall_exit(e, exit);
	else
		emit_direct_exit(a, exit);

	for (i = 0; i < e->nr_sides; i++) {
		const struct side_jump *side = &e->sides[i];
		s32 distance = a->pos - side->end;

		memcpy(side->end - sizeof(distance), &distance, sizeof(distance));
		a->state.native_log_reg = side->native_log_reg;
		if (side->exit->indirect) {
			a->state.borrowed = BIT(SPT_RAX) | BIT(SPT_RCX);
			emit_lookup(a, side->exit);
		} else {
			emit_direct_exit(a, side->exit);
		}
	}
}

/**
 * spt_emit_block() - write a block's code, marks and exits
 * @cache: with room reserved for the largest block
 * @block: from spt_summarize_path()
 * @path: its instructions
 *
 * Context: Under spt_cache_translate().
 * Return: false if that room was not enough. The cache must then be emptied.
 */
bool spt_emit_block(struct spt_cache *cache, struct spt_block *block, const struct spt_path *path)
{
	u64 *from = cache->scratch->code, *to = (u64 *)spt_code(cache, cache->code_used);
	struct emitter e = {
		.a = { .cache = cache, .block = block, .start = (u8 *)from, .pos = (u8 *)from },
		.path = path,
	};

	emit_constants(&e);
	block->code = asm_offset(&e.a);
	emit_target_check(&e.a);
	if (!block->in_place)
		emit_path(&e);
	/* Fill the last word. */
	asm_bytes(&e.a, X86_INT3 * 0x0101010101010101ULL, 0);
	if (e.a.overflow)
		return false;
	cache->marks.nr += block->nr_marks;

	/* In words: each store to a page of running code is slow, more so in an emulator. */
	for (; (u8 *)from < e.a.pos; from++, to++) {
		*to = READ_ONCE(*from);
		cache->code_used += sizeof(*to);
	}
	return true;
}
