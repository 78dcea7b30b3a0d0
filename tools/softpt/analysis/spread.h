/* SPDX-License-Identifier: GPL-2.0 */
/* The quantiles of any number of values, in fixed memory.  A zeroed one is empty. */
#ifndef SOFTPT_SPREAD_H
#define SOFTPT_SPREAD_H

#include "util/types.h"

/* Values share a bucket if they agree in this many bits after their first. */
#define SPREAD_BITS 10

struct spread {
	u64 count;
	struct {
		u64 count, largest;
	} buckets[64 << SPREAD_BITS];
};

void spread_add(struct spread *spread, u64 value);
u64 spread_percentile(const struct spread *spread, int percent);

#endif
