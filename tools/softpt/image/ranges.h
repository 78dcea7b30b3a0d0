/* SPDX-License-Identifier: GPL-2.0 */
/* The address filters that a recording was made with. */
#ifndef SOFTPT_RANGES_H
#define SOFTPT_RANGES_H

#include "decode/block.h"
#include "util/alloc.h"

struct range {
	u64 start, size;	/* in the file, or else addresses in the kernel */
	char *path;
};

struct ranges {
	struct range *at;
	size_t len, room;
};

void ranges_parse(struct ranges *ranges, const char *filter);
bool ranges_are_left_by(const struct ranges *ranges, const struct block *block, u64 address);

#endif
