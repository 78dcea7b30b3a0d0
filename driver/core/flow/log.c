// SPDX-License-Identifier: GPL-2.0
/* Hands a log to the sinks of a flow: whole to those that can take it so, else replayed. */
#include "log.h"

/**
 * spt_log_read() - take one entry from a log
 * @log: the log
 * @reader: a copy of @log->entries that has not reached its end; moves past the entry
 * @stretch: gets what the entry stands for
 *
 * Context: Any.
 * Return: false if the entry runs past the end of the log.
 */
bool spt_log_read(const struct spt_log *log, struct spt_log_reader *reader,
		  struct spt_stretch *stretch)
{
	const struct spt_exit *exit = spt_log_peek(reader);
	const u8 *extra = reader->pos + SPT_LOG_ENTRY_MIN;

	if (extra + exit->extra > reader->end)
		return false;
	reader->pos = extra + exit->extra;

	stretch->insns = log->insns + exit->insns;
	stretch->ip = exit->ip;
	stretch->time = exit->timed ? spt_log_word(extra) : 0;
	stretch->nr = exit->nr_insns;
	stretch->side = exit->side;
	stretch->traced = exit->traced;
	if (exit->has_target)
		stretch->next = spt_log_word(reader->pos - sizeof(u64));
	else if (!exit->indirect)
		stretch->next = exit->target;
	else if (reader->pos < reader->end)
		stretch->next = spt_log_peek(reader)->ip;
	else
		stretch->next = log->last_target;
	return true;
}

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

	for (sink = flow->sinks; sink; sink = sink->next) {
		if (sink->ops->drain)
			sound &= sink->ops->drain(sink, log);
		else if (sink->ops->retire)
			sound &= replay_log(sink, log);
	}
	return sound;
}
