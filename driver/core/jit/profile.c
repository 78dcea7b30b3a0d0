// SPDX-License-Identifier: GPL-2.0
/*
 * Learns from the log which way each branch tends to go. Once a program has run
 * for long enough to pay for it, its code is translated again along those ways.
 */
#include "block.h"

/* One entry is looked at for each LOG_PER_SAMPLE bytes or part of that. */
#define LOG_PER_SAMPLE	4096
/* A shorter log is mostly traps, which translating again would only add to. */
#define MIN_LOG		2048
#define MAX_BIAS	255

/* As much log as takes longer to write and drain than a block takes to translate. */
#define LOG_PER_BLOCK	4096

static void learn_from_exit(struct spt_cache *cache, const struct spt_log *log,
			    const struct spt_exit *exit)
{
	const struct spt_block_insn *insns = log->insns + exit->insns;
	unsigned int i;

	for (i = 0; i < exit->nr_insns; i++) {
		bool taken = insns[i].insn.transfer == SPT_FLOW_TAKEN;
		struct spt_bias *bias;

		if (!taken && insns[i].insn.transfer != SPT_FLOW_NOT_TAKEN)
			continue;
		bias = spt_bias(cache, exit->ip + insns[i].offset);
		if (taken != (exit->side && i == exit->nr_insns - 1))
			bias->taken++;
		else
			bias->not_taken++;
		if (bias->taken == MAX_BIAS || bias->not_taken == MAX_BIAS)
			*bias = (struct spt_bias){ bias->taken / 2, bias->not_taken / 2 };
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

	/*
	 * A tally teaches nothing, but starting afresh also packs the code that still runs.
	 * About four instructions take as long as a byte of log. The program can forge it.
	 */
	cache->profile.logged += (u32)log->tally / 4;
	if (size < MIN_LOG)
		return;
	cache->profile.logged += size;
	for (i = 0; i * LOG_PER_SAMPLE < size; i++) {
		const struct spt_exit *exit = spt_log_peek(&reader);

		learn_from_exit(cache, log, exit);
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

	return profile->logged > profile->logged_before * 8 + (u64)cache->blocks.nr * LOG_PER_BLOCK;
}
