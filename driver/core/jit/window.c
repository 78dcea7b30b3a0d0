// SPDX-License-Identifier: GPL-2.0
/*
 * The window: how much log a thread may write before it has to come back. The log has
 * no bounds check. It starts this far before a guard page.
 */
#include "block.h"

/* The most bytes of trace that one byte of log can turn into. */
#define GROWTH_PLAIN	4
#define GROWTH_WORST	16

bool spt_cache_log_full(const struct spt_cache *cache, u64 address, u64 r11)
{
	return address - (cache->base + SPT_GUARD_OFFSET) < SPT_LOG_ENTRY_MAX &&
	       address - r11 < SPT_LOG_ENTRY_MAX;
}

u32 spt_cache_window(const struct spt_cache_config *config, const struct spt_demand *demand)
{
	static const u8 most_in_a_block[SPT_NR_COUNTS] = {
		/* One more for the SYSCALL that it may lead to. */
		[SPT_COUNT_INSTRUCTIONS]	= SPT_MAX_INSNS + 1,
		[SPT_COUNT_BRANCHES]		= SPT_MAX_INSNS,
		[SPT_COUNT_TAKEN]		= SPT_MAX_INSNS,
		[SPT_COUNT_CONDITIONAL]		= SPT_MAX_SIDES,
		[SPT_COUNT_CALLS]		= SPT_MAX_CALLS,
		[SPT_COUNT_RETURNS]		= SPT_MAX_CALLS + 1,
		[SPT_COUNT_INDIRECT]		= 1,
		[SPT_COUNT_LOADS]		= SPT_MAX_INSNS,
		[SPT_COUNT_STORES]		= SPT_MAX_INSNS,
	};
	bool plain = config->time != SPT_TIME_FINE && !spt_ranges_filter(&config->ranges);
	u64 entries = SPT_LOG_SIZE / SPT_LOG_ENTRY_MIN;
	const u64 *budget = demand->budget;
	size_t room = demand->room;
	unsigned int i;

	if (spt_config_has_packets(config)) {
		room /= plain ? GROWTH_PLAIN : GROWTH_WORST;
		if (room / SPT_LOG_ENTRY_MIN < entries)
			entries = room / SPT_LOG_ENTRY_MIN;
	}
	for (i = 0; i < SPT_NR_COUNTS; i++) {
		u64 blocks;

		if (!(demand->sampled & BIT(i)) || budget[i] > (entries + 1) * most_in_a_block[i])
			continue;
		/* The block that finds the log full has run too. */
		blocks = budget[i] ? (budget[i] - 1) / most_in_a_block[i] : 0;
		entries = blocks ? blocks - 1 : 0;
	}
	if (spt_config_has_packets(config) && entries * SPT_LOG_ENTRY_MIN < SPT_LOG_ENTRY_MAX)
		return 0;
	return entries * SPT_LOG_ENTRY_MIN;
}
