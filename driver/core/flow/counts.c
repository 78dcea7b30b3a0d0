// SPDX-License-Identifier: GPL-2.0
/* The sink that counts what retires. */
#include "counts.h"
#include "log.h"

/* So many entries cannot overflow a 16-bit sum of counts. */
#define COUNT_BATCH	(0xffff / SPT_MAX_INSNS)
#define EVEN_BYTES	0x00ff00ff00ff00ffULL

_Static_assert(SPT_NR_COUNTS == 9, "two words and a ninth sum hold all counts");

static void add_insn(struct spt_counts *counts, struct spt_retired insn, s64 amount)
{
	unsigned int bits;

	for (bits = insn.counts & counts->wanted; bits; bits &= bits - 1)
		counts->value[__builtin_ctz(bits)] += amount;
}

static void add_stretch(struct spt_counts *counts, const struct spt_stretch *stretch, s64 amount)
{
	unsigned int i;

	for (i = 0; i < stretch->nr; i++)
		add_insn(counts, spt_stretch_insn(stretch, i), amount);
}

/* Sums the first eight counts of some entries in the 16-bit lanes of two words. */
static void add_batch(struct spt_counts *counts, struct spt_log_reader *reader, bool has_extra)
{
	struct spt_log_reader r = *reader;
	u64 even = 0, odd = 0, ninth = 0;
	unsigned int i;

	for (i = 0; i < COUNT_BATCH && r.pos < r.end; i++) {
		const struct spt_exit *exit = spt_log_peek(&r);
		u64 eight = spt_log_word(exit->counts);

		even += eight & EVEN_BYTES;
		odd += eight >> 8 & EVEN_BYTES;
		ninth += exit->counts[8];
		r.pos += SPT_LOG_ENTRY_MIN;
		/* A branch, so that the next load does not wait for this one. */
		if (has_extra)
			r.pos += exit->extra;
	}
	for (i = 0; i < 8; i++)
		counts->value[i] += (u16)((i % 2 ? odd : even) >> (i / 2 * 16));
	counts->value[8] += ninth;
	reader->pos = r.pos;
}

static void spt_counts_retire(struct spt_sink *sink, struct spt_retired insn, u64 ip, u64 next,
			      enum spt_mode next_mode)
{
	add_insn(container_of(sink, struct spt_counts, sink), insn, 1);
}

static bool spt_counts_drain(struct spt_sink *sink, const struct spt_log *log)
{
	struct spt_counts *counts = container_of(sink, struct spt_counts, sink);
	struct spt_log_reader reader = log->entries;

	if (!counts->wanted)
		return true;
	counts->value[log->tallied] += log->tally;
	while (reader.pos < reader.end)
		add_batch(counts, &reader, log->packets);
	add_stretch(counts, &log->tail, 1);
	add_stretch(counts, &log->resumed, -1);
	return true;
}

static const struct spt_sink_ops counts_ops = {
	.retire	= spt_counts_retire,
	.drain	= spt_counts_drain,
};

/**
 * spt_counts_init() - start counting from zero
 * @counts: the sink, which must be added to a flow afterwards
 * @wanted: a bit for each enum spt_count that will be read
 *
 * Context: Any.
 */
void spt_counts_init(struct spt_counts *counts, u16 wanted)
{
	*counts = (struct spt_counts){ .sink.ops = &counts_ops, .wanted = wanted };
}
