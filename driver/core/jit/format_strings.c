// SPDX-License-Identifier: GPL-2.0
/* The format of a plain trace: each exit logs its name, and has a packet string (pt/strings.h). */
#include "../pt/strings.h"
#include "format.h"

static u32 entry_size(unsigned int tier)
{
	return tier == SPT_HOT ? SPT_LOG_ENTRY_MIN : SPT_LOG_ENTRY_COLD;
}

/* The TNT bits of the path to @edge, with a stop bit above them. */
static u64 tnt_bits(const struct spt_cache *cache, const struct spt_block *block,
		    const struct spt_edge *edge, bool indirect)
{
	const struct spt_block_insn *insn = spt_block_insns(cache, block);
	const struct spt_block_insn *end = insn + edge->nr_insns - indirect;
	u64 tnt = 1;

	/* A cold path follows no branch, and has an edge for each conditional one. */
	if (block->tier == SPT_COLD) {
		tnt <<= edge - spt_block_edges(cache, block);
		return edge->kind == SPT_EDGE_SIDE ? tnt << 1 | 1 : tnt;
	}
	for (; insn < end; insn++) {
		unsigned int transfer = insn->transfer;

		if (likely(transfer == SPT_FLOW_NONE))
			continue;
		/* A return that needs no TIP goes back to a call on the path, and is compressed. */
		if (transfer <= SPT_FLOW_TAKEN || transfer == SPT_FLOW_RETURN)
			tnt = tnt << 1 | (transfer != SPT_FLOW_NOT_TAKEN);
	}
	return tnt ^ (edge->kind == SPT_EDGE_SIDE);
}

static void add_slow_exit(struct spt_cache *cache, const struct spt_block *block,
			  const struct spt_edge *edge, struct spt_record *record)
{
	struct spt_summary *exit = spt_summarize(cache, block, edge, record->timed);
	struct spt_tier *tier = &cache->tiers[block->tier];

	/* One for a system call is the last in its log. Any other takes as long as many strings. */
	if (!exit->syscall)
		tier->nr_slow++;
	record->advance = exit->syscall ? SPT_LOG_ENTRY_FULL : SPT_LOG_ENTRY_MAX;
	exit->extra = record->advance - SPT_LOG_ENTRY_MIN;
	spt_word_add(tier, SPT_STRING_SLOW | (tier->summaries.nr - 1));
}

static void strings_add_exit(struct spt_cache *cache, const struct spt_block *block,
			     const struct spt_edge *edge, struct spt_record *record)
{
	bool indirect = edge->kind == SPT_EDGE_INDIRECT || edge->kind == SPT_EDGE_PREDICTED;
	enum spt_tip tip = block->entry & SPT_ENTRY_TIP ? SPT_TIP_NEAR : SPT_TIP_NONE;

	if (indirect)
		record->name |= SPT_NAME_INDIRECT;
	/* A near TIP assumes that the decoder's last IP is in the region of the block before. */
	if (record->timed ||
	    (!indirect && spt_region(block->ip) != spt_region(spt_edge_target(block, edge)))) {
		add_slow_exit(cache, block, edge, record);
		return;
	}
	record->advance = entry_size(block->tier);
	spt_word_add(&cache->tiers[block->tier],
		     spt_string_make(tip, block->ip, tnt_bits(cache, block, edge, indirect)));
}

static void strings_emit(struct spt_asm *a, const struct spt_record *record)
{
	if (record->advance == SPT_LOG_ENTRY_COLD && record->name & SPT_NAME_INDIRECT) {
		ASM(a, 0x41, 0xc7, 0x43, SPT_LOG_ENTRY_COLD - sizeof(u32));  /* movl $x, y(%r11) */
		asm_u32(a, record->name);
	} else if (record->advance > SPT_LOG_ENTRY_COLD && !record->timed) {
		/* So much padding must not stick out into the guard page. */
		asm_log_store(a, X86_REX, SPT_RAX, record->advance - sizeof(u32));
	}
	asm_log_name(a, record->name);
	asm_log_advance(a, record->advance);
}

/* Log a TIP for the address in SPT_TARGET_REG. */
void spt_strings_emit_target(struct spt_asm *a)
{
	asm_log_store(a, X86_REX_W, SPT_TARGET_REG, SPT_LOG_ENTRY_COLD - sizeof(u64));
	asm_log_name(a, SPT_NAME_TARGET);
	asm_log_advance(a, SPT_LOG_ENTRY_COLD);
}

/* Log a TIP for the address of a hot block, which takes less of the log. */
void spt_strings_emit_far_tip(struct spt_asm *a)
{
	asm_log_name(a, spt_exit_add(a->tier, a->block, SPT_NO_EDGE));
	spt_word_add(a->tier, spt_string_make(SPT_TIP_FAR, a->block->ip, 1));
	asm_log_advance(a, SPT_LOG_ENTRY_MIN);
}

static u32 strings_advance(const struct spt_cache *cache, const struct spt_edge *edge)
{
	return entry_size(edge->tier);
}

static u32 strings_entry_size(const struct spt_log *log, u32 name)
{
	return spt_log_word(log, name) & SPT_STRING_SLOW ? 0 : entry_size(name & SPT_NAME_HOT);
}

static u32 strings_last_indirect(const struct spt_context *context, u64 pointer)
{
	struct spt_log log;

	if (!spt_log_find_entries(context, context->run.log_start, pointer, &log) ||
	    log.start == log.end)
		return 0;
	return spt_log_name(log.end - sizeof(u32));
}

static void find_slice(const struct spt_log *log, u32 name, struct spt_slice *slice)
{
	struct spt_block *block;
	const struct spt_edge *edge = spt_exit_edge(log->cache, name, &block);

	*slice = edge ? spt_edge_slice(log->cache, block, edge) :
			  spt_block_slice(log->cache, block, 0);
}

static bool strings_find_entries(const struct spt_context *context, u64 first, u64 pointer,
				 struct spt_log *log)
{
	/* The padding of a cold entry may stick out. */
	if (pointer - spt_log_limit(context) < SPT_LOG_ENTRY_COLD)
		pointer = spt_log_limit(context);
	log->find_slice = find_slice;
	return spt_log_find_entries(context, first, pointer, log);
}

const struct spt_format_ops spt_strings_ops = {
	.add_exit	= strings_add_exit,
	.emit		= strings_emit,
	.advance	= strings_advance,
	.entry_size	= strings_entry_size,
	.last_indirect	= strings_last_indirect,
	.find_entries	= strings_find_entries,
	.skip_syscall	= spt_log_skip_syscall,
};
