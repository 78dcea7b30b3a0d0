// SPDX-License-Identifier: GPL-2.0
/*
 * The format of one count alone: each exit adds to SPT_LOG_REG, and there is no log. For a branch
 * stack, an exit with a wanted kind of branch also writes its name to a ring.
 */
#include "format.h"
#include "profile.h"

static unsigned int tally_shift(const struct spt_cache_config *config)
{
	return config->countdown ? SPT_TALLY_SHIFT : 0;
}

static u32 tally_advance(const struct spt_cache *cache, const struct spt_edge *edge)
{
	const struct spt_cache_config *config = &cache->config;
	struct spt_slice slice = spt_edge_slice(cache, spt_edge_block(cache, edge), edge);
	unsigned int i, events = 0, transfers = 0;

	if (config->tally == SPT_COUNT_INSTRUCTIONS && !config->ring)
		return slice.nr << tally_shift(config);
	for (i = 0; i < slice.nr; i++) {
		struct spt_block_insn insn = spt_slice_insn(&slice, i);

		events += spt_insn_counts(insn) >> config->tally & 1;
		transfers |= BIT(insn.transfer);
	}
	return (events << tally_shift(config)) + !!(transfers & config->ring);
}

static void tally_add_exit(struct spt_cache *cache, const struct spt_block *block,
			   const struct spt_edge *edge, struct spt_record *record)
{
	record->advance = tally_advance(cache, edge);
	if (cache->config.ring) {
		record->in_ring = record->advance % BIT(SPT_TALLY_SHIFT);
		record->has_target = spt_summarize(cache, block, edge, false)->indirect;
	}
}

/* An interrupt in here can make the count wrong by one, which does no harm. */
static void emit_exit_counter(struct spt_asm *a, u32 index)
{
	u32 counter = SPT_LOG_OFFSET + index * sizeof(u32);

	asm_borrow(a, SPT_RAX);
	ASM(a, X86_GS, X86_MOV_LOAD, 0x04, SIB_ABSOLUTE);	/* mov %gs:x, %eax */
	asm_u32(a, counter);
	ASM(a, X86_LEA, 0x40, 0x01);				/* lea 1(%rax), %eax */
	ASM(a, X86_GS, X86_MOV_STORE, 0x04, SIB_ABSOLUTE);	/* mov %eax, %gs:x */
	asm_u32(a, counter);
	asm_give_back(a, SPT_RAX);
}

/* The slot is the tally's low byte. */
static void emit_ring_entry(struct spt_asm *a, const struct spt_record *record)
{
	asm_borrow(a, SPT_RCX);
	ASM(a, 0x41, 0x0f, 0xb6, 0xcb);				/* movzbl %r11b, %ecx */
	ASM(a, X86_GS, 0xc7, 0x04, 0x8d);			/* movl $x, %gs:y(,%rcx,4) */
	asm_u32(a, SPT_SLOT(ring.names));
	asm_u32(a, record->name);
	if (!record->has_target)
		return;
	ASM(a, X86_GS, X86_REX_W, X86_MOV_STORE, 0x14, 0xcd);	/* mov %rdx, %gs:y(,%rcx,8) */
	asm_u32(a, SPT_SLOT(ring.targets));
}

static void tally_emit(struct spt_asm *a, const struct spt_record *record)
{
	u32 index = record->name >> SPT_NAME_SHIFT;

	if (record->name & SPT_NAME_INDIRECT)
		asm_set_slot(a, SPT_SLOT(indirect), record->name);
	if (a->cache->profile.counting && record->name & SPT_NAME_HOT && index < SPT_EXIT_COUNTERS)
		emit_exit_counter(a, index);
	if (record->in_ring)
		emit_ring_entry(a, record);
	if (record->advance)
		asm_log_advance(a, record->advance);
}

static bool tally_find_entries(const struct spt_context *context, u64 first, u64 pointer,
			       struct spt_log *log)
{
	const struct spt_cache_config *config = &log->cache->config;

	log->tallied = config->tally;
	log->tally = (pointer - first) >> tally_shift(config);
	log->ring = config->ring ? &spt_slots(context)->ring : NULL;
	log->nr_ring = (pointer - first) % BIT(SPT_TALLY_SHIFT);
	return true;
}

/* The call brings the next sample nearer. */
static bool tally_skip_syscall(const struct spt_cache *cache, const struct spt_context *context,
			       u64 *pointer)
{
	if (cache->config.countdown && spt_may_count(SPT_SYSCALL_INSN, cache->config.tally))
		*pointer += BIT(SPT_TALLY_SHIFT);
	return true;
}

const struct spt_format_ops spt_tally_ops = {
	.add_exit	= tally_add_exit,
	.emit		= tally_emit,
	.advance	= tally_advance,
	.last_indirect	= spt_indirect_from_slot,
	.find_entries	= tally_find_entries,
	.skip_syscall	= tally_skip_syscall,
};
