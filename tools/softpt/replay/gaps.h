/* SPDX-License-Identifier: GPL-2.0 */
/* The gaps that decoding has met, added up by cause. */
#ifndef SOFTPT_GAPS_H
#define SOFTPT_GAPS_H

#include "image/binary.h"

enum gap_cause {
	GAP_LOST,		/* it is not in the recording */
	GAP_BINARY,		/* a file cannot be had */
	GAP_UNMAPPED,
	GAP_KERNEL,
	GAP_CORRUPT,
};

struct gap_tally {
	enum gap_cause cause;
	struct binary *binary;
	u64 count;
	u64 bytes;		/* of trace that was skipped */
	u64 ns;

	/* Of the first. */
	u64 start_ns, address;
	int tid;
	struct function *after;	/* may be NULL */
};

struct gaps {
	struct gap_tally *at;
	size_t len, room;
};

/* A stream's latest gap. */
struct open_gap {
	bool open;
	size_t tally;
	u64 offset, ns;
};

void gap_open(struct gaps *gaps, struct open_gap *gap, const struct gap_tally *first, u64 offset);
void gap_close(struct gaps *gaps, struct open_gap *gap, u64 offset, u64 ns);

#endif
