/* SPDX-License-Identifier: GPL-2.0 */
/* Turns control flow into Intel PT packets. Pure: it knows nothing of tasks or perf. */
#ifndef SOFTPT_TRACE_ENCODER_H
#define SOFTPT_TRACE_ENCODER_H

#include "../flow/flow.h"
#include "packet.h"
#include "../flow/ranges.h"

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
};

/**
 * struct spt_clock - the time, and what the decoder knows of it
 * @now: the latest time point
 * @tsc: when the last TSC packet was written
 * @cyc: what the next CYC packet counts from
 * @mtc: the number of the MTC period that the decoder is in
 */
struct spt_clock {
	u64 now;
	u64 tsc;
	u64 cyc;
	u64 mtc;
};

/**
 * struct spt_encoder - one stream of packets
 * @stream: the output
 * @end: where the room ends
 * @psb_at: a PSB+ is due once the output gets here
 * @ranges: the address filters; never NULL
 * @ip: of the next instruction, while @on
 * @mode: the enum spt_mode of that instruction
 * @on: between a TIP.PGE and a TIP.PGD
 * @stopped: a stop range was reached; the owner clears it
 * @gap: execution went unrecorded, and the next PSB+ must say so
 * @config: fixed by spt_enc_init()
 * @clock: see struct spt_clock
 * @returns: the decoder's return stack, as far as all decoders agree on it
 */
struct spt_encoder {
	struct spt_stream stream;
	u8 *end;
	u8 *psb_at;
	const struct spt_ranges *ranges;
	u64 ip;
	u8 mode;
	bool on;
	bool stopped;
	bool gap;
	struct spt_enc_config config;
	struct spt_clock clock;
	u64 returns[SPT_RETURN_SLOTS];
};

void spt_enc_init(struct spt_encoder *enc, const struct spt_enc_config *config,
		  const struct spt_ranges *ranges);

/* Go on writing at @pos, with @room bytes and then SPT_ENC_SLACK more. */
void spt_enc_set_output(struct spt_encoder *enc, u8 *pos, size_t room);

static inline size_t spt_enc_room(const struct spt_encoder *enc)
{
	return enc->stream.pos < enc->end ? enc->end - enc->stream.pos : 0;
}

static inline bool spt_enc_timed(const struct spt_enc_config *config)
{
	return config->tsc || config->mtc || config->cyc;
}

/*
 * What follows happens at @tsc. Without @exact, the time may be left out or
 * rounded down if little has passed.
 */
void spt_enc_time(struct spt_encoder *enc, u64 tsc, bool exact);

/* The thread is about to execute @ip. Writes nothing if the decoder expects that. */
void spt_enc_resume(struct spt_encoder *enc, u64 ip, enum spt_mode mode);

/* The instruction at @enc->ip has retired, and @next follows, in @mode. */
void spt_enc_retire(struct spt_encoder *enc, struct spt_retired insn, u64 next, enum spt_mode mode);

/* The kernel took over before the instruction at @enc->ip. Leaves nothing pending. */
void spt_enc_interrupt(struct spt_encoder *enc);

/* Like spt_enc_interrupt(), and whatever runs next may be another thread. */
void spt_enc_switch(struct spt_encoder *enc);

/* Like spt_enc_interrupt(), and what runs next is not recorded. */
void spt_enc_gap(struct spt_encoder *enc);

/* The PTWRITE at @ip, which is about to retire, writes @size (4 or 8) bytes. */
void spt_enc_ptwrite(struct spt_encoder *enc, u64 ip, u64 payload, unsigned int size);

#endif /* SOFTPT_TRACE_ENCODER_H */
