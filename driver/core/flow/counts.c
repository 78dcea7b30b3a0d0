// SPDX-License-Identifier: GPL-2.0
/* The sink that counts what retires. */
#include "counts.h"
#include "log.h"

/* So many entries cannot overflow a 16-bit sum of counts. */
#define COUNT_BATCH	(0xffff / SPT_MAX_INSNS)
#define EVEN_BYTES	0x007f007f007f007fULL

_Static_assert(SPT_NR_COUNTS == 9 && SPT_MAX_INSNS < 0x80, "a word holds all counts of an exit");

/*
 * The word of an exit has a byte for each of the first eight counts. An exit has at most one
 * indirect branch, so the top bit holds that count, and the stores get its byte.
 */
u64 spt_counts_pack(const struct spt_summary *exit)
{
	u64 indirect = exit->counts[SPT_COUNT_INDIRECT], stores = exit->counts[SPT_COUNT_STORES];

	return spt_log_load(exit->counts) ^ (indirect ^ stores) << 8 * SPT_COUNT_INDIRECT ^
	       indirect << 63;
}

static void add_insn(struct spt_counts *counts, u16 kinds, s64 amount)
{
	unsigned int bits;

	for (bits = kinds & counts->wanted; bits; bits &= bits - 1)
		counts->value[__builtin_ctz(bits)] += amount;
}

static void add_slice(struct spt_counts *counts, const struct spt_slice *slice, s64 amount)
{
	unsigned int i;

	for (i = 0; i < slice->nr; i++)
		add_insn(counts, spt_insn_counts(spt_slice_insn(slice, i)), amount);
}

/* Sums the words of some entries in the 16-bit lanes of two registers. Returns the next entry. */
static __always_inline const u8 *add_batch(struct spt_counts *counts, const struct spt_log *log,
					   const u8 *pos, bool words)
{
	const u8 *end = pos + min_t(size_t, log->end - pos, COUNT_BATCH * SPT_LOG_ENTRY_MIN);
	u64 even = 0, odd = 0, indirect = 0;
	unsigned int i;

	while (pos < end) {
		u64 word;

		if (words) {
			word = spt_log_word(log, spt_log_name(pos));
		} else {
			const struct spt_summary *exit = spt_log_peek(log, pos);

			word = spt_counts_pack(exit);
			pos += exit->extra;
		}
		pos += SPT_LOG_ENTRY_MIN;
		even += word & EVEN_BYTES;
		odd += word >> 8 & EVEN_BYTES;
		indirect += word >> 63;
	}
	for (i = 0; i < 8; i++)
		counts->value[i == SPT_COUNT_INDIRECT ? SPT_COUNT_STORES : i] +=
			(u16)((i % 2 ? odd : even) >> (i / 2 * 16));
	counts->value[SPT_COUNT_INDIRECT] += indirect;
	return pos;
}

static void spt_counts_retire(struct spt_sink *sink, struct spt_retired insn, u64 ip, u64 next,
			      enum spt_mode next_mode)
{
	add_insn(container_of(sink, struct spt_counts, sink), insn.counts, 1);
}

static bool spt_counts_drain(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_counts *counts = container_of(sink, struct spt_counts, sink);
	const u8 *pos = log->start;

	/* Packet strings are made only if nobody counts. */
	if (!counts->wanted || log->find_slice)
		return true;
	counts->value[log->tallied] += log->tally;
	while (pos < log->end) {
		if (spt_log_has_words(log))
			pos = add_batch(counts, log, pos, true);
		else
			pos = add_batch(counts, log, pos, false);
	}
	add_slice(counts, &log->tail, 1);
	add_slice(counts, &log->resumed, -1);
	return true;
}

static const struct spt_sink_ops counts_ops = {
	.retire	= spt_counts_retire,
	.drain	= spt_counts_drain,
};

/* Starts from zero. @wanted has a bit for each enum spt_count that will be read. */
void spt_counts_init(struct spt_counts *counts, u16 wanted)
{
	*counts = (struct spt_counts){ .sink.ops = &counts_ops, .wanted = wanted };
}
