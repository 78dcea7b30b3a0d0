// SPDX-License-Identifier: GPL-2.0
/*
 * Makes packet strings, and copies them into a trace. Whatever a forged log names, all that
 * comes out is whole TNT and TIP packets.
 */
#include "internal.h"
#include "strings.h"

#define SIZE_SHIFT	56
#define NEAR_TIP	(2 << 5 | SPT_PKT_TIP)
#define FAR_TIP		(3 << 5 | SPT_PKT_TIP)
#define FULL_TIP	(6 << 5 | SPT_PKT_TIP)
#define MODE_64		0x0199
/* The most log that spt_enc_short_syscall() takes, so that a PSB is not put off for long. */
#define SYSCALL_LOG	512
/* At most, for the packets of a system call and of its exit. */
#define SYSCALL_BYTES	128
/* A TIP's first byte has this bit, and a short TNT has not. */
#define HAS_TIP		1

/* In a last IP, says that just its region is known. The next IP packet is then a full one. */
#define ONLY_REGION	BIT_ULL(63)

_Static_assert(SPT_STRING_MAX_BYTES * SPT_SHORT_TNT_BITS >= SPT_MAX_EXITS, "TNTs fit a word");

/* The word for a @tip to @ip, and then the bits of @tnt below its highest one. */
u64 spt_string_make(enum spt_tip tip, u64 ip, u64 tnt)
{
	u64 packets[2] = {}, size;
	struct spt_stream s = { .pos = (u8 *)packets };

	if (tip)
		spt_put(&s, ip << 8 | (tip == SPT_TIP_FAR ? FAR_TIP : NEAR_TIP), tip);
	spt_put_short_tnts(&s, tnt);
	size = s.pos - (u8 *)packets;
	if (WARN_ON_ONCE(size > SPT_STRING_MAX_BYTES))
		return 0;
	return size << SIZE_SHIFT | (packets[0] & (BIT_ULL(8 * size) - 1));
}

/* A copy in progress: the next entry, the next byte of trace, and the last entry that was taken. */
struct copy {
	const u8 *pos;
	u8 *out;
	const u8 *last;
};

/* Returns false, with nothing done, if the exit called @name has no string. */
static __always_inline bool put_string(u8 **out, const u8 *words, size_t mask, u32 name)
{
	u64 word = *(const u64 *)(words + (name & mask));

	/* A forged name may be of a word that is being added. READ_ONCE() makes slower code. */
	OPTIMIZER_HIDE_VAR(word);
	if (unlikely(word & SPT_STRING_SLOW))
		return false;
	__builtin_memcpy(*out, &word, sizeof(word));
	*out += word >> SIZE_SHIFT;
	return true;
}

static __always_inline u8 *put_tip(u8 *out, u64 ip)
{
	__builtin_memcpy(out + 1, &ip, sizeof(ip));
	if (unlikely(ip >> SPT_FAR_TIP_BITS)) {
		*out = FULL_TIP;
		return out + 1 + sizeof(ip);
	}
	*out = FAR_TIP;
	return out + SPT_TIP_FAR;
}

/* Take the entry at *@pos if it is hot and has a string. */
static __always_inline bool put_hot(u8 **out, const u8 **pos, const u8 *words, size_t mask)
{
	u32 name = spt_log_name(*pos);

	if (unlikely(!(name & SPT_NAME_HOT)) || !put_string(out, words, mask, name))
		return false;
	*pos += SPT_LOG_ENTRY_MIN;
	return true;
}

/*
 * The hot loop of tracing. Takes entries up to one with no string, or until the trace has reached
 * @limit, which it may pass by five strings.
 */
static __always_inline void copy_entries(struct copy *copy, const u8 *limit,
					 const struct spt_log *log)
{
	const u8 *hot = (const u8 *)log->tables[SPT_HOT].words;
	const u8 *cold = (const u8 *)log->tables[SPT_COLD].words;
	size_t hot_mask = log->tables[SPT_HOT].mask, cold_mask = log->tables[SPT_COLD].mask;
	const u8 *pos = copy->pos, *last = copy->last, *end = log->end;
	const u8 *fours = end - 3 * SPT_LOG_ENTRY_MIN;
	u8 *out = copy->out;

	while (pos < end && out < limit) {
		u32 name = spt_log_name(pos);

		if (!(name & (SPT_NAME_HOT | SPT_NAME_TARGET))) {
			if (!put_string(&out, cold, cold_mask, name))
				break;
		} else if (name & SPT_NAME_HOT) {
			if (!put_string(&out, hot, hot_mask, name))
				break;
			pos += SPT_LOG_ENTRY_MIN;
			while (pos < fours && out < limit &&
			       put_hot(&out, &pos, hot, hot_mask) &&
			       put_hot(&out, &pos, hot, hot_mask) &&
			       put_hot(&out, &pos, hot, hot_mask) &&
			       put_hot(&out, &pos, hot, hot_mask))
				;
			last = pos - SPT_LOG_ENTRY_MIN;
			continue;
		} else if (pos + SPT_LOG_ENTRY_COLD <= end) {
			out = put_tip(out, spt_log_load(pos + SPT_LOG_ENTRY_COLD - sizeof(u64)));
		} else {
			break;
		}
		last = pos;
		pos += SPT_LOG_ENTRY_COLD;
	}
	*copy = (struct copy){ pos, out, last };
}

/* On its own, the loop has all the registers. */
static noinline void copy_many(struct copy *copy, const u8 *limit, const struct spt_log *log)
{
	copy_entries(copy, limit, log);
}

/* The address in an SPT_NAME_TARGET entry. */
static __always_inline u64 logged_target(const struct spt_log *log, const u8 *pos)
{
	const u8 *end = pos + SPT_LOG_ENTRY_COLD;

	return end <= log->end ? spt_log_load(end - sizeof(u64)) : 0;
}

static const struct spt_summary *slow_summary(const struct spt_log *log, u32 name, u64 word)
{
	const struct spt_exit_table *table = &log->tables[name & SPT_NAME_HOT];

	return &table->summaries[spt_index_or_zero((u32)word, table->nr_summaries)];
}

/* Where the code starts that the entry at @pos stands for; at the end, where the log led. */
static u64 entry_ip(const struct spt_log *log, const u8 *pos)
{
	struct spt_slice slice;
	u32 name;
	u64 word;

	if (pos >= log->end)
		return log->last_target;
	name = spt_log_name(pos);
	if (name == SPT_NAME_TARGET)
		return logged_target(log, pos);
	word = spt_log_word(log, name);
	if (word & SPT_STRING_SLOW)
		return slow_summary(log, name, word)->ip;
	log->find_slice(log, name, &slice);
	return slice.ip;
}

static size_t entry_size(u32 name)
{
	return name & SPT_NAME_HOT ? SPT_LOG_ENTRY_MIN : SPT_LOG_ENTRY_COLD;
}

/* The decoder is at its entry already, so it has had the TIP that @word may start with. */
static __always_inline void put_first_string(struct spt_stream *s, u64 word)
{
	unsigned int tip = !(word & HAS_TIP) ? 0 : (u8)word == FAR_TIP ? SPT_TIP_FAR : SPT_TIP_NEAR;

	spt_put(s, word >> 8 * tip, (word >> SIZE_SHIFT) - tip);
}

/*
 * Copy the entry at @pos, which has @name and @word, and then more until a PSB is due or the room
 * ends, or up to one that has no string. Brings the decoder to the next entry, and returns that.
 */
static const u8 *copy_strings(struct spt_encoder *enc, const struct spt_log *log, const u8 *pos,
			      u32 name, u64 word)
{
	struct copy copy = { .pos = pos + entry_size(name), .last = pos };
	struct spt_stream *s = &enc->stream;

	/* After a direct branch to another region, a PSB+ gives the decoder a new last IP. */
	if (spt_region((s->last_ip ^ enc->ip) & ~ONLY_REGION))
		enc->psb_at = s->pos;
	if (!enc->on || s->pos >= enc->psb_at)
		spt_enc_resume(enc, enc->ip, SPT_MODE_64);
	spt_flush_tnt(s);
	put_first_string(s, word);

	copy.out = s->pos;
	copy_many(&copy, min(enc->psb_at, enc->end), log);
	s->pos = copy.out;

	spt_forget_returns(s, enc->returns);
	enc->ip = entry_ip(log, copy.pos);
	s->last_ip = enc->ip ^ ONLY_REGION;
	if (spt_log_name(copy.last) & SPT_NAME_INDIRECT)
		spt_put_ip(s, SPT_PKT_TIP, enc->ip);
	return copy.pos;
}

/* Returns the next entry, or NULL if the log makes no sense. */
static const u8 *encode_summary(struct spt_encoder *enc, const struct spt_log *log, const u8 *pos,
				const struct spt_summary *exit, unsigned int first)
{
	const u8 *end = pos + SPT_LOG_ENTRY_MIN + exit->extra;
	struct spt_slice slice;

	/* A thread leaves at a system call, so that entry has no padding to pay for more. */
	if (end > log->end || (exit->syscall && end != log->end))
		return NULL;
	spt_log_slice(log, exit, &slice);
	slice.time = exit->timed ? spt_log_load(end - sizeof(u64)) : 0;
	if (exit->indirect)
		slice.next = entry_ip(log, end);
	if (first)
		spt_enc_insns(enc, &slice, first);
	else
		spt_enc_exit(enc, exit, &slice);
	return end;
}

/* The thread entered its first block at instruction @first, so the string has too much. */
static const u8 *encode_rest(struct spt_encoder *enc, const struct spt_log *log, const u8 *pos,
			     u32 name, unsigned int first)
{
	struct spt_slice slice;

	pos += entry_size(name);
	log->find_slice(log, name, &slice);
	if (name & SPT_NAME_INDIRECT)
		slice.next = entry_ip(log, pos);
	spt_enc_insns(enc, &slice, first);
	return pos;
}

/* Write the packets for all entries of @log. Returns false as spt_enc_sink_drain() does. */
bool spt_enc_drain_strings(struct spt_encoder *enc, const struct spt_log *log)
{
	unsigned int first = log->resumed.nr;
	const u8 *pos = log->start;

	for (; pos && pos < log->end; first = 0) {
		u32 name = spt_log_name(pos);
		u64 word = spt_log_word(log, name);

		/* copy_entries() would take such a name for another, and stop at each. */
		if (!spt_enc_room(enc) ||
		    name >> SPT_NAME_SHIFT >= log->tables[name & SPT_NAME_HOT].nr)
			return false;
		if (word & SPT_STRING_SLOW)
			pos = encode_summary(enc, log, pos, slow_summary(log, name, word), first);
		else if (first)
			pos = encode_rest(enc, log, pos, name, first);
		else
			pos = copy_strings(enc, log, pos, name, word);
	}
	return pos;
}

/* Can the decoder take a short log of strings with no PSB, change of state or look at the room? */
static bool can_take_at_once(const struct spt_encoder *enc, const struct spt_log *log)
{
	const struct spt_stream *s = &enc->stream;

	return log->find_slice && !log->resumed.nr && enc->on && !enc->translating &&
	       !s->nr_tnt && !spt_region((s->last_ip ^ enc->ip) & ~ONLY_REGION) &&
	       (size_t)(log->end - log->start) - 1 < SYSCALL_LOG &&
	       s->pos < enc->psb_at &&
	       s->pos + 2 * (log->end - log->start) + SYSCALL_BYTES < enc->end;
}

/**
 * spt_enc_short_syscall() - write the packets for a short log and the system call at its end
 * @enc: the encoder
 * @log: as for spt_flow_drain_syscall()
 * @tsc: likewise
 *
 * A program that makes many calls spends more time on their packets than on anything else, so
 * this does in one go what the drain, spt_enc_retire() and spt_enc_resume() would.
 *
 * Return: false, with nothing written, if the case is not the usual one.
 */
bool spt_enc_short_syscall(struct spt_encoder *enc, const struct spt_log *log, u64 tsc)
{
	struct spt_stream s = { .pos = enc->stream.pos };
	struct copy copy = { .pos = log->start };
	const struct spt_summary *exit = NULL;
	u64 word;
	u32 name;

	if (!can_take_at_once(enc, log))
		return false;
	name = spt_log_name(copy.pos);
	word = spt_log_word(log, name);
	if (!(word & SPT_STRING_SLOW)) {
		put_first_string(&s, word);
		copy = (struct copy){ copy.pos + entry_size(name), s.pos, copy.pos };
		copy_entries(&copy, enc->end, log);
		s.pos = copy.out;
		if (copy.pos < log->end) {
			name = spt_log_name(copy.pos);
			word = spt_log_word(log, name);
		}
	}
	if (copy.pos < log->end) {
		exit = slow_summary(log, name, word);
		if (!exit->syscall || !exit->timed || copy.pos + SPT_LOG_ENTRY_FULL != log->end)
			return false;
		if (copy.last && spt_log_name(copy.last) & SPT_NAME_INDIRECT)
			s.pos = put_tip(s.pos, exit->ip);
		spt_put_short_tnts(&s, BIT_ULL(exit->nr_tnt) | exit->tnt);
	}
	enc->stream.pos = s.pos;
	spt_forget_returns(&enc->stream, enc->returns);

	if (exit) {
		enc->clock.now = spt_log_load(log->end - sizeof(u64));
		spt_timing_advance(enc, exit->last == SPT_FLOW_NONE);
	}
	*enc->stream.pos++ = SPT_PKT_TIP_PGD;
	enc->clock.now = tsc;
	spt_timing_advance(enc, true);
	enc->ip = log->last_target + SPT_SYSCALL_INSN.len;
	enc->stream.last_ip = enc->ip ^ ONLY_REGION;
	spt_put(&enc->stream, MODE_64, 2);
	spt_put_ip(&enc->stream, SPT_PKT_TIP_PGE, enc->ip);
	return true;
}
