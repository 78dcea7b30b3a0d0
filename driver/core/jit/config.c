// SPDX-License-Identifier: GPL-2.0
/* Chooses the cheapest record that serves all sinks. */
#include "cache.h"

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
	const u16 taken = BIT(SPT_COUNT_INSTRUCTIONS) | BIT(SPT_COUNT_BRANCHES) | BIT(SPT_COUNT_TAKEN);

	return demand->branch_stacks == 1 && !demand->call_stacks && !demand->every_branch &&
	       demand->sampled & taken;
}

static enum spt_log_mode choose_mode(const struct spt_demand *demand)
{
	bool branches = demand->every_branch || demand->branch_stacks || demand->call_stacks;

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
	config->replayed = demand->every_branch;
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
