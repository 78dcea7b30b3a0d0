// SPDX-License-Identifier: GPL-2.0
/* Hands a log to the sinks of a flow. */
#include "log.h"

#define COUNT(name)	BIT(SPT_COUNT_##name)
#define BRANCH		(COUNT(INSTRUCTIONS) | COUNT(BRANCHES))
#define TAKEN		(BRANCH | COUNT(TAKEN))

const u16 spt_transfer_counts[SPT_FLOW_RETURN + 1] = {
	[SPT_FLOW_NONE]			= COUNT(INSTRUCTIONS),
	[SPT_FLOW_NOT_TAKEN]		= BRANCH | COUNT(CONDITIONAL),
	[SPT_FLOW_TAKEN]		= TAKEN | COUNT(CONDITIONAL),
	[SPT_FLOW_JUMP]			= TAKEN,
	[SPT_FLOW_CALL]			= TAKEN | COUNT(CALLS),
	[SPT_FLOW_JUMP_INDIRECT]	= TAKEN | COUNT(INDIRECT),
	[SPT_FLOW_CALL_INDIRECT]	= TAKEN | COUNT(CALLS) | COUNT(INDIRECT),
	[SPT_FLOW_RETURN]		= TAKEN | COUNT(RETURNS),
};

static void fetch_table(const void *table, size_t size)
{
	size_t offset;

#pragma GCC unroll 8
	for (offset = 0; offset < size; offset += SPT_CACHE_LINE)
		(void)READ_ONCE(((const u8 *)table)[offset]);
}

/*
 * The program can see to it that no summary or word is in the CPU's caches. A sink would wait
 * for them a few at a time, as each decides its branches or where it stores. Here many are
 * fetched at once, by loads, because a CPU may drop a prefetch instruction.
 */
static void fetch_exits(const struct spt_log *log)
{
	const struct spt_exit_table *cold = &log->tables[SPT_COLD], *hot = &log->tables[SPT_HOT];
	size_t nr_entries = (log->end - log->start) / SPT_LOG_ENTRY_MIN;
	bool words = spt_log_has_words(log);
	size_t size = words ? sizeof(u64) : sizeof(struct spt_summary);
	const u8 *pos;

	if (nr_entries * SPT_LOG_STREAM_RATIO > (cold->nr + hot->nr) * size / SPT_CACHE_LINE) {
		fetch_table(words ? (const void *)cold->words : cold->summaries, cold->nr * size);
		fetch_table(words ? (const void *)hot->words : hot->summaries, hot->nr * size);
		return;
	}
	for (pos = log->start; pos < log->end; pos += SPT_LOG_ENTRY_MIN) {
		u32 name = spt_log_name(pos);
		const struct spt_exit_table *table = &log->tables[name & SPT_NAME_HOT];
		const u8 *items = words ? (const void *)table->words : table->summaries;

		(void)READ_ONCE(items[spt_index_or_zero(name >> SPT_NAME_SHIFT, table->nr) * size]);
	}
}

/* Among packet strings only the hot ones need that. The others are padded to pay for a miss. */
static void fetch_strings(const struct spt_log *log)
{
	const struct spt_exit_table *hot = &log->tables[SPT_HOT];
	size_t nr_entries = (log->end - log->start) / SPT_LOG_ENTRY_MIN;
	const u8 *pos;

	if (nr_entries * SPT_LOG_STREAM_RATIO > hot->nr * sizeof(u64) / SPT_CACHE_LINE) {
		fetch_table(hot->words, hot->nr * sizeof(u64));
		return;
	}
	for (pos = log->start; pos < log->end;) {
		u32 name = spt_log_name(pos);

		(void)READ_ONCE(*((const u8 *)hot->words + (name & hot->mask)));
		pos += SPT_LOG_ENTRY_COLD -
		       (name & SPT_NAME_HOT) * (SPT_LOG_ENTRY_COLD - SPT_LOG_ENTRY_MIN);
	}
}

static __always_inline void prefetch_log(const struct spt_log *log)
{
	if (log->end - log->start <= SPT_SHORT_LOG)
		return;
	if (log->find_slice)
		fetch_strings(log);
	else
		fetch_exits(log);
}

/*
 * Reports all of @log, after spt_flow_resume(). It must have been recorded for a demand that has
 * the needs of all sinks of @flow. Returns false if a sink finds it invalid.
 */
bool spt_flow_drain(struct spt_flow *flow, const struct spt_log *log)
{
	struct spt_sink *sink;
	bool valid = true;

	prefetch_log(log);
	for (sink = flow->sinks; sink; sink = sink->next)
		if (sink->ops->drain)
			valid &= sink->ops->drain(sink, log);
	return valid;
}

/* Report @log, and the SYSCALL at its @last_target, which returned at the time @tsc. */
bool spt_sink_drain_syscall(struct spt_sink *sink, const struct spt_log *log, u64 tsc)
{
	const struct spt_sink_ops *ops = sink->ops;

	if (ops->drain && !ops->drain(sink, log))
		return false;
	if (ops->retire)
		ops->retire(sink, SPT_SYSCALL_INSN, log->last_target, 0, SPT_MODE_64);
	if (ops->resume)
		ops->resume(sink, log->last_target + SPT_SYSCALL_INSN.len, SPT_MODE_64, tsc);
	return true;
}

/* Likewise, to all sinks. */
bool spt_flow_drain_syscall(struct spt_flow *flow, const struct spt_log *log, u64 tsc)
{
	struct spt_sink *sink;
	bool valid = true;

	prefetch_log(log);
	for (sink = flow->sinks; sink; sink = sink->next)
		valid &= sink->ops->syscall ? sink->ops->syscall(sink, log, tsc) :
					      spt_sink_drain_syscall(sink, log, tsc);
	return valid;
}
