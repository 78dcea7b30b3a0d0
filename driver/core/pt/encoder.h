/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Turns control flow into Intel PT packets. It knows nothing of tasks or perf and takes no locks,
 * so it runs in any context, and in user space.
 */
#ifndef SOFTPT_PT_ENCODER_H
#define SOFTPT_PT_ENCODER_H

#include "../flow/flow.h"
#include "packet.h"

/*
 * The encoder checks no bounds. Its caller stops once spt_enc_room() is 0, and keeps this much
 * more space for the packets in progress and for turning tracing off.
 */
#define SPT_ENC_SLACK	512

/* The packets that an event asked for. */
struct spt_enc_config {
	u32 psb_bytes;			/* distance between PSBs */
	u32 ctc_num;			/* TSC ticks to crystal-clock ticks is num:den */
	u32 ctc_den;
	u8 mtc_period;			/* an MTC marks a change of this bit of the CTC */
	u8 cyc_thresh;			/* a CYC needs 2^(cyc_thresh - 1) cycles */
	u8 cbr;				/* the CBR ratio that makes a cycle one TSC tick */
	bool branches;			/* TNT, TIP, FUP and MODE */
	bool retcomp;			/* compress returns */
	bool tsc;
	bool mtc;			/* MTC and TMA */
	bool cyc;
	bool fup_on_ptw;
	bool compact;			/* the smallest trace, though strings.h is faster */
	bool noirq;			/* omit interrupts that return to the same place */
	u8 zero;			/* explicit padding, for memcmp() */
};

/* The time, and what the decoder knows of it. All are TSC values except @tsc_at and @mtc. */
struct spt_clock {
	u64 now;			/* the latest time point */
	u64 tsc;			/* in the last TSC packet */
	unsigned long tsc_at;		/* the output position of that packet */
	u64 overhead;			/* the driver's time since tracing went off */
	u64 cyc;			/* what the next CYC packet counts from */
	u64 mtc;			/* the MTC period that the decoder is in */
};

/* One stream of packets. */
struct spt_encoder {
	/* For spt_flow_add(). All other fields are private to this folder. */
	struct spt_sink sink;
	struct spt_stream stream;
	u8 *end;			/* of the room that engines may use */
	u8 *psb_at;			/* a PSB+ is due once the output gets here */
	const struct spt_ranges *ranges;	/* the address filters; never NULL */
	u64 ip;				/* of the next instruction, while @on */
	u8 mode;			/* its enum spt_mode */
	bool on;			/* between a TIP.PGE and a TIP.PGD */
	bool suspended;			/* see spt_enc_suspend() */
	bool stopped;			/* see spt_enc_take_stop() */
	bool translating;		/* spt_timing_translated() has a mark to write */
	bool gap;			/* the next PSB+ must be followed by an OVF */
	struct spt_enc_config config;
	struct spt_clock clock;
	u64 returns[SPT_RETURN_SLOTS];	/* the return stack that all decoders agree on */
};

/* Where the next byte goes. */
static inline u8 *spt_enc_position(const struct spt_encoder *enc)
{
	return enc->stream.pos;
}

/* How many more bytes an engine may have it write. */
static inline size_t spt_enc_room(const struct spt_encoder *enc)
{
	return enc->stream.pos < enc->end ? enc->end - enc->stream.pos : 0;
}

static inline bool spt_enc_timed(const struct spt_enc_config *config)
{
	return config->tsc || config->mtc || config->cyc;
}

/* sink.c */
void spt_enc_init(struct spt_encoder *enc, const struct spt_enc_config *config,
		  const struct spt_ranges *ranges);
bool spt_enc_open(struct spt_encoder *enc, const struct spt_enc_config *config,
		  const struct spt_ranges *ranges);
void spt_enc_demand(const struct spt_enc_config *config, const struct spt_ranges *ranges,
		    struct spt_demand *demand);

/* encoder.c */
void spt_enc_set_output(struct spt_encoder *enc, u8 *pos, size_t room);
bool spt_enc_take_stop(struct spt_encoder *enc);
void spt_enc_interrupt(struct spt_encoder *enc);
void spt_enc_suspend(struct spt_encoder *enc);
void spt_enc_switch(struct spt_encoder *enc);
void spt_enc_gap(struct spt_encoder *enc);

#endif /* SOFTPT_PT_ENCODER_H */
