// SPDX-License-Identifier: GPL-2.0
/*
 * Learns from the log which way each branch tends to go. Once a program has run
 * for long enough to pay for it, its code is translated again along those ways.
 *
 * A tally has no log, and must cause no faults. So for a short while its code is made to
 * count each exit instead, in the pages of the log.
 */
#include "block.h"

/* The first entries of a log stand for all of it: one for so many bytes, up to a limit. */
#define LOG_PER_SAMPLE	512
#define MAX_SAMPLES	24
/* A shorter log is mostly traps, which translating again would only add to. */
#define MIN_LOG		2048
/* What the hottest exit adds to a bias. */
#define MAX_WEIGHT	8191
#define MAX_BIAS	0xffff
#define BIAS_WAYS	4

/* As much log as takes longer to write and drain than an instruction takes to translate. */
#define LOG_PER_INSN	256
/* A log that is drained from summaries takes about so many times as long. */
#define SUMMARY_COST	8
/* Exits are counted for a part of that. */
#define COUNTING_SHARE	2
/* Cold code is worth a new start once it has had this part of the whole run. */
#define COLD_SHARE	8

static unsigned int bias_total(const struct spt_bias *bias)
{
	return bias->taken + bias->not_taken;
}

/* The entry for the branch at @ip, or else the one that has least to lose. */
static struct spt_bias *find_bias(const struct spt_cache *cache, u64 ip, u16 *tag)
{
	u32 i, hash = spt_hash(ip);
	struct spt_bias *set = (struct spt_bias *)cache->biases.items +
			       (hash & (SPT_NR_BIASES - BIAS_WAYS));
	struct spt_bias *least = set;

	*tag = hash >> 16;
	for (i = 0; i < BIAS_WAYS; i++) {
		if (set[i].tag == *tag)
			return &set[i];
		if (bias_total(&set[i]) < bias_total(least))
			least = &set[i];
	}
	return least;
}

/**
 * spt_profile_bias() - how a branch has lately gone
 * @cache: the cache
 * @ip: of the branch
 *
 * Context: Any.
 * Return: its counts, which are both 0 if it was not seen.
 */
struct spt_bias spt_profile_bias(const struct spt_cache *cache, u64 ip)
{
	const struct spt_bias *bias;
	u16 tag;

	if (!cache->biases.nr)
		return (struct spt_bias){};
	bias = find_bias(cache, ip, &tag);
	return bias->tag == tag ? *bias : (struct spt_bias){};
}

/**
 * spt_profile_note() - add to the bias of a branch
 * @cache: after spt_reserve_biases()
 * @ip: of the branch
 * @taken: the way that it went
 * @weight: how often; less than 32,768
 *
 * Context: Under spt_cache_translate().
 */
void spt_profile_note(struct spt_cache *cache, u64 ip, bool taken, unsigned int weight)
{
	u16 tag;
	struct spt_bias *bias = find_bias(cache, ip, &tag);

	if (bias->tag != tag) {
		if (bias_total(bias) > weight)
			return;
		*bias = (struct spt_bias){ .tag = tag };
	}
	if (max(bias->taken, bias->not_taken) + weight > MAX_BIAS) {
		bias->taken /= 2;
		bias->not_taken /= 2;
	}
	if (taken)
		bias->taken += weight;
	else
		bias->not_taken += weight;
}

static void learn_from_exit(struct spt_cache *cache, const struct spt_exit *exit,
			    unsigned int weight)
{
	const struct spt_stretch stretch = {
		.insns = (struct spt_block_insn *)cache->insns.items + exit->insns,
		.ip = exit->ip,
		.nr = exit->nr_insns,
		.side = exit->side,
	};
	unsigned int i;

	for (i = 0; i < stretch.nr; i++) {
		enum spt_transfer transfer = spt_stretch_insn(&stretch, i).transfer;

		if (transfer != SPT_FLOW_NONE)
			spt_profile_note(cache, spt_stretch_ip(&stretch, i),
					 transfer != SPT_FLOW_NOT_TAKEN, weight);
	}
}

/* The program can forge the counts, even now, which costs only that program speed. */
static void collect_counts(struct spt_cache *cache)
{
	const u32 *counts = (const u32 *)cache->log;
	u32 i;

	for (i = 0; i < min(cache->exits.nr, SPT_COUNTED_EXITS); i++)
		spt_exit(cache, i)->hits += READ_ONCE(counts[i]);
}

/* What is older counts for less, but a branch that was ever seen stays known. */
static void fade_biases(struct spt_cache *cache)
{
	struct spt_bias *bias = cache->biases.items, *end = bias + cache->biases.nr;

	for (; bias < end; bias++) {
		bias->taken = (bias->taken + 7) / 8;
		bias->not_taken = (bias->not_taken + 7) / 8;
	}
}

static void learn_from_hits(struct spt_cache *cache)
{
	u32 i, most = 0;

	for (i = 0; i < cache->exits.nr; i++)
		most = max(most, spt_exit(cache, i)->hits);
	if (!most || !spt_reserve_biases(cache))
		return;
	fade_biases(cache);
	for (i = 0; i < cache->exits.nr; i++) {
		const struct spt_exit *exit = spt_exit(cache, i);

		if (exit->hits)
			learn_from_exit(cache, exit, (u64)exit->hits * MAX_WEIGHT / most + 1);
	}
}

/**
 * spt_profile_learn() - note some of the exits in a log
 * @cache: the cache
 * @log: may be forged, which costs only that program speed
 *
 * Context: Under spt_cache_leave().
 */
void spt_profile_learn(struct spt_cache *cache, const struct spt_log *log)
{
	struct spt_profile *profile = &cache->profile;
	struct spt_log_reader reader = log->entries;
	u32 size = reader.end - reader.pos, samples, share;

	/* About four instructions take as long as a byte of log. */
	profile->logged += (u32)log->tally / 4;
	if (profile->in_cold_code)
		profile->logged_cold += (u32)log->tally / 4;
	profile->in_cold_code = false;
	if (size < MIN_LOG)
		return;

	samples = min(size / LOG_PER_SAMPLE, (u32)MAX_SAMPLES);
	if (!log->words)
		size *= SUMMARY_COST;
	profile->logged += size;
	for (share = size / samples; samples; samples--) {
		struct spt_exit *exit = spt_exit(cache, spt_log_peek(&reader) - spt_exit(cache, 0));

		exit->hits += share / LOG_PER_SAMPLE;
		profile->logged_cold += exit->cold ? share : 0;
		reader.pos += SPT_LOG_ENTRY_MIN + exit->extra;
	}
}

/**
 * spt_profile_ripe() - would translating everything again pay off?
 * @cache: the cache
 *
 * Context: Any.
 * Return: true once the run is long for its code, and either eight times as long as the last
 * time, or much of it since has been in cold code.
 */
bool spt_profile_ripe(const struct spt_cache *cache)
{
	const struct spt_profile *profile = &cache->profile;
	u64 cost = (u64)cache->insns.nr * LOG_PER_INSN;

	if (profile->counts_exits)
		return profile->logged > profile->logged_before + cost / COUNTING_SHARE;
	return profile->logged > profile->logged_before * 8 + cost ||
	       profile->logged_cold > profile->logged_before / COLD_SHARE + cost;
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

	if (profile->counts_exits)
		collect_counts(cache);
	learn_from_hits(cache);
	/* The first code counts nothing: most of it is a program's start, and runs only once. */
	profile->counts_exits = cache->config.mode == SPT_LOG_TALLY && !profile->counts_exits;
}
