// SPDX-License-Identifier: GPL-2.0
/*
 * Learns from the log which way each branch tends to go. Once a program has run
 * for long enough to pay for it, its code is translated again along those ways.
 *
 * A tally has no log, and must cause no faults. So for a short while its code is made to
 * count each exit instead, in the pages of the log.
 */
#include "block.h"

/* One entry is looked at for each LOG_PER_SAMPLE bytes or part of that. */
#define LOG_PER_SAMPLE	4096
/* A shorter log is mostly traps, which translating again would only add to. */
#define MIN_LOG		2048
#define MAX_BIAS	255
/* What the counts of a block add to a bias at most. */
#define MAX_WEIGHT	64

/* As much log as takes longer to write and drain than a block takes to translate. */
#define LOG_PER_BLOCK	4096

static void learn_from_exit(struct spt_cache *cache, const struct spt_exit *exit,
			    unsigned int weight)
{
	const struct spt_block_insn *insns = (struct spt_block_insn *)cache->insns.items + exit->insns;
	unsigned int i;

	for (i = 0; i < exit->nr_insns; i++) {
		bool taken = insns[i].insn.transfer == SPT_FLOW_TAKEN;
		struct spt_bias *bias;

		if (!taken && insns[i].insn.transfer != SPT_FLOW_NOT_TAKEN)
			continue;
		bias = spt_bias(cache, exit->ip + insns[i].offset);
		if (max(bias->taken, bias->not_taken) + weight > MAX_BIAS)
			*bias = (struct spt_bias){ bias->taken / 2, bias->not_taken / 2 };
		if (taken != (exit->side && i == exit->nr_insns - 1))
			bias->taken += weight;
		else
			bias->not_taken += weight;
	}
}

/* The program can forge the counts, even now, which costs only that program speed. */
static void learn_from_counts(struct spt_cache *cache, u32 first, u32 end)
{
	const u32 *counts = (const u32 *)cache->log;
	u64 total = 0;
	u32 i;

	for (i = first; i < end; i++)
		total += READ_ONCE(counts[i]);
	for (i = first; i < end && total; i++) {
		u64 weight = READ_ONCE(counts[i]) / (total / MAX_WEIGHT + 1);

		if (weight)
			learn_from_exit(cache, spt_exit(cache, i), min(weight, (u64)MAX_WEIGHT));
	}
}

/**
 * spt_profile_learn() - note which way some branches of a log went
 * @cache: the cache
 * @log: may be forged, which costs only that program speed
 *
 * Context: Under spt_cache_leave().
 */
void spt_profile_learn(struct spt_cache *cache, const struct spt_log *log)
{
	struct spt_log_reader reader = log->entries;
	size_t size = reader.end - reader.pos;
	unsigned int i;

	/* About four instructions take as long as a byte of log. */
	cache->profile.logged += (u32)log->tally / 4;
	if (size < MIN_LOG)
		return;
	cache->profile.logged += size;
	for (i = 0; i * LOG_PER_SAMPLE < size; i++) {
		const struct spt_exit *exit = spt_log_peek(&reader);

		learn_from_exit(cache, exit, 1);
		reader.pos += SPT_LOG_ENTRY_MIN + exit->extra;
	}
}

/**
 * spt_profile_ripe() - would translating everything again pay off?
 * @cache: the cache
 *
 * Context: Any.
 * Return: true once the run is long for its code, and eight times as long as the last time.
 */
bool spt_profile_ripe(const struct spt_cache *cache)
{
	const struct spt_profile *profile = &cache->profile;

	return profile->logged > profile->logged_before * (profile->counts_exits ? 1 : 8) +
				 (u64)cache->blocks.nr * LOG_PER_BLOCK;
}

/**
 * spt_profile_harvest() - finish a profile that is ripe, and plan the next
 * @cache: the cache, which the caller empties next
 *
 * Context: Under spt_cache_translate().
 */
void spt_profile_harvest(struct spt_cache *cache)
{
	struct spt_profile *profile = &cache->profile;
	u32 i, end = min(cache->exits.nr, SPT_COUNTED_EXITS);

	for (i = cache->blocks.nr; profile->counts_exits && i--;) {
		u32 first = min(spt_block(cache, i)->exits, end);

		learn_from_counts(cache, first, end);
		end = first;
	}
	/* The first code counts nothing: most of it is a program's start, and runs only once. */
	profile->counts_exits = cache->config.mode == SPT_LOG_TALLY && !profile->counts_exits;
}
