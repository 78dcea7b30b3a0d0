/* SPDX-License-Identifier: GPL-2.0 */
/* The quantiles of any number of values, in fixed memory.  A zeroed one is empty. */
#ifndef SOFTPT_HISTOGRAM_H
#define SOFTPT_HISTOGRAM_H

#include "util/types.h"

/* Values share a bucket if they agree in this many bits after their first. */
#define HISTOGRAM_BITS 10

struct histogram {
	u64 count;
	struct {
		u64 count, largest;
	} buckets[64 << HISTOGRAM_BITS];
};

void histogram_add(struct histogram *histogram, u64 value);
u64 histogram_percentile(const struct histogram *histogram, int percent);

#endif
