/* SPDX-License-Identifier: GPL-2.0 */
/* Counts for each function, which are exact however deep or large the call tree is. */
#ifndef SOFTPT_TALLY_H
#define SOFTPT_TALLY_H

#include "image/binary.h"
#include "tree.h"

struct tally {
	struct function *function;
	struct binary *binary;		/* one that has the function, or NULL */
	u64 calls;
	u64 self[MEASURES];
	u64 total;			/* instructions, callees included */
	bool open;			/* a caller of the node in hand is the same function */
};

struct tallies {
	struct tally **at;
	size_t len, room;
};

void tally_begin(void);
struct tallies *tally_end(bool inlined);

#endif
