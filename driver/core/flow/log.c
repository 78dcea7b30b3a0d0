// SPDX-License-Identifier: GPL-2.0
/* Hands a log to the sinks of a flow: whole to those that can take it so, else replayed. */
#include "log.h"

static void replay_stretch(struct spt_sink *sink, const struct spt_stretch *stretch,
			   unsigned int first)
{
	const struct spt_sink_ops *ops = sink->ops;
	unsigned int i;

	for (i = first; i + 1 < stretch->nr; i++)
		ops->retire(sink, stretch->insns[i].insn, spt_stretch_ip(stretch, i),
			    spt_stretch_ip(stretch, i + 1), SPT_MODE_64);
	if (stretch->time && ops->time)
		ops->time(sink, stretch->time, true);
	if (i < stretch->nr)
		ops->retire(sink, spt_stretch_insn(stretch, i), spt_stretch_ip(stretch, i),
			    stretch->next, SPT_MODE_64);
}

static bool replay_log(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_log_reader reader = log->entries;
	unsigned int first = log->resumed.nr;
	struct spt_stretch stretch;

	for (; reader.pos < reader.end; first = 0) {
		if (!spt_log_read(log, &reader, &stretch))
			return false;
		replay_stretch(sink, &stretch, first);
	}
	replay_stretch(sink, &log->tail, first);
	return true;
}

/*
 * The program can see to it that no exit or word is in the CPU's caches. A sink would wait
 * for them a few at a time, as each decides its branches or where it stores. Here many are
 * fetched at once, by loads, because a CPU may drop a prefetch instruction.
 */
static __always_inline void fetch_items(struct spt_log_reader reader, const u8 *items, size_t size)
{
	size_t nr_entries = (reader.end - reader.pos) / SPT_LOG_ENTRY_MIN;
	size_t offset, scale = size / SPT_LOG_NAME(1), last = reader.mask * scale;

	if (nr_entries * SPT_LOG_STREAM_RATIO > last / SPT_CACHE_LINE) {
#pragma GCC unroll 8
		for (offset = 0; offset <= last; offset += SPT_CACHE_LINE)
			(void)READ_ONCE(items[offset]);
		return;
	}
	for (; reader.pos < reader.end; reader.pos += SPT_LOG_ENTRY_MIN)
		(void)READ_ONCE(items[(READ_ONCE(*(const u32 *)reader.pos) & reader.mask) * scale]);
}

/**
 * spt_flow_drain() - report a whole log
 * @flow: the flow
 * @log: recorded for a &struct spt_demand that has the needs of all sinks of @flow
 *
 * Context: Any, after spt_flow_resume().
 * Return: false if a sink found that the log makes no sense.
 */
bool spt_flow_drain(struct spt_flow *flow, const struct spt_log *log)
{
	struct spt_sink *sink;
	bool sound = true;

	if (log->words)
		fetch_items(log->entries, log->words, sizeof(u64));
	else
		fetch_items(log->entries, log->entries.exits, sizeof(struct spt_exit));
	for (sink = flow->sinks; sink; sink = sink->next) {
		if (sink->ops->drain)
			sound &= sink->ops->drain(sink, log);
		else if (sink->ops->retire)
			sound &= replay_log(sink, log);
	}
	return sound;
}
