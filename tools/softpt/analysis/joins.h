/* SPDX-License-Identifier: GPL-2.0 */
/* The places in a binary that ran although one of the arcs to them was never taken. */
#ifndef SOFTPT_JOINS_H
#define SOFTPT_JOINS_H

#include "decode/block.h"
#include "elf/spans.h"
#include "executed.h"

struct joins {
	const struct executed_file *file;
	const u8 *code;
	size_t size;
	int bits;
	u64 last_symbol;
	DECLARE_VECTOR(struct arc, arcs);
	struct spans common_ends;
};

/* As in gcov: a jump or a fall-through, to the start of a basic block. */
struct arc {
	u64 to;
	bool falls, taken;
};

void joins_begin(struct joins *joins, const struct executed_file *file);
bool joins_decode(const struct joins *joins, u64 offset, union draft *draft);
void joins_add(struct joins *joins, const struct part *symbol);
void joins_finish(struct joins *joins);
bool joins_never_fell_to(const struct joins *joins, u64 offset);
bool joins_in_common_end(const struct joins *joins, u64 offset);
void joins_release(struct joins *joins);

#endif
