// SPDX-License-Identifier: GPL-2.0
/*
 * TSC, TMA, MTC and CYC packets. All derive from the TSC, and all are written at
 * the engine's time points: only the last of the MTCs between two points appears.
 */
#include "../../uapi/softpt.h"
#include "internal.h"

#define PKT_TSC		0x19
#define PKT_MTC		0x59
#define PKT_TMA		0x7302
#define PKT_CBR		0x0302
#define PKT_MNT		0x88c302
#define MNT_BYTES	11

/* About a microsecond: TSC packets that need not be exact are no denser. */
#define TSC_SPACING	2048
/* An MTC has eight bits of the clock and a TMA at least seven, so decoders miss longer strides. */
#define MTC_MAX_STRIDE	127
/* A run with less trace than this, its TSC included, takes far less time than its trap. */
#define BRIEF_RUN_BYTES	32

/* value * mul / div, without overflowing 64 bits. */
static u64 scale(u64 value, u32 mul, u32 div)
{
	return value / div * mul + value % div * mul / div;
}

static u64 tsc_to_ctc(const struct spt_enc_config *config, u64 tsc)
{
	return scale(tsc, config->ctc_den, config->ctc_num);
}

static u64 ctc_to_tsc(const struct spt_enc_config *config, u64 ctc)
{
	return scale(ctc, config->ctc_num, config->ctc_den);
}

/* A TSC packet, and with MTC a TMA, which relates the crystal clock (CTC) to that TSC value. */
static void put_tsc(struct spt_encoder *enc)
{
	const struct spt_enc_config *config = &enc->config;
	struct spt_clock *clock = &enc->clock;
	u64 ctc, fast;

	clock->tsc = clock->now;
	clock->tsc_at = (unsigned long)enc->stream.pos;
	clock->cyc = clock->now;
	if (config->tsc)
		spt_put(&enc->stream, clock->now << 8 | PKT_TSC, 8);
	if (!config->mtc)
		return;

	ctc = tsc_to_ctc(config, clock->now);
	fast = clock->now - ctc_to_tsc(config, ctc);
	clock->mtc = ctc >> config->mtc_period;
	if (config->tsc)
		spt_put(&enc->stream, (fast & 0x1ff) << 40 | (ctc & 0xffff) << 16 | PKT_TMA, 7);
}

/* Months, which only a forged time can be. libipt rejects a CYC that is much longer. */
#define MAX_CYCLES	(BIT_ULL(54) - 1)

static void put_cyc(struct spt_encoder *enc, u64 tsc)
{
	struct spt_stream *s = &enc->stream;
	u64 cycles = tsc - enc->clock.cyc;

	if (!enc->config.cyc || (s64)cycles <= 0 || cycles < BIT_ULL(enc->config.cyc_thresh) / 2)
		return;

	enc->clock.cyc = tsc;
	cycles = min(cycles, MAX_CYCLES);
	spt_flush_tnt(s);
	/* The first byte has five bits of the count, the others seven, and each a "more" bit. */
	*s->pos++ = cycles << 3 | (cycles > 0x1f) << 2 | 3;
	for (cycles >>= 5; cycles; cycles >>= 7)
		*s->pos++ = cycles << 1 | (cycles > 0x7f);
}

/* Returns false if too many periods have passed for an MTC, so that a TSC is needed. */
static bool put_mtc(struct spt_encoder *enc)
{
	const struct spt_enc_config *config = &enc->config;
	u64 period = tsc_to_ctc(config, enc->clock.now) >> config->mtc_period;
	u64 stride = period - enc->clock.mtc;

	if (!stride)
		return true;
	if (stride > MTC_MAX_STRIDE && config->tsc)
		return false;

	put_cyc(enc, ctc_to_tsc(config, period << config->mtc_period));
	spt_flush_tnt(&enc->stream);
	spt_put(&enc->stream, period << 8 | PKT_MTC, 2);
	enc->clock.mtc = period;
	return true;
}

/* The timing packets of a PSB+, for a decoder that starts there. */
void spt_timing_restart(struct spt_encoder *enc)
{
	put_tsc(enc);
	spt_put(&enc->stream, enc->config.cbr << 16 | PKT_CBR, 4);
}

/* Brings the decoder's time up to @enc->clock.now. @exact is as for spt_enc_time(). */
void spt_timing_advance(struct spt_encoder *enc, bool exact)
{
	const struct spt_enc_config *config = &enc->config;
	u64 passed = enc->clock.now - enc->clock.tsc;

	if (!passed)
		return;
	if (config->mtc && !put_mtc(enc))
		exact = true;
	put_cyc(enc, enc->clock.now);
	if (config->tsc && (exact || (!config->cyc && passed >= TSC_SPACING))) {
		spt_flush_tnt(&enc->stream);
		put_tsc(enc);
	}
}

/*
 * The time from @tsc until spt_timing_translated() is the driver's. Tracing must be on, with TSC
 * packets. A brief run since the last TSC packet counts as the driver's too, which saves a packet.
 */
void spt_timing_translating(struct spt_encoder *enc, u64 tsc)
{
	enc->translating = true;
	if ((unsigned long)enc->stream.pos - enc->clock.tsc_at < BRIEF_RUN_BYTES)
		return;
	enc->clock.now = tsc;
	spt_timing_advance(enc, true);
}

/*
 * Marks the end of a wait for translation, by writing the same TSC packet twice, which never
 * happens otherwise. The mark covers the time since the previous time point, and is harmless to
 * decoders that do not know it.
 */
void spt_timing_translated(struct spt_encoder *enc, u64 tsc)
{
	if (!enc->translating)
		return;
	enc->translating = false;
	enc->clock.now = tsc;
	spt_timing_advance(enc, true);
	put_tsc(enc);
}

/*
 * Before a TIP.PGE, records how much of the time with tracing off was the driver's.
 *
 * TSC packets cannot do that: other threads may have written later times meanwhile, and this one
 * may have waited on another CPU. An MNT packet is model-specific, so other decoders skip it.
 */
void spt_timing_put_overhead(struct spt_encoder *enc)
{
	if (!enc->clock.overhead)
		return;
	spt_put(&enc->stream, PKT_MNT, 3);
	spt_put(&enc->stream, SOFTPT_MNT_OVERHEAD | (enc->clock.overhead & SOFTPT_MNT_TICKS), 8);
	enc->clock.overhead = 0;
	/* Do not count this packet towards BRIEF_RUN_BYTES. */
	enc->clock.tsc_at += MNT_BYTES;
}
