// SPDX-License-Identifier: GPL-2.0
/*
 * Stops a thread just before the instruction that a sample is due at, with one trap.
 *
 * As it starts, a block sees whether its whole path would reach the sample. If so, its twin runs
 * instead: a second copy of the path, which looks again before each instruction that may count.
 * That takes RCX, which therefore stays borrowed from one block to the next.
 *
 * A tally starts below zero, and reaches it when the next event is due. With a log, a slot holds
 * how many more events may go by unwatched. That is slower, as each block has to wait for the
 * store of the one before. It takes off those of its whole path as it starts, and an exit on the
 * way gives back what it has left out. The process can write either, and so put off its own
 * samples.
 */
#include "asm.h"

#define X86_LOOP	0xe2
#define X86_JECXZ	(0x67 | X86_JRCXZ << 8)

/* The event that is due, and one that the path lacks: a SYSCALL, or a taken branch off it. */
#define MARGIN		2
/* The sign is seen in the upper half of the slot. */
#define MAX_BUDGET	BIT_ULL(31)
/* Each entry of a ring has an event, so their number stays below the tally's bits. */
#define MAX_RING_BUDGET	(BIT_ULL(SPT_TALLY_SHIFT) - 1)

_Static_assert(SPT_MAX_SAMPLED_INSNS + MARGIN < BIT(31 - SPT_TALLY_SHIFT),
	       "a block's events fit in a displacement, and in the tally's lower half");

static enum spt_count counted(const struct spt_cache *cache)
{
	return cache->config.countdown - 1;
}

static bool has_tally(const struct spt_cache *cache)
{
	return cache->config.mode == SPT_LOG_TALLY;
}

/* The events among the first @nr instructions of a block's path. */
static int events_before(const struct spt_cache *cache, const struct spt_block *block,
			 unsigned int nr)
{
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	int events = 0;

	while (nr--)
		events += insns[nr].insn.counts >> counted(cache) & 1;
	return events;
}

static int events_from(const struct spt_cache *cache, const struct spt_block *block,
		       unsigned int index)
{
	return events_before(cache, block, block->nr_insns) - events_before(cache, block, index);
}

/* Borrow RCX for the sum of the slot and @amount. */
static void emit_sum(struct spt_asm *a, int amount)
{
	asm_borrow(a, SPT_RCX);
	asm_mov_slot(a, X86_MOV_LOAD, SPT_RCX, asm_slot(a, countdown));
	asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, amount);
}

static void emit_add(struct spt_asm *a, int amount)
{
	emit_sum(a, amount);
	asm_mov_slot(a, X86_MOV_STORE, SPT_RCX, asm_slot(a, countdown));
}

/* Skip @size bytes unless the sum in RCX is negative. It is never far above zero in a tally. */
static void emit_skip_unless_negative(struct spt_asm *a, u8 size)
{
	asm_insn(a, 0xc90f48, 3);				/* bswap %rcx */
	asm_insn(a, X86_JECXZ | size << 16, 3);
}

/* Borrow RCX, and skip @size bytes if the next event is due after @events more. */
static void emit_skip_if_due(struct spt_asm *a, int events, u8 size)
{
	asm_borrow(a, SPT_RCX);
	if (a->state.native_log_reg) {
		asm_mov_slot(a, X86_MOV_LOAD, SPT_RCX, asm_slot(a, log));
		asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, events << SPT_TALLY_SHIFT);
	} else {
		asm_insn(a, 0x8b8d49, 3);			/* lea x(%r11), %rcx */
		asm_bytes(a, events << SPT_TALLY_SHIFT, 4);
	}
	emit_skip_unless_negative(a, size);
}

/**
 * spt_countdown_emit_entry() - write the start of a block
 * @a: its piece, with RCX borrowed
 *
 * Context: Under spt_cache_translate().
 * Return: the offset of the end of a jump that is for the twin.
 */
u32 spt_countdown_emit_entry(struct spt_asm *a)
{
	int events = events_from(a->cache, spt_block(a->cache, a->piece->block), 0);

	if (has_tally(a->cache)) {
		/* The jump is the last five bytes of a NOP, so the usual way takes no branch. */
		emit_skip_if_due(a, events, 3);
		asm_insn(a, 0x841f0f | (u32)X86_JMP << 24, 3 + X86_JMP_SIZE);
	} else {
		emit_add(a, -events);
		emit_skip_unless_negative(a, X86_JMP_SIZE);
		asm_insn(a, X86_JMP, X86_JMP_SIZE);
	}
	return asm_offset(a);
}

/**
 * spt_countdown_emit_check() - trap if the next instruction may be the one that is due
 * @a: a twin, at that instruction. It keeps the same registers borrowed as its block.
 * @insn: what it counts as, if it goes along the path
 *
 * Context: Under spt_cache_translate().
 */
void spt_countdown_emit_check(struct spt_asm *a, struct spt_retired insn)
{
	const struct spt_block *block = spt_block(a->cache, a->piece->block);
	bool had_rcx = a->state.borrowed & BIT(SPT_RCX);

	if (!spt_may_count(insn, counted(a->cache)))
		return;
	if (has_tally(a->cache)) {
		emit_skip_if_due(a, events_before(a->cache, block, a->state.index), 1);
		asm_insn(a, 0xb1 | X86_INT3 << 8, 2);		/* mov $INT3, %cl */
	} else {
		/* That is the budget here. LOOP falls through if it is one. */
		emit_sum(a, MARGIN + events_from(a->cache, block, a->state.index));
		asm_insn(a, X86_LOOP | 1 << 8, 2);
		asm_insn(a, X86_INT3, 1);
	}
	if (!had_rcx)
		asm_give_back(a, SPT_RCX);
}

/**
 * spt_countdown_emit_exit() - borrow RCX, and make the slot right for the way that was taken
 * @a: a piece
 * @exit: of that way
 *
 * Context: Under spt_cache_translate().
 */
void spt_countdown_emit_exit(struct spt_asm *a, const struct spt_exit *exit)
{
	const struct spt_block *block = spt_block(a->cache, a->piece->block);
	enum spt_count count = counted(a->cache);
	int unused = events_from(a->cache, block, 0) - exit->counts[count];

	asm_borrow(a, SPT_RCX);
	/* spt_cache_continue() leaves the slot as it is. */
	if (exit->syscall && spt_may_count(SPT_SYSCALL_INSN, count))
		unused--;
	if (unused && !has_tally(a->cache))
		emit_add(a, unused);
}

/**
 * spt_countdown_start() - set the slot, or the start of the tally, for a thread that enters
 * @cache: with a budget from spt_cache_set_budget(), and @cache->run.log_start set
 * @block: that the thread enters
 * @index: of the instruction. The code for the first looks after itself.
 *
 * Context: Under spt_cache_enter().
 * Return: true if the thread has to enter the twin.
 */
bool spt_countdown_start(struct spt_cache *cache, const struct spt_block *block,
			 unsigned int index)
{
	s64 budget = min(cache->run.budget, cache->config.ring ? MAX_RING_BUDGET : MAX_BUDGET);
	s64 left = budget - MARGIN;

	if (index)
		left -= events_from(cache, block, index);
	cache->slots->countdown = left;
	/* The block's exit will add the events before @index too. */
	if (has_tally(cache))
		cache->run.log_start = (u64)(1 - budget - events_before(cache, block, index)) <<
				       SPT_TALLY_SHIFT;
	return index && left < 0;
}
