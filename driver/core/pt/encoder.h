/* SPDX-License-Identifier: GPL-2.0 */
/* Turns control flow into Intel PT packets. Pure: it knows nothing of tasks or perf. */
#ifndef SOFTPT_PT_ENCODER_H
#define SOFTPT_PT_ENCODER_H

#include "../flow/flow.h"
#include "packet.h"

/*
 * The encoder checks no bounds. Its caller stops once spt_enc_room() is 0, and
 * keeps this much space beyond for what was under way and for ending the flow.
 */
#define SPT_ENC_SLACK	512

/**
 * struct spt_enc_config - the packets that a client asked for
 * @psb_bytes: distance between PSBs
 * @ctc_num: with @ctc_den, the ratio of the TSC to the clock that MTC counts
 * @ctc_den: see @ctc_num
 * @mtc_period: an MTC marks a change of this bit of that clock
 * @cyc_thresh: a CYC needs 2^(@cyc_thresh - 1) cycles
 * @cbr: the ratio for CBR packets that makes a cycle one TSC tick
 * @branches: TNT, TIP, FUP and MODE
 * @retcomp: compress returns
 * @tsc: TSC
 * @mtc: MTC and TMA
 * @cyc: CYC
 * @fup_on_ptw: a FUP after each PTW
 * @compact: make the trace as small as can be, even where strings.h would be faster
 * @noirq: write nothing for an interrupt after which the thread goes on where it was
 * @zero: padding, so that memcmp() compares
 */
struct spt_enc_config {
	u32 psb_bytes;
	u32 ctc_num;
	u32 ctc_den;
	u8 mtc_period;
	u8 cyc_thresh;
	u8 cbr;
	bool branches;
	bool retcomp;
	bool tsc;
	bool mtc;
	bool cyc;
	bool fup_on_ptw;
	bool compact;
	bool noirq;
	u8 zero;
};

/**
 * struct spt_clock - the time, and what the decoder knows of it
 * @now: the latest time point
 * @tsc: when the last TSC packet was written
 * @tsc_at: where; only for comparing
 * @held: how long the driver has held the thread up since tracing went off
 * @cyc: what the next CYC packet counts from
 * @mtc: the number of the MTC period that the decoder is in
 */
struct spt_clock {
	u64 now;
	u64 tsc;
	unsigned long tsc_at;
	u64 held;
	u64 cyc;
	u64 mtc;
};

/**
 * struct spt_encoder - one stream of packets
 * @sink: for spt_flow_add(). All other fields are private to this folder.
 * @stream: the output
 * @end: where the room ends
 * @psb_at: a PSB+ is due once the output gets here
 * @ranges: the address filters; never NULL
 * @ip: of the next instruction, while @on
 * @mode: the enum spt_mode of that instruction
 * @on: between a TIP.PGE and a TIP.PGD
 * @suspended: the decoder takes it to be @on, and the next spt_enc_open() makes that so
 * @stopped: a stop range was reached; spt_enc_take_stop() clears it
 * @translating: the thread waits for that, and the trace is yet to say so; only while @on
 * @gap: execution went unrecorded, and the next PSB+ must say so
 * @config: fixed by spt_enc_init()
 * @clock: see struct spt_clock
 * @returns: the decoder's return stack, as far as all decoders agree on it
 */
struct spt_encoder {
	struct spt_sink sink;
	struct spt_stream stream;
	u8 *end;
	u8 *psb_at;
	const struct spt_ranges *ranges;
	u64 ip;
	u8 mode;
	bool on;
	bool suspended;
	bool stopped;
	bool translating;
	bool gap;
	struct spt_enc_config config;
	struct spt_clock clock;
	u64 returns[SPT_RETURN_SLOTS];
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
