// SPDX-License-Identifier: GPL-2.0
/* The hot loop of tracing: packets from a log, mostly from the summaries of its exits. */
#include "../flow/log.h"
#include "internal.h"

/* The largest log entry that needs no replay, and the most trace that one yields. */
#define TARGET_ENTRY	(SPT_LOG_ENTRY_MIN + sizeof(u64))
#define ENTRY_BYTES	16
/* With this many TNT bits pending, the next entry's might not fit in a packet. */
#define FULL_TNT	BIT_ULL(SPT_LONG_TNT_BITS - SPT_MAX_EXITS + 1)

/* Returns false if the return at the end of @exit, if any, cannot be compressed. */
static __always_inline bool follow_calls(struct spt_stream *s, u64 *returns,
					 const struct spt_exit *exit, unsigned int ops, u64 target)
{
	if (ops & SPT_EXIT_CALLS)
		spt_push_returns(s, returns, exit->calls, exit->nr_calls, exit->deepest);
	return !(ops & SPT_EXIT_RETURN) || spt_pop_return(s, returns, target);
}

/*
 * Takes the entries that start before @end, and looks at the one after them.
 * Returns false at one that needs a replay. Here, pending TNT bits have a stop
 * bit above them instead of a count.
 */
static __always_inline bool encode(struct spt_log_reader *reader, const u8 *end,
				   struct spt_encoder *enc, bool filtered)
{
	struct spt_stream s = enc->stream;
	struct spt_log_reader r = *reader;
	const struct spt_exit *exit, *next = spt_log_peek(&r);
	u64 tnt = spt_take_tnt(&s, s.nr_tnt);

	s.nr_tnt = 0;
	while (r.pos < end) {
		const u8 *entry = r.pos;
		unsigned int ops;

		exit = next;
		ops = exit->ops;
		if (unlikely(ops & SPT_EXIT_REPLAY))
			break;
		r.pos += filtered && ops & SPT_EXIT_TARGET ? TARGET_ENTRY : SPT_LOG_ENTRY_MIN;
		next = spt_log_peek(&r);
		/* Did it go to code outside the filters, which left no entry? */
		if (filtered && ops & SPT_EXIT_TARGET &&
		    unlikely(spt_log_word(entry + SPT_LOG_ENTRY_MIN) != next->ip ||
			     !next->traced)) {
			r.pos = entry;
			break;
		}

		tnt = tnt << exit->nr_tnt | exit->tnt;
		if (ops & (SPT_EXIT_CALLS | SPT_EXIT_RETURN) &&
		    unlikely(!follow_calls(&s, enc->returns, exit, ops, next->ip))) {
			tnt >>= 1;
			ops = SPT_EXIT_JUMP;
		}
		if (ops & SPT_EXIT_JUMP) {
			spt_put_short_tnts(&s, tnt);
			spt_put_ip(&s, SPT_PKT_TIP, next->ip);
			tnt = 1;
		} else if (unlikely(tnt >= FULL_TNT)) {
			spt_put(&s, tnt << 16 | SPT_PKT_LONG_TNT, 8);
			tnt = 1;
		}
	}
	s.tnt = tnt;
	s.nr_tnt = 63 - __builtin_clzll(tnt);
	enc->stream = s;
	reader->pos = r.pos;
	return r.pos >= end;
}

static noinline bool encode_filtered(struct spt_log_reader *reader, const u8 *end,
				     struct spt_encoder *enc)
{
	return encode(reader, end, enc, true);
}

static noinline bool encode_unfiltered(struct spt_log_reader *reader, const u8 *end,
				       struct spt_encoder *enc)
{
	return encode(reader, end, enc, false);
}

/* Stops at an entry that needs a replay, when a PSB is due, or shortly before the end. */
static void encode_summaries(struct spt_log_reader *reader, struct spt_encoder *enc)
{
	const u8 *limit = enc->psb_at < enc->end ? enc->psb_at : enc->end;
	const u8 *last = reader->end - TARGET_ENTRY;
	struct spt_stream *s = &enc->stream;
	bool more = true;

	if (BIT_ULL(s->nr_tnt) >= FULL_TNT)
		spt_flush_tnt(s);
	while (more && s->pos < limit && reader->pos < last) {
		/* So little of the log that the loop need not watch its output. */
		size_t size = ((limit - s->pos) / ENTRY_BYTES + 8) * SPT_LOG_ENTRY_MIN;
		const u8 *end = size < last - reader->pos ? reader->pos + size : last;

		more = spt_ranges_filter(enc->ranges) ? encode_filtered(reader, end, enc) :
							encode_unfiltered(reader, end, enc);
	}
}

/* Encode the instructions of @stretch one by one, from number @first on. */
static void replay_stretch(struct spt_encoder *enc, const struct spt_stretch *stretch,
			   unsigned int first)
{
	unsigned int i = first;
	struct spt_retired last;

	if (!stretch->traced || first >= stretch->nr) {
		if (stretch->time)
			spt_enc_time(enc, stretch->time, true);
		return;
	}

	/* Summaries do not keep @enc->ip up to date. */
	enc->ip = spt_stretch_ip(stretch, first);
	spt_enc_resume(enc, enc->ip, SPT_MODE_64);
	for (; i < stretch->nr - 1; i++)
		spt_enc_retire(enc, stretch->insns[i].insn, spt_stretch_ip(stretch, i + 1),
			       SPT_MODE_64);
	last = spt_stretch_insn(stretch, i);
	if (stretch->time)
		spt_enc_time(enc, stretch->time, last.transfer == SPT_FLOW_NONE);
	spt_enc_retire(enc, last, stretch->next, SPT_MODE_64);
}

/**
 * spt_enc_drain() - write the packets for a whole log
 * @enc: the encoder
 * @log: no longer than spt_cache_window() allowed for the room that @enc has
 *
 * Context: Any.
 * Return: false if the log makes no sense, or needs more room than an honest one can.
 */
bool spt_enc_drain(struct spt_encoder *enc, const struct spt_log *log)
{
	struct spt_log_reader reader = log->entries;
	unsigned int first = log->resumed.nr;
	struct spt_stretch stretch;

	if (!log->packets)
		return true;
	/* The first entry is always replayed: the thread may have resumed in mid-block. */
	for (; reader.pos < reader.end; first = 0) {
		if (!spt_enc_room(enc) || !spt_log_read(log, &reader, &stretch))
			return false;
		replay_stretch(enc, &stretch, first);
		if (enc->on)
			encode_summaries(&reader, enc);
	}
	replay_stretch(enc, &log->tail, first);
	enc->ip = log->tail.next;
	return true;
}
