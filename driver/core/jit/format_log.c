// SPDX-License-Identifier: GPL-2.0
/* The format that serves any sinks: each exit logs its name, and has a summary. */
#include "format.h"

/* Code outside the filters is of no interest to the encoder, but cold code logs for the profile. */
static u32 entry_size(const struct spt_cache *cache, const struct spt_summary *exit)
{
	if (exit->traced || exit->timed || exit->tier == SPT_COLD || cache->format.sees_all)
		return SPT_LOG_ENTRY_MIN + exit->extra;
	return 0;
}

static void log_add_exit(struct spt_cache *cache, const struct spt_block *block,
			 const struct spt_edge *edge, struct spt_record *record)
{
	const struct spt_summary *exit = spt_summarize(cache, block, edge, record->timed);

	if (cache->format.has_words)
		spt_word_add(&cache->tiers[block->tier],
			     spt_counts_pack(exit) | spt_branches_pack(exit->transfers));
	record->advance = entry_size(cache, exit);
	record->has_target = exit->has_target;
}

static void log_emit(struct spt_asm *a, const struct spt_record *record)
{
	if (record->name & SPT_NAME_INDIRECT)
		asm_set_slot(a, SPT_SLOT(indirect), record->name);
	if (!record->advance)
		return;
	/* A target or a time ends the entry. Padding is written too, so that the guard is hit. */
	if (record->has_target || (record->advance > SPT_LOG_ENTRY_MIN && !record->timed))
		asm_log_store(a, X86_REX_W, SPT_TARGET_REG, record->advance - sizeof(u64));
	asm_log_name(a, record->name);
	asm_log_advance(a, record->advance);
}

static u32 log_advance(const struct spt_cache *cache, const struct spt_edge *edge)
{
	const struct spt_summary *summaries = cache->tiers[edge->tier].summaries.items;

	return entry_size(cache, &summaries[edge->exit >> SPT_NAME_SHIFT]);
}

static u32 log_entry_size(const struct spt_log *log, u32 name)
{
	return SPT_LOG_ENTRY_MIN + (spt_log_has_words(log) ? 0 : spt_log_summary(log, name)->extra);
}

u32 spt_indirect_from_slot(const struct spt_context *context, u64 pointer)
{
	return READ_ONCE(spt_slots(context)->indirect);
}

/* @first is ours, and lies in the log. */
bool spt_log_find_entries(const struct spt_context *context, u64 first, u64 pointer,
			  struct spt_log *log)
{
	u64 window = spt_log_limit(context) - first, size = pointer - first;

	if (size > window || size % SPT_LOG_ENTRY_MIN)
		return false;
	log->start = (const u8 *)context->data + (first - context->base);
	log->end = log->start + array_index_nospec(size, window + 1);
	return true;
}

bool spt_log_skip_syscall(const struct spt_cache *cache, const struct spt_context *context,
			  u64 *pointer)
{
	u64 first = context->run.log_start, used = *pointer - first;
	u64 window = spt_log_limit(context) - first;
	u32 cost = cache->window.syscall;

	/* Leave some log: coming back now is cheaper than a fault. */
	if (used > window || window - used < cost + 2 * SPT_LOG_ENTRY_MAX ||
	    used % SPT_LOG_ENTRY_MIN)
		return false;
	*pointer = first + array_index_nospec(used, window + 1) + cost;
	return true;
}

const struct spt_format_ops spt_log_ops = {
	.add_exit	= log_add_exit,
	.emit		= log_emit,
	.advance	= log_advance,
	.entry_size	= log_entry_size,
	.last_indirect	= spt_indirect_from_slot,
	.find_entries	= spt_log_find_entries,
	.skip_syscall	= spt_log_skip_syscall,
};
