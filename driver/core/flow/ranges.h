/* SPDX-License-Identifier: GPL-2.0 */
/* Address filters, as ranges of the traced address space. Pure. */
#ifndef SOFTPT_FLOW_RANGES_H
#define SOFTPT_FLOW_RANGES_H

#include "../portable.h"

#define SPT_MAX_RANGES	8

enum spt_zone {
	SPT_ZONE_TRACED,
	SPT_ZONE_OUTSIDE,
	SPT_ZONE_STOP,
};

/**
 * struct spt_ranges - the address filters of one event
 * @nr: how many of @range are in use; the rest is zero, so memcmp() compares
 * @selective: there is a "filter" action, so only what a range covers is traced.
 *	A filter whose file is not mapped sets this and has no range.
 * @range: inclusive bounds, and the enum spt_zone that they enclose
 */
struct spt_ranges {
	u32 nr;
	u32 selective;
	struct {
		u64 first;
		u64 last;
		u64 zone;
	} range[SPT_MAX_RANGES];
};

static inline bool spt_ranges_filter(const struct spt_ranges *ranges)
{
	return ranges->nr || ranges->selective;
}

/* A stop range wins. No branch depends on @ip, as the program could make each mispredict. */
static inline enum spt_zone spt_ranges_zone(const struct spt_ranges *ranges, u64 ip)
{
	unsigned int zones = ranges->selective ? 0 : BIT(SPT_ZONE_TRACED);
	u32 i;

	for (i = 0; i < ranges->nr; i++)
		zones |= ((ip >= ranges->range[i].first) & (ip <= ranges->range[i].last)) <<
			 ranges->range[i].zone;
	if (zones & BIT(SPT_ZONE_STOP))
		return SPT_ZONE_STOP;
	return zones & BIT(SPT_ZONE_TRACED) ? SPT_ZONE_TRACED : SPT_ZONE_OUTSIDE;
}

#endif /* SOFTPT_FLOW_RANGES_H */
