// SPDX-License-Identifier: GPL-2.0
/* Chooses the cheapest format that serves all sinks. No other file looks at the mode. */
#include "format.h"
#include "path.h"
#include "window.h"

enum spt_log_mode {
	SPT_LOG_ALL,		/* each exit logs its name */
	SPT_LOG_TALLY,		/* it adds one kind of count to a register */
	SPT_LOG_TRACED,		/* it logs what the encoder needs; nothing outside the filters */
	SPT_LOG_TRACED_AND_ALL,	/* what the encoder needs, and its name outside the filters */
	SPT_LOG_STRINGS,	/* its name, for an encoder that copies prepared packets */
};

/* The most bytes of trace that one byte of log can turn into. */
#define GROWTH_PLAIN	4
#define GROWTH_WORST	16

_Static_assert(sizeof(struct spt_cache_config) ==
	       sizeof(struct spt_ranges) + SPT_MAX_BREAKPOINTS * sizeof(u64) + 16,
	       "memcmp() compares configurations, so they have no hidden padding");

/* A string has no room for a time, and cannot know whether a branch leaves the filters. */
static bool can_use_strings(const struct spt_demand *demand)
{
	return !demand->compact && !demand->fine_time &&
	       !(demand->ranges && spt_ranges_filter(demand->ranges));
}

static bool has_one_bit(unsigned int bits)
{
	return bits && !(bits & (bits - 1));
}

/* A ring's entries are counted in the tally's low bits, so each needs an event that is sampled. */
static bool can_use_ring(const struct spt_demand *demand)
{
	const u16 taken = BIT(SPT_COUNT_INSTRUCTIONS) | BIT(SPT_COUNT_BRANCHES) |
			  BIT(SPT_COUNT_TAKEN);

	return demand->branch_stacks == 1 && !demand->call_stacks && demand->sampled & taken;
}

static enum spt_log_mode choose_mode(const struct spt_demand *demand)
{
	bool branches = demand->branch_stacks || demand->call_stacks;

	if (demand->packets && (demand->counts || branches))
		return SPT_LOG_TRACED_AND_ALL;
	if (demand->packets)
		return can_use_strings(demand) ? SPT_LOG_STRINGS : SPT_LOG_TRACED;
	if (has_one_bit(demand->counts) && (!branches || can_use_ring(demand)))
		return SPT_LOG_TALLY;
	return SPT_LOG_ALL;
}

/**
 * spt_cache_config_init() - work out what generated code has to record
 * @config: set in full, with no breakpoints
 * @demand: what the sinks need
 * @has_watchpoint: a hardware watchpoint on reads is set for the thread
 *
 * Context: Any.
 */
void spt_cache_config_init(struct spt_cache_config *config, const struct spt_demand *demand,
			   bool has_watchpoint)
{
	memset(config, 0, sizeof(*config));
	config->tag = demand->tag;
	config->mode = choose_mode(demand);
	config->has_watchpoint = has_watchpoint;
	config->branch_stacks = demand->branch_stacks;
	config->call_stacks = demand->call_stacks;
	if (has_one_bit(demand->sampled))
		config->countdown = __builtin_ctz(demand->sampled) + 1;
	if (config->mode == SPT_LOG_TALLY) {
		config->tally = __builtin_ctz(demand->counts);
		config->ring = demand->transfers & 0xff;
	}
	if (!demand->packets)
		return;

	if (demand->ranges)
		config->ranges = *demand->ranges;
	config->retcomp = demand->retcomp;
	if (demand->time)
		config->time = demand->fine_time ? SPT_TIME_FINE : SPT_TIME_COARSE;
}

static bool has_packets(const struct spt_cache_config *config)
{
	return config->mode != SPT_LOG_ALL && config->mode != SPT_LOG_TALLY;
}

void spt_format_init(struct spt_format *format, const struct spt_cache_config *config)
{
	enum spt_log_mode mode = config->mode;
	bool counts_log = mode == SPT_LOG_ALL || mode == SPT_LOG_TRACED_AND_ALL;

	*format = (struct spt_format){
		.ops = mode == SPT_LOG_STRINGS ? &spt_strings_ops :
		       mode == SPT_LOG_TALLY ? &spt_tally_ops : &spt_log_ops,
		/* A sample or a call stack pays for each instruction that there could be. */
		.max_insns = counts_log || config->countdown ? SPT_MAX_SAMPLED_INSNS :
							       SPT_MAX_INSNS,
		.borrowed = config->countdown ? BIT(SPT_RCX) : 0,
		.packets = has_packets(config),
		.sees_all = counts_log || mode == SPT_LOG_TALLY,
		.has_words = mode == SPT_LOG_STRINGS ||
			     (mode == SPT_LOG_ALL && !config->call_stacks),
		.has_tips = mode == SPT_LOG_STRINGS,
		.may_skim = !config->countdown && !counts_log &&
			    (mode != SPT_LOG_TALLY || config->tally < SPT_COUNT_LOADS),
		.is_tally = mode == SPT_LOG_TALLY,
	};
	format->entry_ns = spt_worst_entry_ns(format, config);
}

static unsigned int largest_entry(const struct spt_cache_config *config)
{
	if (config->mode == SPT_LOG_STRINGS)
		return SPT_LOG_ENTRY_MAX;
	return has_packets(config) ? SPT_LOG_ENTRY_FULL : SPT_LOG_ENTRY_MIN;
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

	if (has_packets(config)) {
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
