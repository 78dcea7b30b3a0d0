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
 * The host has interrupts off during spt_cache_leave() and spt_cache_enter(). These are
 * their worst costs on a Zen 3 core, for a log that is forged so that branches mispredict
 * and nothing is in the CPU's caches or TLB. After a change to a sink, check them with
 * "make bench WHERE=host ARGS='-r hostile'".
 */
#define FIXED_NS		15000	/* all that does not grow with the log */
#define FETCH_NS		20	/* a cache line, from anywhere in a large array */
#define STREAM_NS		(FETCH_NS / SPT_LOG_STREAM_RATIO)	/* or all of a small one */
#define SLOW_EXIT_NS		250	/* the summary of an exit that has no string */
#define LAST_BRANCHES_NS	12000	/* the instructions of the entries that a branch stack finds */
/* For each SPT_LOG_ENTRY_MIN bytes of log: */
#define COUNT_WORD_NS		3
#define COUNT_NS		6	/* from the summaries */
#define STRING_NS		2
#define PACKETS_NS		19	/* from the summaries */
#define FINE_TIME_NS		30	/* instead of PACKETS_NS */
#define FILTERS_NS		8	/* on top of either */
#define FIND_WORD_NS		1	/* a branch stack's search */
#define FIND_NS			4	/* from the summaries */
#define CALL_STACK_NS		14	/* from the summaries */
#define CALL_REPLAY_NS		(SPT_MAX_SAMPLED_INSNS * 8)	/* instead, beside a trace */
#define REPLAY_NS		(SPT_MAX_SAMPLED_INSNS * 18)	/* a call through a retpoline for each */

/**
 * spt_cache_log_full() - is a write fault the log running into its guard?
 * @cache: the cache
 * @address: of the fault
 * @r11: as the thread had it then
 *
 * Context: Any.
 * Return: true if so; spt_cache_leave() then has the cause SPT_CAUSE_INTERRUPT.
 */
bool spt_cache_log_full(const struct spt_cache *cache, u64 address, u64 r11)
{
	return address - (cache->base + SPT_GUARD_OFFSET) < SPT_LOG_ENTRY_MAX &&
	       address - r11 < SPT_LOG_ENTRY_MAX;
}

static unsigned int largest_entry(const struct spt_cache_config *config)
{
	if (config->mode == SPT_LOG_STRINGS)
		return SPT_LOG_ENTRY_MAX;
	return spt_config_has_packets(config) ? SPT_LOG_ENTRY_FULL : SPT_LOG_ENTRY_MIN;
}

/**
 * spt_cache_window() - how much log the sinks have room for
 * @config: from spt_cache_config_init()
 * @demand: what that was made from
 *
 * Context: Any.
 * Return: a size of log that can neither yield more trace than @demand->room nor, without a
 * countdown, use up any sampled budget. 0 if even the smallest can; the next instruction is
 * then for the step engine.
 */
u32 spt_cache_window(const struct spt_cache_config *config, const struct spt_demand *demand)
{
	static const u8 most_in_a_block[SPT_NR_COUNTS] = {
		/* One more for the SYSCALL that it may lead to. */
		[SPT_COUNT_INSTRUCTIONS]	= SPT_MAX_SAMPLED_INSNS + 1,
		[SPT_COUNT_BRANCHES]		= SPT_MAX_SAMPLED_INSNS,
		[SPT_COUNT_TAKEN]		= SPT_MAX_SAMPLED_INSNS,
		[SPT_COUNT_CONDITIONAL]		= SPT_MAX_SIDES,
		[SPT_COUNT_CALLS]		= SPT_MAX_CALLS,
		[SPT_COUNT_RETURNS]		= SPT_MAX_CALLS + 1,
		[SPT_COUNT_INDIRECT]		= 1,
		[SPT_COUNT_LOADS]		= SPT_MAX_SAMPLED_INSNS,
		[SPT_COUNT_STORES]		= SPT_MAX_SAMPLED_INSNS,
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
	for (i = 0; i < SPT_NR_COUNTS && !config->countdown; i++) {
		u64 blocks;

		if (!(demand->sampled & BIT(i)))
			continue;
		if (budget[i] > (entries + 1) * most_in_a_block[i])
			continue;
		/* The block that finds the log full has run too. */
		blocks = budget[i] ? (budget[i] - 1) / most_in_a_block[i] : 0;
		entries = blocks ? blocks - 1 : 0;
	}
	if (entries * SPT_LOG_ENTRY_MIN < largest_entry(config))
		return 0;
	return entries * SPT_LOG_ENTRY_MIN;
}

/* The most that one entry of SPT_LOG_ENTRY_MIN bytes can cost, with its exit at hand. */
static u32 worst_entry_ns(const struct spt_cache_config *config)
{
	u32 ns = config->replayed ? REPLAY_NS : 0;

	if (config->mode == SPT_LOG_STRINGS)
		return STRING_NS;
	if (spt_config_has_words(config))
		return COUNT_WORD_NS + config->branch_stacks * FIND_WORD_NS;
	ns += config->branch_stacks * FIND_NS;
	ns += config->call_stacks * (spt_config_has_packets(config) ? CALL_REPLAY_NS : CALL_STACK_NS);
	if (spt_config_sees_all(config))
		ns += COUNT_NS;
	if (!spt_config_has_packets(config))
		return ns;
	ns += config->time == SPT_TIME_FINE ? FINE_TIME_NS : PACKETS_NS;
	return spt_ranges_filter(&config->ranges) ? ns + FILTERS_NS : ns;
}

/* No line is fetched twice, so a small cache leaves time for a longer log. */
static u64 worst_fetch_ns(const struct spt_cache *cache, u64 entries)
{
	size_t item = spt_config_has_words(&cache->config) ? sizeof(u64) : sizeof(struct spt_exit);
	u64 lines = spt_exits_in_reach(cache) * item / SPT_CACHE_LINE;
	u64 slow_entries = entries * SPT_LOG_ENTRY_MIN / SPT_LOG_ENTRY_MAX;

	return min(entries * FETCH_NS, lines * STREAM_NS) +
	       min(slow_entries, (u64)cache->nr_slow) * SLOW_EXIT_NS;
}

/**
 * spt_window_for_time() - how much log can be drained within the bound on time
 * @cache: the cache
 *
 * Context: Any.
 * Return: a size in bytes, which holds until the cache gains exits or is reset.
 */
u32 spt_window_for_time(const struct spt_cache *cache)
{
	u64 fixed_ns = FIXED_NS + cache->config.branch_stacks * LAST_BRANCHES_NS;
	u64 entry_ns = worst_entry_ns(&cache->config);
	u32 entries = 0, step;

	for (step = SPT_LOG_SIZE / SPT_LOG_ENTRY_MIN; step; step /= 2) {
		u32 more = entries + step;

		if (fixed_ns + more * entry_ns + worst_fetch_ns(cache, more) <= SPT_MAX_LEAVE_NS)
			entries = more;
	}
	return min(entries * SPT_LOG_ENTRY_MIN, (u32)SPT_LOG_SIZE);
}
