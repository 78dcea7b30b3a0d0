// SPDX-License-Identifier: GPL-2.0
/* Sets up an encoder as a sink of retired flow. */
#include "../flow/log.h"
#include "internal.h"

static struct spt_encoder *to_encoder(struct spt_sink *sink)
{
	return container_of(sink, struct spt_encoder, sink);
}

static void spt_enc_sink_resume(struct spt_sink *sink, u64 ip, enum spt_mode mode, u64 tsc)
{
	struct spt_encoder *enc = to_encoder(sink);

	spt_timing_translated(enc, tsc);
	/* After a trap of the engine's own, the trace goes on as if there had been none. */
	if (!enc->on || enc->ip != ip)
		spt_enc_time(enc, tsc, true);
	spt_enc_resume(enc, ip, mode);
}

static void spt_enc_sink_retire(struct spt_sink *sink, struct spt_retired insn, u64 ip, u64 next,
				enum spt_mode next_mode)
{
	spt_enc_retire(to_encoder(sink), insn.transfer, ip + insn.len, next, next_mode);
}

static void spt_enc_sink_time(struct spt_sink *sink, u64 tsc, bool exact)
{
	spt_enc_time(to_encoder(sink), tsc, exact);
}

static void spt_enc_sink_translating(struct spt_sink *sink, u64 tsc)
{
	struct spt_encoder *enc = to_encoder(sink);

	if (enc->on && enc->config.tsc)
		spt_timing_translating(enc, tsc);
	else
		spt_enc_time(enc, tsc, false);
}

static void spt_enc_sink_overhead(struct spt_sink *sink, u64 since, u64 tsc)
{
	struct spt_encoder *enc = to_encoder(sink);

	if (!enc->config.tsc)
		return;
	if (!enc->on)
		enc->clock.overhead += tsc - since;
	else if (!enc->translating)
		spt_timing_translating(enc, max(since, enc->clock.now));
}

static void spt_enc_sink_interrupt(struct spt_sink *sink, u64 tsc)
{
	struct spt_encoder *enc = to_encoder(sink);

	spt_enc_time(enc, tsc, true);
	/* With noirq, spt_enc_resume() writes the FUP if the thread resumes elsewhere. */
	if (!enc->config.noirq)
		spt_enc_interrupt(enc);
}

static void spt_enc_sink_ptwrite(struct spt_sink *sink, u64 ip, u64 payload, unsigned int size,
				 u64 tsc)
{
	spt_enc_time(to_encoder(sink), tsc, true);
	spt_enc_ptwrite(to_encoder(sink), ip, payload, size);
}

/*
 * Writes the packets for all of @log, which is no longer than spt_cache_window() allowed for the
 * room that the encoder has. Returns false if the log is invalid, or needs more room, as only a
 * forged one can.
 */
static bool spt_enc_sink_drain(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_encoder *enc = to_encoder(sink);

	if (!log->packets)
		return true;
	if (!(log->find_slice ? spt_enc_drain_strings(enc, log) :
				spt_enc_drain_summaries(enc, log)))
		return false;
	if (log->tail.nr)
		spt_enc_insns(enc, &log->tail, log->start < log->end ? 0 : log->resumed.nr);
	enc->ip = log->tail.next;
	return true;
}

static bool spt_enc_sink_syscall(struct spt_sink *sink, const struct spt_log *log, u64 tsc)
{
	struct spt_encoder *enc = to_encoder(sink);

	if (spt_enc_short_syscall(enc, log, tsc))
		return true;
	/* The call has packets of its own, even after an empty log. */
	return (!enc->on || spt_enc_room(enc)) && spt_sink_drain_syscall(sink, log, tsc);
}

/* The window takes no account of a trace without branches. It has only a time to lose here. */
static bool spt_enc_sink_syscall_time(struct spt_sink *sink, const struct spt_log *log, u64 tsc)
{
	return !spt_enc_room(to_encoder(sink)) || spt_sink_drain_syscall(sink, log, tsc);
}

static const struct spt_sink_ops ops_with_branches = {
	.resume		= spt_enc_sink_resume,
	.retire		= spt_enc_sink_retire,
	.time		= spt_enc_sink_time,
	.translating	= spt_enc_sink_translating,
	.overhead		= spt_enc_sink_overhead,
	.interrupt	= spt_enc_sink_interrupt,
	.ptwrite	= spt_enc_sink_ptwrite,
	.drain		= spt_enc_sink_drain,
	.syscall	= spt_enc_sink_syscall,
};

/* With branch=0 the trace must not depend on whether an engine runs for some other sink. */
static const struct spt_sink_ops ops_without_branches = {
	.resume		= spt_enc_sink_resume,
	.ptwrite	= spt_enc_sink_ptwrite,
	.syscall	= spt_enc_sink_syscall_time,
};

/*
 * Starts a new stream. @config is copied; @ranges must last while @enc is used. Call
 * spt_enc_set_output() and spt_flow_add() next.
 */
void spt_enc_init(struct spt_encoder *enc, const struct spt_enc_config *config,
		  const struct spt_ranges *ranges)
{
	memset(enc, 0, sizeof(*enc));
	memcpy(&enc->config, config, sizeof(*config));
	enc->sink.ops = config->branches ? &ops_with_branches : &ops_without_branches;
	enc->ranges = ranges;
	spt_forget_returns(&enc->stream, enc->returns);
}

/**
 * spt_enc_open() - continue an encoder's stream if possible, or else start a new one
 * @enc: an encoder that was used before, or all zeroes
 * @config: a stream continues only if this is unchanged
 * @ranges: as for spt_enc_init()
 *
 * Return: true if the last writer left tracing on. The stream then shows a gap.
 */
bool spt_enc_open(struct spt_encoder *enc, const struct spt_enc_config *config,
		  const struct spt_ranges *ranges)
{
	bool differs = !enc->sink.ops || memcmp(config, &enc->config, sizeof(*config));
	bool cut_off = enc->on || (enc->suspended && differs);

	if (cut_off || differs) {
		spt_enc_init(enc, config, ranges);
		enc->gap = cut_off;
	}
	enc->on = enc->suspended;
	enc->suspended = false;
	enc->ranges = ranges;
	return cut_off;
}

/* Fills in what an encoder with this @config and these @ranges needs from an engine. */
void spt_enc_demand(const struct spt_enc_config *config, const struct spt_ranges *ranges,
		    struct spt_demand *demand)
{
	/* With only filters whose files are not mapped, there is nothing to follow. */
	bool packets = config->branches && (ranges->nr || !ranges->selective);

	demand->packets = packets;
	demand->ranges = packets ? ranges : NULL;
	demand->retcomp = packets && config->retcomp;
	demand->compact = packets && config->compact;
	demand->time = packets && spt_enc_timed(config);
	demand->fine_time = packets && (config->cyc || (config->mtc && !config->mtc_period));
}
