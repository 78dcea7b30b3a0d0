// SPDX-License-Identifier: GPL-2.0
/*
 * The window: how much log a thread may write before it has to come back. The log has
 * no bounds check. It starts this far before a guard page.
 */
#include "block.h"

/* The most bytes of trace that one byte of log can turn into. */
#define GROWTH_PLAIN	4
#define GROWTH_WORST	16

/*
 * The host has interrupts off during a drain. It may take DRAIN_NS, which leaves room in
 * 55 microseconds for the rest of spt_cache_leave() and for spt_cache_enter().
 *
 * The others are the worst costs of SPT_LOG_ENTRY_MIN bytes of log, forged so that branches
 * mispredict and nothing is in the CPU's caches. They are for a Zen 3 core; check them with
 * tools/bench/hostile/ after any change to a sink.
 */
#define DRAIN_NS		42000
#define FETCH_NS		8	/* an exit, from memory */
#define COUNT_NS		2
#define COUNT_BESIDE_PACKETS_NS	4	/* entries then differ in size */
#define PACKETS_NS		20
#define FINE_TIME_NS		30	/* instead of PACKETS_NS */
#define FILTERS_NS		10	/* on top of either */
#define REPLAY_NS		(SPT_MAX_INSNS * 16)	/* a call through a retpoline for each */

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

/* The most that one entry of SPT_LOG_ENTRY_MIN bytes can cost, with its exit at hand. */
static u32 worst_entry_ns(const struct spt_cache_config *config)
{
	u32 ns = config->replayed ? REPLAY_NS : 0;

	if (!spt_config_has_packets(config))
		return ns + COUNT_NS;
	if (config->mode == SPT_LOG_TRACED_AND_ALL)
		ns += COUNT_BESIDE_PACKETS_NS;
	ns += config->time == SPT_TIME_FINE ? FINE_TIME_NS : PACKETS_NS;
	return spt_ranges_filter(&config->ranges) ? ns + FILTERS_NS : ns;
}

u32 spt_window_for_time(const struct spt_cache *cache)
{
	u32 entry_ns = worst_entry_ns(&cache->config);
	u64 entries = DRAIN_NS / (entry_ns + FETCH_NS);
	u64 fetch_all_ns = (u64)cache->exits.capacity * FETCH_NS;

	/* No exit is fetched twice, so a small cache can have a longer log. */
	if (cache->exits.capacity < entries)
		entries = (DRAIN_NS - fetch_all_ns) / entry_ns;
	return min(entries * SPT_LOG_ENTRY_MIN, (u64)SPT_LOG_SIZE);
}
