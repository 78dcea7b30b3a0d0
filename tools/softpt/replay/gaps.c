// SPDX-License-Identifier: GPL-2.0
#include "gaps.h"

/* @first describes the gap, and is kept if it is the first with its cause. */
void gap_open(struct gaps *gaps, struct open_gap *gap, const struct gap_tally *first, u64 offset)
{
	size_t i = 0;

	while (i < gaps->len &&
	       (gaps->at[i].cause != first->cause || gaps->at[i].binary != first->binary))
		i++;
	if (gap->open && gap->tally == i)
		return;
	gap_close(gaps, gap, offset, first->start_ns);
	if (i == gaps->len)
		*vector_push(gaps) = *first;
	gaps->at[i].count++;
	*gap = (struct open_gap){ true, i, offset, first->start_ns };
}

void gap_close(struct gaps *gaps, struct open_gap *gap, u64 offset, u64 ns)
{
	if (!gap->open)
		return;
	gaps->at[gap->tally].bytes += max_u64(offset - gap->offset, 1);
	gaps->at[gap->tally].ns += gap->ns ? ns - gap->ns : 0;
	gap->open = false;
}
