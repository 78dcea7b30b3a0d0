// SPDX-License-Identifier: GPL-2.0
/*
 * The writer's part of the profile. It turns the hits of exits into a bias for each branch, and
 * promotes the cold blocks that run and whose first branch is hot: the branches to them trap once
 * more, and get hot code. The cold code stays, for the rest of the program and the next process.
 */
#include "link.h"
#include "lookup.h"
#include "profile.h"
#include "tier.h"

#define MIN_BIASES	(1U << 14)
#define MAX_BIASES	(1U << 18)
#define BIAS_WAYS	4
#define MAX_BIAS	0xffff
/* What the hottest exit adds to a bias, at most. Up to MIN_SCALED, hits are taken as they are. */
#define MAX_WEIGHT	8191
#define MIN_SCALED	8
/* How many blocks with no branch are followed to find one. */
#define MAX_HOPS	4

static unsigned int bias_total(const struct spt_bias *bias)
{
	return bias->taken + bias->not_taken;
}

/* The entry for the branch at @ip, or else the one that has least to lose. */
static struct spt_bias *find_bias(const struct spt_cache *cache, u64 ip, u16 *tag)
{
	const struct spt_array *biases = &cache->profile.biases;
	u32 i, hash = spt_hash(ip);
	struct spt_bias *set = (struct spt_bias *)biases->items + (hash & (biases->nr - BIAS_WAYS));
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

/* Both counts are 0 if the branch at @ip was not seen. */
struct spt_bias spt_profile_bias(const struct spt_cache *cache, u64 ip)
{
	const struct spt_bias *bias;
	u16 tag;

	if (!cache->profile.biases.nr)
		return (struct spt_bias){};
	bias = find_bias(cache, ip, &tag);
	return bias->tag == tag ? *bias : (struct spt_bias){};
}

/* After spt_profile_start(): the branch at @ip has gone one way @weight times, up to 32,767. */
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

static u32 biases_needed(const struct spt_cache *cache)
{
	u32 nr = roundup_pow_of_two(cache->tiers[SPT_COLD].blocks.nr) / 2;

	return min(max(nr, MIN_BIASES), MAX_BIASES);
}

/* Get what hot code needs, if there has been none. Returns false if there is no memory. */
bool spt_profile_start(struct spt_cache *cache)
{
	if (cache->profile.biases.nr)
		return true;
	spt_host_stop_readers(cache);
	if (!spt_jump_table_create(cache) ||
	    !spt_table_resize(cache, &cache->profile.biases, biases_needed(cache)))
		return false;
	spt_jump_table_reset(cache);
	return true;
}

/* Readers are stopped, and the caller drops the hot tier. */
void spt_profile_forget(struct spt_cache *cache)
{
	struct spt_profile *profile = &cache->profile;

	*profile = (struct spt_profile){ .biases = profile->biases, .round = profile->round };
	profile->biases.nr = 0;
}

/* What is older counts for less, but a branch that was ever seen stays known. */
static void fade_biases(struct spt_cache *cache)
{
	struct spt_array *biases = &cache->profile.biases;
	struct spt_bias *bias;
	u32 i;

	if (biases_needed(cache) > biases->nr &&
	    spt_table_resize(cache, biases, biases_needed(cache)))
		return;
	for (i = 0, bias = biases->items; i < biases->nr; i++, bias++) {
		bias->taken = (bias->taken + 7) / 8;
		bias->not_taken = (bias->not_taken + 7) / 8;
	}
}

static void learn_from_exit(struct spt_cache *cache, const struct spt_tier *tier,
			    const struct spt_exit *exit, unsigned int weight)
{
	const struct spt_block *block = spt_block(tier, exit->block);
	struct spt_slice slice;
	unsigned int i;

	if (exit->edge == SPT_NO_EDGE)
		return;
	slice = spt_edge_slice(cache, block, spt_edge(tier, block->edges + exit->edge));
	for (i = 0; i < slice.nr; i++) {
		enum spt_transfer transfer = spt_slice_insn(&slice, i).transfer;

		if (transfer != SPT_FLOW_NONE)
			spt_profile_note(cache, spt_slice_ip(&slice, i),
					 transfer != SPT_FLOW_NOT_TAKEN, weight);
	}
}

/* The hits stay, for take_hits(). */
static void learn_from_hits(struct spt_cache *cache)
{
	const struct spt_tier *tier, *end = cache->tiers + SPT_NR_TIERS;
	u32 i, most = MAX_WEIGHT;

	for (tier = cache->tiers; tier < end; tier++)
		for (i = 1; i < tier->exits.nr; i = spt_next_item(i))
			most = max(most, spt_exit(tier, i)->hits);
	for (tier = cache->tiers; tier < end; tier++) {
		for (i = 1; i < tier->exits.nr; i = spt_next_item(i)) {
			struct spt_exit *exit = spt_exit(tier, i);
			u32 hits = exit->hits;

			if (!hits)
				continue;
			learn_from_exit(cache, tier, exit,
					max_t(u64, (u64)hits * MAX_WEIGHT / most,
					      min_t(u32, hits, MIN_SCALED)));
		}
	}
}

/* The same test as spt_path_choose() makes. */
static bool first_branch_is_hot(const struct spt_cache *cache, const struct spt_block *block)
{
	unsigned int hops;

	for (hops = 0; block && !block->in_place && hops < MAX_HOPS; hops++) {
		const struct spt_block_insn *insns = spt_block_insns(cache, block);
		const struct spt_edge *edge = spt_block_edges(cache, block);
		unsigned int last = edge->nr_insns - 1;

		/* In cold code, the first branch leads to the first edge. */
		if (edge->nr_insns && insns[last].transfer != SPT_FLOW_NONE)
			return spt_profile_is_hot(cache, block->ip + insns[last].offset);
		if (edge->kind != SPT_EDGE_DIRECT)
			break;
		block = spt_block_find(&cache->tiers[SPT_COLD], spt_edge_target(block, edge),
				       SPT_ENTRY_ANY);
	}
	return false;
}

static void promote_if_hot(struct spt_cache *cache, struct spt_block *block)
{
	if (block->state != SPT_LIVE || !first_branch_is_hot(cache, block))
		return;
	block->state = SPT_PROMOTED;
	spt_unlink_incoming(cache, block);
	if (block->is_target)
		spt_targets_remove(cache, block);
}

/* Only a cold block that was seen to run is worth a look. Clears all hits. */
static void take_hits(struct spt_cache *cache, struct spt_tier *tier)
{
	u32 i;

	for (i = 1; i < tier->exits.nr; i = spt_next_item(i)) {
		struct spt_exit *exit = spt_exit(tier, i);

		if (!exit->hits)
			continue;
		exit->hits = 0;
		if (tier == &cache->tiers[SPT_COLD])
			promote_if_hot(cache, spt_block(tier, exit->block));
	}
}

/* The hot tier is empty, so a block that is no longer hot can be the current one again. */
static void classify_blocks(struct spt_cache *cache)
{
	struct spt_block *block;

	spt_for_each_block(&cache->tiers[SPT_COLD], block) {
		if (block->state == SPT_PROMOTED && !first_branch_is_hot(cache, block))
			block->state = SPT_LIVE;
		else if (cache->format.is_tally)	/* its cold code has no hits */
			promote_if_hot(cache, block);
	}
}

/* Act on the profile. This stops the readers, and takes time that grows with the cache. */
void spt_promote(struct spt_cache *cache)
{
	struct spt_profile *profile = &cache->profile;
	bool first = !profile->biases.nr, tally = cache->format.is_tally;
	bool rebuild = first || tally || spt_rebuild_is_due(cache) ||
		       spt_tier_is_mostly_dead(&cache->tiers[SPT_HOT]);

	spt_host_stop_readers(cache);
	profile->due = false;
	profile->cold_work = 0;
	if (!spt_profile_start(cache)) {
		profile->work = 0;
		return;
	}
	if (rebuild && !first && tally == profile->counting)
		fade_biases(cache);
	learn_from_hits(cache);
	take_hits(cache, &cache->tiers[SPT_COLD]);
	take_hits(cache, &cache->tiers[SPT_HOT]);
	if (!rebuild)
		return;

	profile->rebuilt_at = profile->work;
	if (first && !tally)
		return;
	/* A tally's first code counts nothing: most of it is a program's start. */
	profile->counting = tally && !profile->counting;
	profile->round++;
	spt_drop_hot_tier(cache);
	if (!profile->counting) {
		classify_blocks(cache);
		spt_relink_cold_tier(cache);
	}
	spt_targets_rebuild(cache);
}
