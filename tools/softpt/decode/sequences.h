/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A cache of what the decoder made of some bytes of trace, starting at some vertex.  Programs spend
 * their time in loops, so the same bytes come again and again.  A hit takes the place of some
 * twenty of the decoder's branches, which the CPU predicts no better than the program's.
 */
#ifndef SOFTPT_SEQUENCES_H
#define SOFTPT_SEQUENCES_H

#include "decoder.h"
#include "util/admission.h"

#define SEQUENCE_WORDS	4
#define SEQUENCE_BYTES	(SEQUENCE_WORDS * 8)

/* The runs that whole TNT and TIP packets led to.  It lasts until sequences_clear(). */
struct sequence {
	u64 returns[RETURNS_SLACK];	/* of the calls that no compressed return has matched */
	u64 hits;			/* with RUNS_COUNTED */
	u32 count;
	u32 blocks;			/* if so, this many struct counted_block follow the runs */
	struct run runs[];
};

struct sequences {
	struct sequence_slot *slots;
	struct admission admission;
	u8 *arena;
	size_t used;
	/* Graphs take the next as they change.  Older ones than @first_epoch have no entries. */
	u64 first_epoch, last_epoch;
	bool full;			/* it takes no more entries until sequences_clear() */
};

struct sequences *sequences_new(void);
void sequences_count(struct sequences *sequences);
void sequences_clear(struct sequences *sequences);
enum event sequences_walk(struct decoder *decoder, struct graph *graph, struct runs *runs);

#endif
