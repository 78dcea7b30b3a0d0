// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binary.h"
#include "ranges.h"

/* As in "filter 0x1136/0x16@/bin/true,filter 0xffffffff81000000/0x20". */
void ranges_parse(struct ranges *ranges, const char *filter)
{
	for (const char *at = filter; *at; at += strcspn(at, ","), at += !!*at) {
		struct range range = {};

		if (sscanf(at, " filter %llx/%llx@%m[^,]", &range.start, &range.size,
			   &range.path) >= 2)
			*vector_push(ranges) = range;
	}
}

static bool is_inside(const struct ranges *ranges, const struct binary *binary, u64 place)
{
	vector_each(range, ranges)
		if ((range->path ? !strcmp(range->path, binary->name) : binary->kernel) &&
		    place - range->start < range->size)
			return true;
	return false;
}

/* Whether @block, which is at @address, ends with a direct branch from inside them to outside. */
bool ranges_are_left_by(const struct ranges *ranges, const struct block *block, u64 address)
{
	u64 start = block->binary->kernel ? address : block->offset;

	return (block->end == BLOCK_JUMP || block->end == BLOCK_CALL) &&
	       is_inside(ranges, block->binary, start + block_last(block)) &&
	       !is_inside(ranges, block->binary, start + block->size + block->displacement);
}
