// SPDX-License-Identifier: GPL-2.0
/* Packets from the summaries of the exits in a log, and from parts of blocks. */
#include "../flow/log.h"
#include "internal.h"

/* The largest log entry that the fast loop takes, and the most trace that one yields. */
#define TARGET_ENTRY	(SPT_LOG_ENTRY_MIN + sizeof(u64))
#define ENTRY_BYTES	16
/* With this many TNT bits pending, the next entry's might not fit in a packet. */
#define FULL_TNT	BIT_ULL(SPT_LONG_TNT_BITS - SPT_MAX_EXITS + 1)

/* Returns false if the return at the end of @exit, if any, cannot be compressed. */
static __always_inline bool follow_calls(struct spt_stream *s, u64 *returns,
					 const struct spt_summary *exit, unsigned int ops,
					 u64 target)
{
	if (ops & SPT_EXIT_CALLS)
		spt_push_returns(s, returns, exit->calls, exit->nr_calls, exit->deepest);
	return !(ops & SPT_EXIT_RETURN) || spt_pop_return(s, returns, target);
}

/*
 * Takes the entries that start before @end, and looks at the one after them.
 * Returns false at one that is for spt_enc_exit(). Here, pending TNT bits have a stop
 * bit above them instead of a count.
 */
static __always_inline bool encode_fast(struct spt_encoder *enc, const struct spt_log *log,
					const u8 **from, const u8 *end, bool filtered)
{
	struct spt_stream s = enc->stream;
	const u8 *pos = *from;
	const struct spt_summary *exit, *next = spt_log_peek(log, pos);
	u64 tnt = spt_take_tnt(&s, s.nr_tnt);

	s.nr_tnt = 0;
	while (pos < end) {
		const u8 *entry = pos;
		unsigned int ops;

		exit = next;
		ops = exit->ops;
		if (unlikely(ops & SPT_EXIT_SLOW))
			break;
		pos += filtered && ops & SPT_EXIT_TARGET ? TARGET_ENTRY : SPT_LOG_ENTRY_MIN;
		next = spt_log_peek(log, pos);
		/* Did it go to code outside the filters, which left no entry? */
		if (filtered && ops & SPT_EXIT_TARGET &&
		    unlikely(spt_log_load(entry + SPT_LOG_ENTRY_MIN) != next->ip ||
			     !next->traced)) {
			pos = entry;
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
	*from = pos;
	return pos >= end;
}

static noinline bool encode_filtered(struct spt_encoder *enc, const struct spt_log *log,
				     const u8 **pos, const u8 *end)
{
	return encode_fast(enc, log, pos, end, true);
}

static noinline bool encode_unfiltered(struct spt_encoder *enc, const struct spt_log *log,
				       const u8 **pos, const u8 *end)
{
	return encode_fast(enc, log, pos, end, false);
}

/* Stops at an entry for spt_enc_exit(), when a PSB is due, or shortly before the end. */
static void encode_summaries(struct spt_encoder *enc, const struct spt_log *log, const u8 **pos)
{
	const u8 *limit = min(enc->psb_at, enc->end);
	const u8 *last = log->end - TARGET_ENTRY;
	struct spt_stream *s = &enc->stream;
	bool more = true;

	if (BIT_ULL(s->nr_tnt) >= FULL_TNT)
		spt_flush_tnt(s);
	while (more && s->pos < limit && *pos < last) {
		/* So little of the log that the loop need not watch its output. */
		size_t size = ((limit - s->pos) / ENTRY_BYTES + 8) * SPT_LOG_ENTRY_MIN;
		const u8 *end = *pos + min_t(size_t, size, last - *pos);

		more = spt_ranges_filter(enc->ranges) ? encode_filtered(enc, log, pos, end) :
							encode_unfiltered(enc, log, pos, end);
	}
}

/* The log has led to @ip, though encode_fast() does not keep @enc->ip up to date. */
static void arrive_by_log(struct spt_encoder *enc, u64 ip)
{
	enc->ip = ip;
	spt_enc_resume(enc, ip, SPT_MODE_64);
}

/* Bring the decoder to instruction @first. Returns false if there is only a time to write. */
static bool begin_slice(struct spt_encoder *enc, const struct spt_slice *slice,
			unsigned int first)
{
	if (!slice->traced || first >= slice->nr) {
		if (slice->time)
			spt_enc_time(enc, slice->time, true);
		return false;
	}
	arrive_by_log(enc, first ? spt_slice_ip(slice, first) : slice->ip);
	return true;
}

/* The last instruction, which is the one that the time belongs to. */
static void end_slice(struct spt_encoder *enc, const struct spt_slice *slice,
		      enum spt_transfer transfer, u64 after)
{
	if (slice->time)
		spt_enc_time(enc, slice->time, transfer == SPT_FLOW_NONE);
	spt_enc_retire(enc, transfer, after, slice->next, SPT_MODE_64);
}

/* Part of a block has no summary, so take its instructions one by one, from number @first. */
void spt_enc_insns(struct spt_encoder *enc, const struct spt_slice *slice, unsigned int first)
{
	struct spt_block_insn insn;
	unsigned int i;

	if (!begin_slice(enc, slice, first))
		return;
	for (i = first; i < slice->nr - 1; i++) {
		insn = slice->insns[i];
		if (insn.transfer != SPT_FLOW_NONE)
			spt_enc_retire(enc, insn.transfer, spt_slice_ip(slice, i) + insn.len,
				       spt_slice_ip(slice, i + 1), SPT_MODE_64);
	}
	insn = spt_slice_insn(slice, i);
	end_slice(enc, slice, insn.transfer, spt_slice_ip(slice, i) + insn.len);
}

/*
 * An entry that may need a PSB, a time or the edge of a filter. The last instruction is
 * taken out of the summary and encoded in full, so the cost does not grow with the block.
 */
void spt_enc_exit(struct spt_encoder *enc, const struct spt_summary *exit,
		  const struct spt_slice *slice)
{
	unsigned int nr_calls = exit->nr_calls, own_tnt = 0;
	u64 after = 0;

	if (!begin_slice(enc, slice, 0)) {
		/* A filter may start at a SYSCALL, which the host reports next. */
		if (exit->syscall && exit->traced)
			arrive_by_log(enc, exit->target);
		return;
	}

	switch (exit->last) {
	case SPT_FLOW_NOT_TAKEN:
	case SPT_FLOW_TAKEN:
		own_tnt = 1;
		break;
	case SPT_FLOW_CALL:
	case SPT_FLOW_CALL_INDIRECT:
		if (nr_calls)
			after = exit->calls[--nr_calls];
		break;
	case SPT_FLOW_RETURN:
		own_tnt = !(exit->ops & SPT_EXIT_JUMP);
		/* The summary left out a call on the path that this returns from. */
		nr_calls += !exit->indirect;
		break;
	}
	if (enc->on) {
		spt_put_tnt(&enc->stream, exit->tnt >> own_tnt, exit->nr_tnt - own_tnt);
		if (exit->ops & SPT_EXIT_CALLS)
			spt_push_returns(&enc->stream, enc->returns, exit->calls, nr_calls,
					 exit->deepest);
	}
	end_slice(enc, slice, exit->last, after);
}

/* Write the packets for all entries of @log. Returns false as spt_enc_sink_drain() does. */
bool spt_enc_drain_summaries(struct spt_encoder *enc, const struct spt_log *log)
{
	unsigned int first = log->resumed.nr;
	const u8 *pos = log->start;
	struct spt_slice slice;

	for (; pos < log->end; first = 0) {
		const struct spt_summary *exit = spt_log_read(log, &pos, &slice);

		if (!exit || !spt_enc_room(enc))
			return false;
		if (first)
			spt_enc_insns(enc, &slice, first);
		else
			spt_enc_exit(enc, exit, &slice);
		if (pos == log->end)
			break;
		/* The thread leaves at such an exit, and the window allows no time for more. */
		if (exit->syscall)
			return false;
		if (enc->on && !(spt_log_peek(log, pos)->ops & SPT_EXIT_SLOW))
			encode_summaries(enc, log, &pos);
	}
	return true;
}
