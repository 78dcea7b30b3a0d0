// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the code between blocks: exits, the stubs that hold those off a path, lookups, the
 * landings that lookups end at, and islands.
 *
 * An island has what is not worth a place among running code: constants, and an INT3 for each
 * edge that has no stub yet. So nothing lies between the end of a piece and the start of the
 * next, and one can run into the other.
 */
#include "asm.h"

#define INT3_WORD	(X86_INT3 * 0x0101010101010101ULL)

_Static_assert(SPT_MAX_PIECE + SPT_ISLAND_SIZE + 256 <= SPT_MAX_CODE, "a stub fits beside them");

/**
 * spt_asm_start() - begin a piece at the first free byte of code
 * @a: set in full
 * @cache: with room reserved
 * @block: index of the block that the piece belongs to
 *
 * Context: Under spt_cache_translate().
 */
void spt_asm_start(struct spt_asm *a, struct spt_cache *cache, u32 block)
{
	u8 *buffer = (u8 *)cache->scratch->code;

	*a = (struct spt_asm){
		.cache = cache,
		.piece = spt_piece(cache, cache->pieces.nr),
		.start = buffer,
		.pos = buffer,
	};
	*a->piece = (struct spt_piece){
		.code = cache->code_used,
		.block = block,
		.marks = cache->marks.nr,
	};
}

/**
 * spt_asm_finish() - add a piece to its cache
 * @a: the piece
 *
 * Context: Under spt_cache_translate().
 * Return: false if it did not fit. The cache must then be emptied.
 */
bool spt_asm_finish(struct spt_asm *a)
{
	struct spt_cache *cache = a->cache;
	u8 *to = spt_code(cache, cache->code_used);
	const u64 *from = cache->scratch->code;

	asm_bytes(a, INT3_WORD, 0);
	if (a->overflow)
		return false;
	/* In words: each store to a page of running code is slow, more so in an emulator. */
	for (; (const u8 *)from < a->pos; from++, to += sizeof(*from)) {
		u64 word = READ_ONCE(*from);

		__builtin_memcpy(to, &word, sizeof(word));
	}
	cache->code_used += a->pos - a->start;
	cache->marks.nr += a->piece->nr_marks;
	cache->pieces.nr++;
	return true;
}

/**
 * spt_emit_island() - see that there are INT3s and constants enough for one more block
 * @cache: with room reserved
 *
 * Context: Under spt_cache_translate().
 */
void spt_emit_island(struct spt_cache *cache)
{
	struct spt_island *island = &cache->island;
	unsigned int i;
	u64 *traps;

	if (island->code && cache->edges.nr - island->first_edge + SPT_MAX_EXITS <= SPT_ISLAND_TRAPS &&
	    island->nr_constants + 2 * SPT_MAX_CALLS + 1 <= SPT_ISLAND_CONSTANTS)
		return;

	cache->code_used += -cache->code_used % sizeof(u64);
	*island = (struct spt_island){ .code = cache->code_used, .first_edge = cache->edges.nr };
	*spt_piece(cache, cache->pieces.nr++) = (struct spt_piece){
		.code = island->code,
		.block = SPT_ISLAND,
		.first_edge = island->first_edge,
	};
	traps = (u64 *)spt_code(cache, island->code);
	for (i = 0; i < SPT_ISLAND_TRAPS / sizeof(u64); i++)
		traps[i] = INT3_WORD;
	cache->code_used += SPT_ISLAND_SIZE;
}

/**
 * spt_asm_use_constant() - write an instruction whose operand is a constant in memory
 * @a: the piece
 * @opcode: with a ModRM for a RIP-relative operand
 * @value: the constant, which is an address of the program's
 *
 * Context: Under spt_cache_translate().
 */
void spt_asm_use_constant(struct spt_asm *a, u16 opcode, u64 value)
{
	struct spt_island *island = &a->cache->island;
	u32 offset = island->code + SPT_ISLAND_TRAPS + island->nr_constants * sizeof(u64);

	if (unlikely(island->nr_constants == SPT_ISLAND_CONSTANTS)) {
		a->overflow = true;
		return;
	}
	island->nr_constants++;
	*(u64 *)spt_code(a->cache, offset) = value;
	asm_insn(a, opcode, 2);
	asm_relative(a, spt_code_address(a->cache, offset), 0);
}

/**
 * spt_asm_branch_off() - write the branch of a side or a bet, which traps at first
 * @a: the piece
 * @edge: gets its @jump, @borrowed and @native_log_reg
 * @opcode: of a branch with a 32-bit displacement
 * @size: of @opcode
 *
 * Context: Under spt_cache_translate().
 */
void spt_asm_branch_off(struct spt_asm *a, struct spt_edge *edge, u16 opcode, unsigned int size)
{
	const struct spt_island *island = &a->cache->island;
	u32 trap = island->code + (edge - spt_edge(a->cache, island->first_edge));

	asm_insn(a, opcode, size);
	asm_relative(a, spt_code_address(a->cache, trap), 0);
	edge->jump = asm_offset(a);
	edge->borrowed = a->state.borrowed;
	edge->native_log_reg = a->state.native_log_reg;
}

/**
 * spt_asm_log_time() - store the TSC in an entry that has a time
 * @a: the piece, which keeps nothing in RAX or RDX
 * @exit: that the entry is for
 *
 * Context: Under spt_cache_translate().
 */
void spt_asm_log_time(struct spt_asm *a, const struct spt_exit *exit)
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
	asm_borrow(a, SPT_RAX);
	asm_insn(a, 0x058b, 2);			/* mov x(%rip), %eax */
	asm_relative(a, count, 0);
	asm_insn(a, 0x01408d, 3);		/* lea 1(%rax), %eax */
	asm_insn(a, 0x0589, 2);			/* mov %eax, x(%rip) */
	asm_relative(a, count, 0);
	asm_give_back(a, SPT_RAX);
}

/* The slot is the tally's low byte. */
static void emit_ring_entry(struct spt_asm *a, const struct spt_exit *exit)
{
	asm_borrow(a, SPT_RCX);
	asm_mov_imm(a, SPT_RCX, (a->cache->base + SPT_RING_OFFSET) / sizeof(u64));
	asm_insn(a, 0xd98844, 3);		/* mov %r11b, %cl */
	asm_insn(a, 0xcd04c7, 7);		/* movl $x, (,%rcx,8) */
	asm_bytes(a, SPT_LOG_NAME(exit - spt_exit(a->cache, 0)), 4);
	if (exit->indirect)			/* mov %rdx, x(,%rcx,8) */
		asm_insn(a, 0xcd048948 | SPT_TARGET_REG << 19 | (u64)SPT_RING_TARGETS << 32, 8);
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
		asm_log_op(a, X86_REX_W, X86_MOV_STORE, SPT_TARGET_REG, advance - sizeof(u64));
	if (a->cache->config.mode != SPT_LOG_TALLY) {
		asm_insn(a, 0x03c741, 3);	/* movl $x, (%r11) */
		asm_bytes(a, SPT_LOG_NAME(exit - spt_exit(a->cache, 0)), 4);
	} else if (exit->transfers & a->cache->config.ring) {
		emit_ring_entry(a, exit);
	}
	asm_log_advance(a, advance);
}

/* The table's address and the target's low bits meet in RCX, with no arithmetic on flags. */
static void emit_lookup(struct spt_asm *a, u8 lane)
{
	asm_progress(a, SPT_IN_LOOKUP, 0);
	asm_borrow(a, SPT_RCX);
	asm_mov_imm(a, SPT_RCX, (a->cache->base + SPT_TABLE_OFFSET) / 2);
	asm_insn(a, 0x850c8d66 | SPT_TARGET_REG << 27, 4);	/* lea x(,%rdx,4), %cx */
	asm_bytes(a, lane * SPT_LANE_SLOTS * 4, 4);
	asm_insn(a, 0x0924ff, 3);				/* jmp *(%rcx,%rcx) */
}

/* Seccomp and the like look at the IP, so the SYSCALL runs in place, with native registers. */
static void emit_syscall(struct spt_asm *a, const struct spt_edge *edge)
{
	asm_give_back(a, SPT_RCX);
	asm_swap_log_reg(a, true);
	asm_mov_slot(a, X86_MOV_STORE, SPT_RSP, asm_slot(a, sp));
	asm_set_slot(a, asm_slot(a, syscall), edge->exit);
	spt_asm_use_constant(a, 0x25ff, edge->target);		/* jmp *x(%rip) */
}

/**
 * spt_asm_exit() - log an edge, and leave by it
 * @a: the piece. For SPT_EDGE_INDIRECT, the time is stored and SPT_TARGET_REG has the target.
 * @edge: gets its @jump
 * @exit: that of @edge
 *
 * Context: Under spt_cache_translate().
 */
void spt_asm_exit(struct spt_asm *a, struct spt_edge *edge, const struct spt_exit *exit)
{
	const struct spt_block *block = spt_block(a->cache, edge->block);
	u32 index = edge - spt_edge(a->cache, 0);

	asm_progress(a, SPT_AT_EXIT, index - block->edges);
	if (a->cache->config.countdown)
		spt_countdown_emit_exit(a, exit);
	if (edge->kind == SPT_EDGE_INDIRECT) {
		/* Among strings, the last entry says the same. */
		if (a->cache->config.mode != SPT_LOG_STRINGS)
			asm_set_slot(a, asm_slot(a, indirect), index);
		emit_log_entry(a, exit);
		emit_lookup(a, block->lane);
		return;
	}
	asm_give_back_some(a, ~spt_config_borrowed(&a->cache->config, 0));
	spt_asm_log_time(a, exit);
	emit_log_entry(a, exit);
	a->state.progress = SPT_PAST_EXIT;
	if (edge->kind == SPT_EDGE_SYSCALL) {
		emit_syscall(a, edge);
		return;
	}
	asm_insn(a, X86_INT3_JUMP, X86_JMP_SIZE);
	edge->jump = asm_offset(a);
}

/**
 * spt_emit_stub() - give a side or a bet its exit, and point its branch there
 * @cache: with room reserved
 * @index: of an edge that has no exit
 *
 * Context: Under spt_cache_translate().
 * Return: false if that room was not enough. The cache must then be emptied.
 */
bool spt_emit_stub(struct spt_cache *cache, u32 index)
{
	struct spt_edge *edge = spt_edge(cache, index);
	s32 distance = cache->code_used - edge->jump;
	struct spt_asm a;

	__builtin_memcpy(spt_code(cache, edge->jump - sizeof(distance)), &distance, sizeof(distance));
	spt_asm_start(&a, cache, edge->block);
	a.state = spt_edge_mark(cache, index);
	spt_asm_exit(&a, edge, spt_summarize_exit(cache, edge));
	return spt_asm_finish(&a);
}

static void emit_jump(struct spt_asm *a, u64 address)
{
	asm_insn(a, X86_JMP, 1);
	asm_relative(a, address, 0);
}

/**
 * spt_emit_landing() - put a block at the head of the chain that indirect branches to it follow
 * @cache: with room reserved
 * @way: a lookup
 * @index: of a block that has no landing for it
 * @adjacent: the block has no code yet, and gets it next
 *
 * Context: Under spt_cache_translate().
 * Return: false if that room was not enough. The cache must then be emptied.
 */
bool spt_emit_landing(struct spt_cache *cache, const struct spt_way *way, u32 index, bool adjacent)
{
	struct spt_block *block = spt_block(cache, index);
	u64 *slot = spt_table_slot(cache, block->ip, way->lane);
	enum spt_tip tip = spt_way_tip(cache, way);
	u32 exits = cache->exits.nr;
	struct spt_asm a;

	spt_asm_start(&a, cache, index);
	a.state.borrowed = SPT_LOOKUP_REGS;
	asm_progress(&a, SPT_IN_LOOKUP, 0);
	if (fits_s32(-block->ip)) {
		asm_lea(&a, X86_REX_W, SPT_RCX, SPT_TARGET_REG, -block->ip);
	} else {
		asm_mov_imm(&a, SPT_RCX, -block->ip);
		asm_add_to_rcx(&a, SPT_TARGET_REG);
	}
	asm_insn(&a, X86_JRCXZ | X86_JMP_SIZE << 8, 2);
	WARN_ON_ONCE(a.pos - 1 != a.start + spt_landing_hit(block->ip));
	emit_jump(&a, *slot);

	asm_progress(&a, SPT_AT_INSN, 0);
	asm_give_back_some(&a, ~spt_config_borrowed(&cache->config, block->entry));
	if (tip && !(block->entry & SPT_ENTRY_TIP))
		emit_log_entry(&a, spt_summarize_landing(cache, block, tip));
	if (!adjacent)
		emit_jump(&a, spt_code_address(cache, block->code));

	*spt_landing(cache, cache->landings.nr++) = (struct spt_landing){
		.code = cache->code_used,
		.chain = *slot - spt_code_address(cache, 0),
		.next = block->landings,
		.exit = cache->exits.nr > exits ? cache->exits.nr : 0,
		.lane = way->lane,
	};
	block->landings = cache->landings.nr;
	*slot = spt_code_address(cache, cache->code_used);
	return spt_asm_finish(&a);
}
