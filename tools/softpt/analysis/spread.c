// SPDX-License-Identifier: GPL-2.0
#include "spread.h"

void spread_add(struct spread *spread, u64 value)
{
	int shift = 63 - SPREAD_BITS - __builtin_clzll(value | 1 << SPREAD_BITS);
	__auto_type bucket = &spread->buckets[(shift << SPREAD_BITS) + (value >> shift)];

	bucket->count++;
	bucket->largest = max_u64(bucket->largest, value);
	spread->count++;
}

/* One of the values, at most 0.1% above the least that @percent of them do not exceed. */
u64 spread_percentile(const struct spread *spread, int percent)
{
	u64 rank = (spread->count * percent + 99) / 100, seen = 0;

	for (size_t i = 0; i < ARRAY_SIZE(spread->buckets); i++) {
		seen += spread->buckets[i].count;
		if (seen >= rank)
			return spread->buckets[i].largest;
	}
	return 0;
}
