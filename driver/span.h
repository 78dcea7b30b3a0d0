/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_SPAN_H
#define SOFTPT_SPAN_H

#include <linux/types.h>

/* The addresses from @start up to but not including @end. */
struct spt_span {
	u64 start;
	u64 end;
};

static inline bool spt_spans_overlap(struct spt_span a, struct spt_span b)
{
	return a.start < b.end && b.start < a.end;
}

#endif /* SOFTPT_SPAN_H */
