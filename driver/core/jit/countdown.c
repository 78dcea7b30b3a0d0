// SPDX-License-Identifier: GPL-2.0
/*
 * Stops a thread just before the instruction that a sample is due at, with one trap.
 *
 * As it starts, a block sees whether its whole path would reach the sample. If so, its countdown
 * copy runs instead, which looks again before each instruction that may count.
 * That takes RCX, which therefore stays borrowed from one block to the next.
 *
 * A tally starts below zero, and reaches it when the next event is due. With a log, a slot holds
 * how many more events may go by unwatched. That is slower, as each block has to wait for the
 * store of the one before. It takes off those of its whole path as it starts, and an exit on the
 * way gives back what it has left out. The process can write either, and so put off its own
 * samples.
 */
#include "countdown.h"

#define X86_LOOP	0xe2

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

/* The events among the first @nr instructions of a block's path. */
static int events_before(const struct spt_cache *cache, const struct spt_block *block,
			 unsigned int nr)
{
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	int events = 0;

	while (nr--)
		events += spt_insn_counts(insns[nr]) >> counted(cache) & 1;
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
	spt_asm_slot(a, X86_MOV_LOAD, SPT_RCX, SPT_SLOT(countdown));
	asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, amount);
}

static void emit_add(struct spt_asm *a, int amount)
{
	emit_sum(a, amount);
	spt_asm_slot(a, X86_MOV_STORE, SPT_RCX, SPT_SLOT(countdown));
}

/* Skip @size bytes unless the sum in RCX is negative. It is never far above zero in a tally. */
static void emit_skip_unless_negative(struct spt_asm *a, u8 size)
{
	ASM(a, 0x48, 0x0f, 0xc9);				/* bswap %rcx */
	ASM(a, X86_ADDR32, X86_JRCXZ, size);			/* jecxz */
}

/* Borrow RCX, and skip @size bytes if the next event is due after @events more. */
static void emit_skip_if_due(struct spt_asm *a, int events, u8 size)
{
	asm_borrow(a, SPT_RCX);
	if (a->log_reg == SPT_LOG_REG_NATIVE) {
		spt_asm_slot(a, X86_MOV_LOAD, SPT_RCX, SPT_SLOT(log));
		asm_lea(a, X86_REX_W, SPT_RCX, SPT_RCX, events << SPT_TALLY_SHIFT);
	} else {
		ASM(a, 0x49, X86_LEA, 0x8b);			/* lea x(%r11), %rcx */
		asm_u32(a, events << SPT_TALLY_SHIFT);
	}
	emit_skip_unless_negative(a, size);
}

/* Write the start of a block. Returns the offset of the end of the jump to its countdown copy. */
u32 spt_countdown_emit_entry(struct spt_asm *a)
{
	int events = events_from(a->cache, a->block, 0);

	if (a->cache->format.is_tally) {
		/* The jump is the last five bytes of a NOP, so the usual case takes no branch. */
		emit_skip_if_due(a, events, 3);
		ASM(a, 0x0f, 0x1f, 0x84, X86_JMP, 0, 0, 0, 0);
	} else {
		emit_add(a, -events);
		emit_skip_unless_negative(a, X86_JMP_SIZE);
		ASM(a, X86_JMP, 0, 0, 0, 0);
	}
	return asm_offset(a);
}

/*
 * In a countdown copy, trap if the next instruction may be the one that is due. It adds to
 * @counts if it goes along the path. The copy keeps the same registers borrowed as its block.
 */
void spt_countdown_emit_check(struct spt_asm *a, u16 counts)
{
	bool had_rcx = a->borrowed & BIT(SPT_RCX);
	const struct spt_retired insn = { .counts = counts };
	unsigned int index = a->index;

	if (!spt_may_count(insn, counted(a->cache)))
		return;
	if (a->cache->format.is_tally) {
		emit_skip_if_due(a, events_before(a->cache, a->block, index), 1);
		asm_progress(a, SPT_AT_SAMPLE_TRAP, index);
		ASM(a, 0xb1, X86_INT3);				/* mov $INT3, %cl */
	} else {
		/* That is the budget here. LOOP falls through if it is one. */
		emit_sum(a, MARGIN + events_from(a->cache, a->block, index));
		ASM(a, X86_LOOP, 1);
		asm_progress(a, SPT_AT_SAMPLE_TRAP, index);
		ASM(a, X86_INT3);
	}
	asm_progress(a, SPT_AT_INSN, index);
	if (!had_rcx)
		asm_give_back(a, SPT_RCX);
}

/* Borrow RCX, and make the slot right for a thread that leaves by @edge. */
void spt_countdown_emit_exit(struct spt_asm *a, const struct spt_edge *edge)
{
	struct spt_slice slice = spt_edge_slice(a->cache, a->block, edge);
	int unused = events_from(a->cache, a->block, 0);
	enum spt_count count = counted(a->cache);
	unsigned int i;

	asm_borrow(a, SPT_RCX);
	if (a->cache->format.is_tally)
		return;
	for (i = 0; i < slice.nr; i++)
		unused -= spt_insn_counts(spt_slice_insn(&slice, i)) >> count & 1;
	/* spt_cache_continue() leaves the slot as it is. */
	if (edge->kind == SPT_EDGE_SYSCALL && spt_may_count(SPT_SYSCALL_INSN, count))
		unused--;
	if (unused)
		emit_add(a, unused);
}

/*
 * Set the slot, or the start of the tally, for a thread that enters @block at instruction @index.
 * Returns true if it has to enter the countdown copy. The code at index 0 sees to that itself.
 */
bool spt_countdown_start(const struct spt_cache *cache, struct spt_context *context,
			 const struct spt_block *block, unsigned int index,
			 const struct spt_demand *demand)
{
	s64 budget = min_t(u64, demand->budget[counted(cache)],
			   cache->config.ring ? MAX_RING_BUDGET : MAX_BUDGET);
	s64 left = budget - MARGIN;

	if (index)
		left -= events_from(cache, block, index);
	spt_slots(context)->countdown = left;
	/* The block's exit will add the events before @index too. */
	if (cache->format.is_tally)
		context->run.log_start = (u64)(1 - budget - events_before(cache, block, index)) <<
					 SPT_TALLY_SHIFT;
	return index && left < 0;
}
