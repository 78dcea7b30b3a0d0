/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Turns PT packets into runs of blocks, and stops at whatever else they say.  It trusts nothing
 * in them, and reports only instructions that a packet proves to have run.
 */
#ifndef SOFTPT_DECODER_H
#define SOFTPT_DECODER_H

#include "clock.h"
#include "graph.h"
#include "psb.h"

/* This much of the input must be readable behind its end. */
#define DECODER_SLACK 16

/* The CPU keeps this many return addresses.  The decoder drops older ones now and then. */
#define RETURNS_DEPTH	64
#define RETURNS_ROOM	256
#define RETURNS_SLACK	8
#define NO_MARK		(~0U)

/* Blocks of one function with no call or return between them. */
struct run {
	const struct vertex *first;
	union {
		const struct vertex *last;
		const struct sequence *sequence;
	};
	u32 instructions;
	bool taken;		/* with RUNS_SINGLE */
	bool is_sequence;	/* it stands for the runs of @sequence */
};

enum run_detail {
	RUNS_LONG,
	RUNS_COUNTED,		/* the same, and the decoder keeps each block's counts */
	RUNS_SINGLE,		/* one for each block */
};

/* Where runs go.  They must be used up before their graph changes, and after EVENT_INTERRUPT. */
struct runs {
	struct run *next, *end;
	u64 instructions;
	enum run_detail detail;
	struct sequences *sequences;	/* if not NULL, some runs are sequences */
	struct vertex cut;	/* the part of a block that ran before an interrupt */
};

enum event {
	EVENT_NONE,
	EVENT_NEED_INPUT,	/* the input is used up, but for a part of a packet */
	EVENT_FULL,		/* so is the room for runs */
	EVENT_TIME,
	EVENT_ENABLE,		/* from now on, decoder_next() needs a graph */
	EVENT_DISABLE,		/* by the last instruction, or in unknown code */
	EVENT_INTERRUPT,	/* before @event_ip; tracing may be off now */
	EVENT_OVERFLOW,		/* tracing is off */
	EVENT_NO_CODE,		/* at @event_ip; nothing is followed until known code is reached */
	EVENT_RETURN_UNKNOWN,	/* a return to a call that was made in unknown code */
	EVENT_FOUND,		/* back in known code */
	EVENT_BAD_PACKET,	/* after these two, tracing is off until the next PSB */
	EVENT_MISMATCH,		/* the packets do not fit the code at @event_ip */
};

struct decoder {
	const u8 *pos, *end;	/* the input */

	/* What goes with an event. */
	u64 event_ip;
	u64 tsc;		/* the time after the runs so far, or 0 */
	u64 overhead;		/* how much of the step to it the driver took */
	bool on;

	struct trace_clock clock;
	u64 due;		/* the time of the last branch, unless an event brings a later one */
	bool branched;		/* since the last event */
	u64 last_tsc;		/* of a TSC packet */
	u64 tsc_step;		/* to that one, while no branch has followed it */
	u64 next_overhead;		/* what an MNT packet has said, for the next EVENT_ENABLE */
	bool synced, in_psb, psb_had_fup, after_overflow;
	bool no_code;		/* between EVENT_NO_CODE or EVENT_RETURN_UNKNOWN and EVENT_FOUND */
	bool missed_calls;	/* since the last PSB, so @returns may lack some */
	bool unproven;		/* a FUP has turned tracing on, and no branch has followed */
	bool after_mode;	/* a MODE.Exec has come, and no branch has followed */
	bool aborted;		/* the next interrupt is the abort of a transaction */
	u8 item_size;		/* of a BIP, between BBP and BEP; otherwise 0 */
	bool skip_fup;		/* the next one only says where something else happened */
	bool interrupted;	/* at @event_ip, and the next TIP or TIP.PGD says what came of it */
	u64 ip;			/* of the next instruction, which runs in @ip_bits mode */
	u8 ip_bits, bits;	/* the second is for the next packet's address */
	u64 last_ip;
	u64 tnt;		/* pending bits from the top down, and then a stop bit */
	u32 idle;		/* blocks since the last packet */
	/* Return addresses, for compressed returns. */
	u32 top;		/* how many there are */
	u32 mark;		/* an earlier @top, or NO_MARK once a return has gone below that */
	u64 returns[RETURNS_ROOM + RETURNS_SLACK];
};

void decoder_start(struct decoder *decoder, const struct trace_rates *rates);
bool decoder_is_at_psb(const struct decoder *decoder);
enum event decoder_next(struct decoder *decoder, struct graph *graph, struct runs *runs);

#endif
