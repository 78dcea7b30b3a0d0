// SPDX-License-Identifier: GPL-2.0
/*
 * Makes packet strings, and copies them into a trace. Whatever a forged log names, all that
 * comes out is whole TNT packets, and whole TIPs to the program's own blocks.
 */
#include "internal.h"
#include "strings.h"

#define REGION_BITS	0xffffffff00000000ULL
/* A TIP of seven bytes is sign-extended from this bit. */
#define TIP_SIGN_BIT	47
#define SIZE_SHIFT	56

/* In a last IP, says that just its region is known. The next IP packet is then a full one. */
#define ONLY_REGION	BIT_ULL(63)

_Static_assert(SPT_MAX_EXITS <= 3 * SPT_SHORT_TNT_BITS, "a word has three bytes for TNT packets");

/**
 * spt_regions_init() - start with no regions
 * @regions: which must not move afterwards
 *
 * Context: Any.
 */
void spt_regions_init(struct spt_regions *regions)
{
	unsigned int i;

	memset(regions, 0, sizeof(*regions));
	for (i = 0; i < SPT_STRING_SLOW; i++) {
		regions->tips_after[i] = regions->tips[i & (SPT_STRING_INDIRECT | SPT_STRING_REGION)];
		regions->tnt_size[i] = i >> SPT_STRING_SIZE_SHIFT;
	}
}

static u64 make_tip(const struct spt_regions *regions, unsigned int from, unsigned int to)
{
	if (from == to)
		return 5ULL << SIZE_SHIFT | 2 << 5 | SPT_PKT_TIP;
	return 7ULL << SIZE_SHIFT | regions->base[to] << 8 | 3 << 5 | SPT_PKT_TIP;
}

/* Returns the number of the region that holds @ip, or -ENOSPC if it can have none. */
static int find_region(struct spt_regions *regions, u64 ip)
{
	unsigned int i, new = regions->nr;

	for (i = 0; i < new; i++)
		if (regions->base[i] == (ip & REGION_BITS))
			return i;
	if (new == SPT_MAX_REGIONS || ip >> TIP_SIGN_BIT)
		return -ENOSPC;

	regions->base[regions->nr++] = ip & REGION_BITS;
	for (i = 0; i <= new; i++) {
		regions->tips[SPT_STRING_INDIRECT | i][new] = make_tip(regions, i, new);
		regions->tips[SPT_STRING_INDIRECT | new][i] = make_tip(regions, new, i);
	}
	return new;
}

/**
 * spt_string_make() - prepare the packets of an exit
 * @regions: those of its cache, to which that of its block is added
 * @exit: with its summary complete
 *
 * Context: Any.
 * Return: the word for &spt_log.words, which may be just SPT_STRING_SLOW.
 */
u64 spt_string_make(struct spt_regions *regions, const struct spt_exit *exit)
{
	int region = find_region(regions, exit->ip);
	u64 tnt = BIT_ULL(exit->nr_tnt) | exit->tnt, packets = 0;
	struct spt_stream s = { .pos = (u8 *)&packets };

	/* A TIP's size assumes that the decoder's last IP is in the region of the block before. */
	if (region < 0 || exit->ops & SPT_EXIT_SLOW ||
	    (!exit->indirect && (exit->ip ^ exit->target) & REGION_BITS))
		return SPT_STRING_SLOW;

	spt_put_short_tnts(&s, exit->ops & SPT_EXIT_RETURN ? tnt >> 1 : tnt);
	return packets << SPT_STRING_TNT_SHIFT | (exit->ip << 8 & SPT_STRING_IP) |
	       (s.pos - (u8 *)&packets) << SPT_STRING_SIZE_SHIFT |
	       (exit->indirect ? SPT_STRING_INDIRECT : 0) | region;
}

/*
 * The hot loop of tracing. Takes the entries before @end, up to a slow one. @last is the
 * low byte of the word before them; returns that of the last one taken.
 */
static noinline size_t copy_strings(struct spt_stream *s, const struct spt_log *log,
				    struct spt_log_reader *reader, const u8 *end, size_t last)
{
	const struct spt_regions *regions = log->regions;
	const u64 *tips = regions->tips_after[last];
	struct spt_log_reader r = *reader;
	const u8 *words = log->words;
	u8 *out = s->pos;

#pragma GCC unroll 4
	for (; r.pos < end; r.pos += SPT_LOG_ENTRY_MIN) {
		u64 word = spt_log_peek_word(&r, words), tip;

		if (unlikely(word & SPT_STRING_SLOW))
			break;
		last = word & (SPT_STRING_SLOW - 1);
		tip = tips[word & SPT_STRING_REGION] | (word & SPT_STRING_IP);
		__builtin_memcpy(out, &tip, sizeof(tip));
		out += tip >> SIZE_SHIFT;
		word >>= SPT_STRING_TNT_SHIFT;
		__builtin_memcpy(out, &word, sizeof(u32));
		out += regions->tnt_size[last];
		tips = regions->tips_after[last];
	}
	reader->pos = r.pos;
	s->pos = out;
	return last;
}

/* The address of the block of the entry at @reader, from its word if that will do. */
static u64 next_ip(const struct spt_log *log, const struct spt_log_reader *reader)
{
	u64 word = spt_log_peek_word(reader, log->words);

	if (word & SPT_STRING_SLOW)
		return spt_log_peek(reader)->ip;
	return log->regions->base[word & SPT_STRING_REGION] | (word & SPT_STRING_IP) >> 8;
}

/*
 * Copy strings until a PSB is due or the room ends, or up to @end or a slow entry. Returns
 * false if there were none.
 */
static bool copy_batch(struct spt_encoder *enc, const struct spt_log *log,
		       struct spt_log_reader *reader, const u8 *end)
{
	const u8 *limit = min(enc->psb_at, enc->end);
	struct spt_stream *s = &enc->stream;
	const u8 *first = reader->pos, *stop = first;
	size_t last = 0;

	spt_flush_tnt(s);
	while (reader->pos == stop && stop < end && s->pos < limit) {
		/* So little of the log that the loop need not watch its output. */
		size_t size = ((limit - s->pos) / SPT_STRING_MAX_BYTES + 16) * SPT_LOG_ENTRY_MIN;

		stop += min(size, (size_t)(end - stop));
		last = copy_strings(s, log, reader, stop, last);
	}
	if (reader->pos == first)
		return false;

	spt_forget_returns(s, enc->returns);
	s->last_ip = log->regions->base[last & SPT_STRING_REGION] | ONLY_REGION;
	if (last & SPT_STRING_INDIRECT)
		spt_put_ip(s, SPT_PKT_TIP, next_ip(log, reader));
	return true;
}

/**
 * spt_enc_copy_strings() - write the packets for as many entries as have strings
 * @enc: an encoder that is tracing, and has written all before @reader
 * @log: with words from spt_string_make()
 * @reader: moves past those entries. It stops at the last one, whose target is not in the log.
 *
 * Context: Under spt_enc_drain().
 */
void spt_enc_copy_strings(struct spt_encoder *enc, const struct spt_log *log,
			  struct spt_log_reader *reader)
{
	const u8 *end = reader->end - SPT_LOG_ENTRY_MIN;

	while (reader->pos < end && spt_enc_room(enc) &&
	       !(spt_log_peek_word(reader, log->words) & SPT_STRING_SLOW)) {
		enc->ip = next_ip(log, reader);
		/* After a direct branch to another region, a PSB+ gives the decoder a new last IP. */
		if ((enc->stream.last_ip ^ enc->ip) & REGION_BITS & ~ONLY_REGION)
			enc->psb_at = enc->stream.pos;
		spt_enc_resume(enc, enc->ip, SPT_MODE_64);
		if (!copy_batch(enc, log, reader, end))
			break;
	}
}
