/* SPDX-License-Identifier: GPL-2.0 */
/* Ranges of addresses with an owner each.  A span may lie within others. */
#ifndef SOFTPT_SPANS_H
#define SOFTPT_SPANS_H

#include "util/alloc.h"

struct span {
	u64 start, end;
	void *owner;
	size_t order;
	const struct span *around;
};

struct spans {
	struct span *at;
	size_t len, room;
};

void spans_add(struct spans *spans, u64 start, u64 end, void *owner);
void spans_index(struct spans *spans);
void *spans_owner(const struct spans *spans, u64 address, u64 *end);

#endif
