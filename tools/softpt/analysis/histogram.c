// SPDX-License-Identifier: GPL-2.0
#include "histogram.h"

void histogram_add(struct histogram *histogram, u64 value)
{
	int shift = 63 - HISTOGRAM_BITS - __builtin_clzll(value | 1 << HISTOGRAM_BITS);
	__auto_type bucket = &histogram->buckets[(shift << HISTOGRAM_BITS) + (value >> shift)];

	bucket->count++;
	bucket->largest = max_u64(bucket->largest, value);
	histogram->count++;
}

/* One of the values, at most 0.1% above the least that @percent of them do not exceed. */
u64 histogram_percentile(const struct histogram *histogram, int percent)
{
	u64 rank = (histogram->count * percent + 99) / 100, seen = 0;

	for (size_t i = 0; i < ARRAY_SIZE(histogram->buckets); i++) {
		seen += histogram->buckets[i].count;
		if (seen >= rank)
			return histogram->buckets[i].largest;
	}
	return 0;
}
