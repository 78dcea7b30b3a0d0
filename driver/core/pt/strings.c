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

/* A table of words. Its size is a power of two, and those that are not in use are zero. */
struct words {
	const u8 *start;
	size_t mask;
};

static __always_inline struct words words_of(const struct spt_exit_table *table)
{
	return (struct words){ (const u8 *)table->words,
			       (roundup_pow_of_two(table->nr) - 1) << SPT_NAME_SHIFT };
}

/* Returns false, with nothing done, if the exit called @name has no string. */
static __always_inline bool put_string(u8 **out, struct words words, u32 name)
{
	u64 word = READ_ONCE(*(const u64 *)(words.start + (name & words.mask)));

	if (unlikely(word & SPT_STRING_SLOW))
		return false;
	__builtin_memcpy(*out, &word, sizeof(word));
	*out += word >> SIZE_SHIFT;
	return true;
}

static __always_inline u8 *put_tip(u8 *out, u64 ip)
{
	bool far = !(ip >> SPT_FAR_TIP_BITS);

	*out = far ? FAR_TIP : FULL_TIP;
	__builtin_memcpy(out + 1, &ip, sizeof(ip));
	return out + (far ? SPT_TIP_FAR : 1 + sizeof(ip));
}

/* The hot loop of tracing. Takes the entries that start before @end, up to one with no string. */
static noinline void copy_entries(struct copy *copy, const u8 *end, const struct spt_log *log)
{
	const struct words hot = words_of(&log->tables[SPT_HOT]);
	const struct words cold = words_of(&log->tables[SPT_COLD]);
	const u8 *pos = copy->pos, *last = copy->last;
	u8 *out = copy->out;

	while (pos < end) {
		u32 name = spt_log_name(pos);
		unsigned int i;

		if (name & SPT_NAME_HOT) {
			const u8 *first = pos;

			/* In fours, with no look at the end between them. */
			while (pos + 3 * SPT_LOG_ENTRY_MIN < end) {
#pragma GCC unroll 4
				for (i = 0; i < 4; i++, pos += SPT_LOG_ENTRY_MIN) {
					name = spt_log_name(pos);
					if (unlikely(!(name & SPT_NAME_HOT)) ||
					    !put_string(&out, hot, name))
						goto stopped;
				}
			}
stopped:
			if (pos == first) {
				if (!put_string(&out, hot, name))
					break;
				pos += SPT_LOG_ENTRY_MIN;
			}
			last = pos - SPT_LOG_ENTRY_MIN;
			continue;
		}
		if (name & SPT_NAME_TARGET) {
			if (pos + SPT_LOG_ENTRY_COLD > log->end)
				break;
			out = put_tip(out, spt_log_load(pos + SPT_LOG_ENTRY_COLD - sizeof(u64)));
		} else if (!put_string(&out, cold, name)) {
			break;
		}
		last = pos;
		pos += SPT_LOG_ENTRY_COLD;
	}
	*copy = (struct copy){ pos, out, last };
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
	struct spt_stretch stretch;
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
	log->find_stretch(log, name, &stretch);
	return stretch.ip;
}

static size_t entry_size(u32 name)
{
	return name & SPT_NAME_HOT ? SPT_LOG_ENTRY_MIN : SPT_LOG_ENTRY_COLD;
}

/*
 * Copy the entry at @pos, which has @name and @word, and then more until a PSB is due or the room
 * ends, or up to one that has no string. Brings the decoder to the next entry, and returns that.
 */
static const u8 *copy_strings(struct spt_encoder *enc, const struct spt_log *log, const u8 *pos,
			      u32 name, u64 word)
{
	/* The decoder is at this entry already, so it has had the TIP that @word may start with. */
	unsigned int tip = !(word & HAS_TIP) ? 0 : (u8)word == FAR_TIP ? SPT_TIP_FAR : SPT_TIP_NEAR;
	struct copy copy = { .pos = pos + entry_size(name), .last = pos };
	struct spt_stream *s = &enc->stream;
	const u8 *limit;

	/* After a direct branch to another region, a PSB+ gives the decoder a new last IP. */
	if (spt_region((s->last_ip ^ enc->ip) & ~ONLY_REGION))
		enc->psb_at = s->pos;
	if (!enc->on || s->pos >= enc->psb_at)
		spt_enc_resume(enc, enc->ip, SPT_MODE_64);
	spt_flush_tnt(s);
	spt_put(s, word >> 8 * tip, (word >> SIZE_SHIFT) - tip);

	limit = min(enc->psb_at, enc->end);
	for (copy.out = s->pos; copy.pos >= pos && copy.pos < log->end && copy.out < limit;) {
		/* So little of the log that the loop need not watch its output. */
		size_t size = ((limit - copy.out) / 8 + 24) * SPT_LOG_ENTRY_MIN;

		pos = copy.pos + min_t(size_t, size, log->end - copy.pos);
		copy_entries(&copy, pos, log);
	}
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
	struct spt_stretch stretch;

	/* A thread leaves at a system call, so that entry has no padding to pay for more. */
	if (end > log->end || (exit->syscall && end != log->end))
		return NULL;
	spt_log_stretch(log, exit, &stretch);
	stretch.time = exit->timed ? spt_log_load(end - sizeof(u64)) : 0;
	if (exit->indirect)
		stretch.next = entry_ip(log, end);
	if (first)
		spt_enc_insns(enc, &stretch, first);
	else
		spt_enc_exit(enc, exit, &stretch);
	return end;
}

/* The thread entered its first block at instruction @first, so the string has too much. */
static const u8 *encode_rest(struct spt_encoder *enc, const struct spt_log *log, const u8 *pos,
			     u32 name, unsigned int first)
{
	struct spt_stretch stretch;

	pos += entry_size(name);
	log->find_stretch(log, name, &stretch);
	if (name & SPT_NAME_INDIRECT)
		stretch.next = entry_ip(log, pos);
	spt_enc_insns(enc, &stretch, first);
	return pos;
}

/* Write the packets for all entries of @log. Returns false as spt_enc_drain() does. */
bool spt_enc_drain_strings(struct spt_encoder *enc, const struct spt_log *log)
{
	unsigned int first = log->resumed.nr;
	const u8 *pos = log->start;

	for (; pos && pos < log->end; first = 0) {
		u32 name = spt_log_name(pos);
		u64 word = spt_log_word(log, name);

		/* copy_entries() would take such a name for another, and stop at each. */
		if (!spt_enc_room(enc) || name >> SPT_NAME_SHIFT >= log->tables[name & SPT_NAME_HOT].nr)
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
