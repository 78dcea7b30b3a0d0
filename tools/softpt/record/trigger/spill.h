/* SPDX-License-Identifier: GPL-2.0 */
/* A file with no name, for the trace of a call that is too long to keep in memory. */
#ifndef SOFTPT_SPILL_H
#define SOFTPT_SPILL_H

#include "util/types.h"

#define SPILL_MAX_SIZE (4096ULL * MIB)

struct spill {
	const char *beside;	/* set by the caller: a file in the directory to use */
	int fd;			/* 0 until it is needed */
	u64 end, held;
};

bool spill_put(struct spill *spill, const u8 *bytes, u64 size, u64 *place);
void spill_get(const struct spill *spill, u8 *bytes, u64 size, u64 place);
void spill_drop(struct spill *spill, u64 size, u64 place);

#endif
