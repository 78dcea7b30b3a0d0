// SPDX-License-Identifier: GPL-2.0
/*
 * The readers' part of the profile: counts some entries of their logs against the exits, and says
 * when promote.c has enough to go on. The program can forge any of it, and readers race to update
 * it. Either costs only that program speed.
 *
 * A tally has no log, and must cause no faults. So for a short while its hot tier is filled with
 * code that counts each exit instead.
 */
#include "../pt/strings.h"
#include "format.h"
#include "profile.h"

/*
 * The first entries of a log stand for all of it: one for so many, up to a limit.
 * A short one is taken whole, as between system calls it is the same code each time.
 */
#define ENTRIES_PER_SAMPLE	128
#define MAX_SAMPLES		32
/* The rest of a cold entry beside packet strings is padding, which stands for no work. */
#define COLD_STRING_WORK	16
/* The exit counters that one spt_cache_leave() has time for. */
#define MAX_COLLECTED		2048
/* A context adds its work to the cache's, which all CPUs share, once it is this part of that. */
#define REPORT_SHARE		4096
#define MIN_REPORT		2048

/* Cold code loses about an instruction for each unit of work. A promotion costs these: */
#define PROMOTION_WORK		(3 << 20)
#define WORK_PER_BLOCK		512	/* to look at each block, several times over */
#define WORK_PER_INSN		256	/* to translate an instruction */
/* It also waits until cold code has had this part of the whole run. */
#define COLD_SHARE		256
/* The hot tier is made anew each time that the run has become so many times as long. */
#define REBUILD_FACTOR		8

static u64 translation_work(const struct spt_cache *cache, enum spt_tier_id id)
{
	return (u64)READ_ONCE(cache->tiers[id].insns.nr) * WORK_PER_INSN;
}

/* Would hot code that follows the whole profile so far pay for itself? */
bool spt_rebuild_is_due(const struct spt_cache *cache)
{
	const struct spt_profile *profile = &cache->profile;

	return READ_ONCE(profile->work) >
	       profile->rebuilt_at * REBUILD_FACTOR + 4 * translation_work(cache, SPT_HOT);
}

static bool promotion_is_due(const struct spt_cache *cache, u64 work, u64 cold_work)
{
	const struct spt_profile *profile = &cache->profile;
	u64 cost = PROMOTION_WORK +
		   (u64)READ_ONCE(cache->tiers[SPT_COLD].blocks.nr) * WORK_PER_BLOCK;

	if (profile->counting)
		return work > profile->rebuilt_at + cost / 4 + translation_work(cache, SPT_HOT) / 2;
	/* All that runs is translated twice more, and a tally's cold code is not much slower. */
	if (cache->format.is_tally) {
		cost += translation_work(cache, SPT_COLD) + translation_work(cache, SPT_HOT);
		return work > profile->rebuilt_at * REBUILD_FACTOR + cost ||
		       cold_work > profile->rebuilt_at / REBUILD_FACTOR + cost;
	}
	if (!profile->biases.nr)
		return cold_work > cost;
	/* The tables are there now, and the program has shown that it runs for long. */
	return cold_work > cost / 2 + work / COLD_SHARE || spt_rebuild_is_due(cache);
}

static void add_hits(const struct spt_tier *tier, u32 index, u32 hits)
{
	struct spt_exit *exit;

	index = spt_index_or_zero(index, spt_array_published(&tier->exits));
	exit = spt_exit(tier, index);
	if (index)
		WRITE_ONCE(exit->hits, READ_ONCE(exit->hits) + hits);
}

/* Takes padding off @work, and returns the part that was in cold code, to judge by the samples. */
static u64 sample_log(struct spt_cache *cache, const struct spt_log *log, u64 *work)
{
	u32 size, sampled, samples = 0, cold = 0;
	const u8 *pos = log->start;
	u64 cold_work;

	do {
		u32 name = spt_log_name(pos);

		size = cache->format.ops->entry_size(log, name);
		add_hits(&cache->tiers[name & SPT_NAME_HOT], name >> SPT_NAME_SHIFT, 1);
		cold += name & SPT_NAME_HOT ? 0 : size;
		pos += size;
	} while (size && pos < log->end && ++samples < MAX_SAMPLES &&
		 ((u64)(pos - log->start) * ENTRIES_PER_SAMPLE < *work ||
		  log->end - log->start < MIN_REPORT));
	sampled = pos - log->start;
	if (!sampled)
		return 0;

	cold_work = *work * cold / sampled;
	*work -= cold_work;
	if (cache->format.has_tips)
		cold_work /= SPT_LOG_ENTRY_COLD / COLD_STRING_WORK;
	*work += cold_work;
	return cold_work;
}

/*
 * Other CPUs may have the exits in their caches, so only some are written each time. Returns
 * false until all counters have had their turn.
 */
static bool collect_counters(struct spt_cache *cache, struct spt_context *context)
{
	const struct spt_tier *hot = &cache->tiers[SPT_HOT];
	u32 i, nr = min(spt_array_published(&hot->exits), SPT_EXIT_COUNTERS), left = MAX_COLLECTED;
	u32 *counters = context->data + SPT_LOG_OFFSET;

	for (i = context->run.next_counter; i < nr && left; i++) {
		u32 hits = READ_ONCE(counters[i]);

		if (!hits)
			continue;
		add_hits(hot, i, hits);
		counters[i] = 0;
		left--;
	}
	context->run.next_counter = i < nr ? i : 0;
	return i >= nr;
}

/* While exits are counted: drop what the context's counters have from before. */
void spt_profile_enter(const struct spt_cache *cache, struct spt_context *context)
{
	if (context->run.round == cache->profile.round)
		return;
	context->run.round = cache->profile.round;
	context->run.work = 0;
	context->run.next_counter = 0;
	memset(context->data + SPT_LOG_OFFSET, 0, SPT_LOG_SIZE);
}

/**
 * spt_profile_sample() - learn from the end of a run
 * @cache: the cache
 * @context: with the work of the run added
 * @log: a part of it
 * @trapped: it ended with a trap, so its log is likely to be of code that runs just once
 * @in_cold_code: it was interrupted in such code
 */
void spt_profile_sample(struct spt_cache *cache, struct spt_context *context,
			const struct spt_log *log, bool trapped, bool in_cold_code)
{
	struct spt_profile *profile = &cache->profile;
	u64 work = context->run.work, cold_work = 0;

	if (work < MIN_REPORT || work < READ_ONCE(profile->work) / REPORT_SHARE)
		return;
	if (profile->counting) {
		if (work < spt_array_published(&cache->tiers[SPT_HOT].exits) * 16ULL ||
		    !collect_counters(cache, context))
			return;
	} else if (cache->format.is_tally) {
		cold_work = in_cold_code ? work : 0;
	} else if (!trapped && log->start < log->end) {
		cold_work = sample_log(cache, log, &work);
	} else {
		return;
	}

	context->run.work = 0;
	work += READ_ONCE(profile->work);
	cold_work += READ_ONCE(profile->cold_work);
	WRITE_ONCE(profile->work, work);
	WRITE_ONCE(profile->cold_work, cold_work);
	if (promotion_is_due(cache, work, cold_work))
		WRITE_ONCE(profile->due, true);
}
