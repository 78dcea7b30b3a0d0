// SPDX-License-Identifier: GPL-2.0
/*
 * Stops a thread just before the instruction that a sample is due at, with one trap.
 *
 * A slot holds how many more events may go by unwatched. A block takes off those of its whole
 * path as it starts, and an exit on the way gives back what it has left out. If that would make
 * the slot negative, the block's twin runs instead: a second copy of the path, which looks at
 * the slot before each instruction that may count. The process can write the slot, and so put
 * off its own samples.
 */
#include "asm.h"

#define X86_LOOP	0xe2
#define X86_ADDR32	0x67

/* The event that is due, and one that the path lacks: a SYSCALL, or a taken branch off it. */
#define MARGIN		2
/* The sign is seen in the upper half of the slot. */
#define MAX_BUDGET	BIT_ULL(31)

static enum spt_count counted(const struct spt_cache *cache)
{
	return cache->config.countdown - 1;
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

/* Borrow @reg for the sum of the slot and @amount. */
static void emit_sum(struct spt_asm *a, enum spt_reg reg, int amount)
{
	asm_borrow(a, reg);
	asm_mov_slot(a, X86_MOV_LOAD, reg, asm_slot(a, countdown));
	asm_lea(a, X86_REX_W, reg, reg, amount);
}

static void emit_add(struct spt_asm *a, enum spt_reg reg, int amount)
{
	emit_sum(a, reg, amount);
	asm_mov_slot(a, X86_MOV_STORE, reg, asm_slot(a, countdown));
}

/**
 * spt_countdown_emit_entry() - write the start of a block
 * @a: its piece
 *
 * Context: Under spt_cache_translate().
 * Return: the offset of the end of a jump that is for the twin. It has RCX borrowed.
 */
u32 spt_countdown_emit_entry(struct spt_asm *a)
{
	u32 jump;

	emit_add(a, SPT_RCX, -events_from(a->cache, spt_block(a->cache, a->piece->block), 0));
	asm_insn(a, 0xc90f48, 3);				/* bswap %rcx */
	asm_insn(a, X86_ADDR32 | X86_JRCXZ << 8 | X86_JMP_SIZE << 16, 3);
	asm_insn(a, X86_JMP, X86_JMP_SIZE);
	jump = asm_offset(a);
	asm_give_back(a, SPT_RCX);
	return jump;
}

/**
 * spt_countdown_emit_check() - trap if the next instruction may be the one that is due
 * @a: a twin, at that instruction
 * @insn: what it counts as, if it goes along the path
 *
 * Context: Under spt_cache_translate().
 */
void spt_countdown_emit_check(struct spt_asm *a, struct spt_retired insn)
{
	const struct spt_block *block = spt_block(a->cache, a->piece->block);

	if (!spt_may_count(insn, counted(a->cache)))
		return;
	/* That is the budget here. LOOP falls through if it is one. */
	emit_sum(a, SPT_RCX, MARGIN + events_from(a->cache, block, a->state.index));
	asm_insn(a, X86_LOOP | 1 << 8, 2);
	asm_insn(a, X86_INT3, 1);
	asm_give_back(a, SPT_RCX);
}

/**
 * spt_countdown_emit_exit() - make the slot right for the way that was taken
 * @a: a piece, with RAX not borrowed
 * @exit: of that way
 *
 * Context: Under spt_cache_translate().
 */
void spt_countdown_emit_exit(struct spt_asm *a, const struct spt_exit *exit)
{
	const struct spt_block *block = spt_block(a->cache, a->piece->block);
	enum spt_count count = counted(a->cache);
	int unused = events_from(a->cache, block, 0) - exit->counts[count];

	/* spt_cache_continue() leaves the slot as it is. */
	if (exit->syscall && spt_may_count(SPT_SYSCALL_INSN, count))
		unused--;
	if (!unused)
		return;
	emit_add(a, SPT_RAX, unused);
	asm_give_back(a, SPT_RAX);
}

/**
 * spt_countdown_start() - set the slot for a thread that enters the cache
 * @cache: with a budget from spt_cache_set_budget()
 * @block: that the thread enters
 * @index: of the instruction. The code for the first looks after itself.
 *
 * Context: Under spt_cache_enter().
 * Return: true if the thread has to enter the twin.
 */
bool spt_countdown_start(struct spt_cache *cache, const struct spt_block *block,
			 unsigned int index)
{
	s64 left = min(cache->run.budget, MAX_BUDGET) - MARGIN;

	if (index)
		left -= events_from(cache, block, index);
	cache->slots->countdown = left;
	return index && left < 0;
}
