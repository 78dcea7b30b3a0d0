// SPDX-License-Identifier: GPL-2.0
/* Forges logs in which nothing can be predicted. */
#include <err.h>

#include "hostile.h"
#include "pt/strings.h"

static struct {
	u32 *names;
	u32 nr;
} pools[NR_KINDS];

/* The encoder's return stack, so that half of the returns can match it. */
static u64 returns[256];
static u8 top;

static u64 word_of(u32 name)
{
	const struct spt_tier *tier = &cache->tiers[name & SPT_NAME_HOT];

	return ((const u64 *)tier->words.items)[name >> SPT_NAME_SHIFT];
}

/* NULL for an entry that is copied as a packet string. */
static const struct spt_summary *summary_of(u32 name)
{
	const struct spt_tier *tier = &cache->tiers[name & SPT_NAME_HOT];

	if (!cache->format.has_tips)
		return summary_at(tier, name >> SPT_NAME_SHIFT);
	if (name >> SPT_NAME_SHIFT >= tier->exits.nr || !(word_of(name) & SPT_STRING_SLOW))
		return NULL;
	return summary_at(tier, (u32)word_of(name));
}

static unsigned int kind_of(u32 name)
{
	const struct spt_summary *exit = summary_of(name);

	/* The lowest bit of a string says whether it starts with a TIP. */
	if (!exit)
		return (name & (SPT_NAME_HOT | SPT_NAME_INDIRECT)) | (word_of(name) & 1) << 2;
	if (cache->format.has_tips)
		return SPT_EXIT_SLOW | exit->timed << 4 | exit->tier;
	/* With no encoder, it is a call stack that tells exits apart. */
	if (!cache->format.packets)
		return exit->ops | !!exit->open_len[0] | !!exit->open_len[1] << 1 |
		       (exit->last == SPT_FLOW_RETURN) << 2;
	return exit->ops | exit->timed << 4 | exit->traced << 5;
}

static u64 add_name(unsigned int kind, u32 name)
{
	pools[kind].names[pools[kind].nr++] = name;
	return BIT_ULL(kind);
}

/* Returns a bit for each kind of entry that a log of this cache can have. */
u64 forge_sort_exits(void)
{
	const struct spt_tier *hot = &cache->tiers[SPT_HOT];
	size_t most = cache->tiers[SPT_COLD].exits.nr + hot->exits.nr;
	u64 kinds = 0;

	for (unsigned int kind = 0; kind < NR_KINDS; kind++) {
		pools[kind].nr = 0;
		pools[kind].names = reallocarray(pools[kind].names, most, sizeof(u32));
		if (!pools[kind].names)
			err(1, "cannot sort the exits");
	}
	for_each_tier(cache, tier) {
		for (u32 i = 1; i < tier->exits.nr; i++) {
			u32 name = i << SPT_NAME_SHIFT | (tier == hot);
			struct spt_block *block;
			const struct spt_edge *edge = spt_exit_edge(cache, name, &block);

			name = edge ? edge->exit : name;
			/* The encoder gives up at one of these in the middle of a log. */
			if (!edge || edge->kind != SPT_EDGE_SYSCALL)
				kinds |= add_name(kind_of(name), name);
		}
	}
	if (!cache->format.has_tips)
		return kinds;
	for (u32 i = 0; i < hot->exits.nr; i++)
		kinds |= add_name(KIND_BEYOND_TABLE,
				  (hot->exits.nr + random_below(1 << 28)) << SPT_NAME_SHIFT |
				  SPT_NAME_HOT);
	return kinds | add_name(KIND_TARGET, SPT_NAME_TARGET) |
	       add_name(KIND_HIGH_TARGET, SPT_NAME_TARGET);
}

static u32 any_name(u64 kinds)
{
	unsigned int kind;

	for (u64 skip = random_below(__builtin_popcountll(kinds)); skip; skip--)
		kinds &= kinds - 1;
	kind = __builtin_ctzll(kinds);
	return pools[kind].names[random_below(pools[kind].nr)];
}

static u32 name_after(const struct spt_summary *exit, u64 kinds)
{
	const struct spt_block *block = NULL;

	for (unsigned int i = 0; i < exit->nr_calls && cache->format.packets; i++)
		returns[++top] = exit->calls[i];
	if (exit->ops & SPT_EXIT_RETURN && random_below(2))
		block = spt_block_find_published(cache, returns[top--]);
	if (block && !block->in_place && spt_block_edges(cache, block)->kind != SPT_EDGE_SYSCALL)
		return spt_block_edges(cache, block)->exit;
	return any_name(kinds);
}

static u64 forge_ring(struct attack attack)
{
	for (unsigned int i = 0; i < SPT_RING_SLOTS; i++)
		spt_slots(&thread.context)->ring.names[i] = any_name(attack.kinds);
	return SPT_RING_SLOTS;
}

static u64 any_target(u64 kinds)
{
	bool high = kinds & BIT_ULL(KIND_HIGH_TARGET) &&
		    (!(kinds & BIT_ULL(KIND_TARGET)) || random_below(2));

	return random_below(BIT_ULL(SPT_FAR_TIP_BITS)) | (u64)high << 63;
}

static u64 forge_window(struct attack attack)
{
	u8 *limit = host_log(&thread) + SPT_LOG_SIZE, *start = limit - host_window(&thread);
	u32 name = any_name(attack.kinds);
	u64 time = 0;

	for (u8 *pos = start, *end;; pos = end) {
		const struct spt_summary *exit = summary_of(name);
		u64 target;

		end = pos + (exit ? SPT_LOG_ENTRY_MIN + exit->extra :
			     name & SPT_NAME_HOT ? SPT_LOG_ENTRY_MIN : SPT_LOG_ENTRY_COLD);
		if (end > limit)
			return pos - start;
		memcpy(pos, &name, sizeof(name));
		if (!exit) {
			target = any_target(attack.kinds);
			if (name == SPT_NAME_TARGET)
				memcpy(end - sizeof(u64), &target, sizeof(target));
			name = any_name(attack.kinds);
			continue;
		}

		name = name_after(exit, attack.kinds);
		time += BIT_ULL(random_below(random_below(2) ? 16 : 56));
		if (exit->timed)
			memcpy(end - (1 + exit->has_target) * sizeof(u64), &time, sizeof(time));
		if (!exit->has_target)
			continue;
		target = summary_of(name)->ip;
		if (random_below(2) < attack.wrong_targets)
			target ^= BIT_ULL(random_below(3) * 16 + 4);
		memcpy(end - sizeof(u64), &target, sizeof(target));
	}
}

/* Fill the window or the ring with entries, and leave the log pointer in its slot. */
void forge_log(struct attack attack)
{
	u64 size = cache->config.ring ? forge_ring(attack) : forge_window(attack);

	spt_slots(&thread.context)->log = thread.context.run.log_start + size;
}
