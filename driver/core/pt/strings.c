// SPDX-License-Identifier: GPL-2.0
/*
 * Makes packet strings, and copies them into a trace. Whatever a forged log names, all that
 * comes out is whole TNT packets, and whole TIPs with the addresses of the program's own blocks.
 */
#include "internal.h"
#include "strings.h"

/* A TIP of seven bytes is sign-extended from this bit. */
#define TIP_SIGN_BIT	47
#define SIZE_SHIFT	56
#define NEAR_TIP	(2 << 5 | SPT_PKT_TIP)
#define FAR_TIP		(3 << 5 | SPT_PKT_TIP)
/* A TIP's first byte has this bit, and a short TNT has not. It is valid in a slow word too. */
#define HAS_TIP		1

/* In a last IP, says that just its region is known. The next IP packet is then a full one. */
#define ONLY_REGION	BIT_ULL(63)

_Static_assert(SPT_STRING_MAX_BYTES * SPT_SHORT_TNT_BITS - SPT_MAX_EXITS >= 0, "TNT packets fit a word");

/**
 * spt_string_make() - prepare the packets of an exit
 * @exit: with its summary complete
 * @tip: what the exit before it in a log has left to write
 *
 * Context: Any.
 * Return: the word for &spt_log.words, which may have SPT_STRING_SLOW.
 */
u64 spt_string_make(const struct spt_exit *exit, enum spt_tip tip)
{
	u64 tnt = BIT_ULL(exit->nr_tnt) | exit->tnt, packets[2] = {};
	struct spt_stream s = { .pos = (u8 *)packets };
	u64 size, slow = SPT_STRING_SLOW | (tip ? HAS_TIP : 0);

	/* A near TIP assumes that the decoder's last IP is in the region of the block before. */
	if (exit->ops & SPT_EXIT_SLOW || (tip == SPT_TIP_FAR && exit->ip >> TIP_SIGN_BIT) ||
	    (!exit->indirect && spt_region(exit->ip) != spt_region(exit->target)))
		return slow;

	if (tip)
		spt_put(&s, exit->ip << 8 | (tip == SPT_TIP_FAR ? FAR_TIP : NEAR_TIP), tip);
	spt_put_short_tnts(&s, exit->ops & SPT_EXIT_RETURN ? tnt >> 1 : tnt);
	size = s.pos - (u8 *)packets;
	if (WARN_ON_ONCE(size > SPT_STRING_MAX_BYTES))
		return slow;
	return size << SIZE_SHIFT | (packets[0] & (BIT_ULL(8 * size) - 1));
}

static __always_inline bool copy_string(u8 **out, struct spt_log_reader *reader, const u8 *words)
{
	u64 word = spt_log_peek_word(reader, words);

	if (unlikely(word & SPT_STRING_SLOW))
		return false;
	__builtin_memcpy(*out, &word, sizeof(word));
	*out += word >> SIZE_SHIFT;
	reader->pos += SPT_LOG_ENTRY_MIN;
	return true;
}

/* The hot loop of tracing. Takes the entries before @end, up to a slow one. */
static noinline u8 *copy_strings(u8 *out, struct spt_log_reader *reader, const u8 *end,
				 const u8 *words)
{
	struct spt_log_reader r = *reader;

#pragma GCC unroll 8
	while (r.pos < end && copy_string(&out, &r, words))
		;
	reader->pos = r.pos;
	return out;
}

/* The TIP that @word may start with has been written. */
static void copy_without_tip(struct spt_stream *s, u64 word)
{
	unsigned int tip = !(word & HAS_TIP) ? 0 : (u8)word == FAR_TIP ? SPT_TIP_FAR : SPT_TIP_NEAR;

	spt_put(s, word >> 8 * tip, (word >> SIZE_SHIFT) - tip);
}

/*
 * Copy @word, which is that of the entry at @reader, and then strings until a PSB is due or
 * the room ends, or up to @end or a slow entry. Brings the decoder to the block of the next.
 */
static void copy_batch(struct spt_encoder *enc, const struct spt_log *log,
		       struct spt_log_reader *reader, const u8 *end, u64 word)
{
	const u8 *limit = min(enc->psb_at, enc->end);
	struct spt_stream *s = &enc->stream;
	const u8 *stop;

	spt_flush_tnt(s);
	copy_without_tip(s, word);
	reader->pos += SPT_LOG_ENTRY_MIN;
	for (stop = reader->pos; reader->pos == stop && stop < end && s->pos < limit;) {
		/* So little of the log that the loop need not watch its output. */
		size_t size = ((limit - s->pos) / SPT_STRING_MAX_BYTES + 24) * SPT_LOG_ENTRY_MIN;

		stop += min(size, (size_t)(end - stop));
		s->pos = copy_strings(s->pos, reader, stop, log->words);
	}

	spt_forget_returns(s, enc->returns);
	enc->ip = spt_log_peek(reader)->ip;
	s->last_ip = enc->ip ^ ONLY_REGION;
	if (spt_log_peek_word(reader, log->words) & HAS_TIP)
		spt_put_ip(s, SPT_PKT_TIP, enc->ip);
}

/**
 * spt_enc_copy_strings() - write the packets for as many entries as have strings
 * @enc: an encoder that is tracing, and has come to the block of the entry at @reader
 * @log: with words from spt_string_make()
 * @reader: moves past those entries. It stops at the last one, whose target is not in the log.
 *
 * Context: Under spt_enc_drain().
 */
void spt_enc_copy_strings(struct spt_encoder *enc, const struct spt_log *log,
			  struct spt_log_reader *reader)
{
	const u8 *end = reader->end - SPT_LOG_ENTRY_MIN;

	while (reader->pos < end && spt_enc_room(enc)) {
		u64 word = spt_log_peek_word(reader, log->words);

		if (word & SPT_STRING_SLOW)
			break;
		/* After a direct branch to another region, a PSB+ gives the decoder a new last IP. */
		if (spt_region((enc->stream.last_ip ^ enc->ip) & ~ONLY_REGION))
			enc->psb_at = enc->stream.pos;
		spt_enc_resume(enc, enc->ip, SPT_MODE_64);
		copy_batch(enc, log, reader, end, word);
	}
}
