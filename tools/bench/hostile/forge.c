// SPDX-License-Identifier: GPL-2.0
/* Forges logs in which nothing can be predicted. */
#include <err.h>

#include "hostile.h"

static struct {
	u32 *exits;
	u32 nr;
} pools[NR_KINDS];

/* The encoder's return stack, so that half of the returns can match it. */
static u64 returns[256];
static u8 top;

static unsigned int kind_of(const struct spt_exit *exit)
{
	/* A landing gets a kind that no other exit has. */
	if (!exit->nr_insns && !exit->ops)
		return SPT_EXIT_TARGET;
	/* With no encoder, it is a call stack that tells exits apart. */
	if (!spt_config_has_packets(&cache->config))
		return exit->ops | !!exit->open_len[0] | !!exit->open_len[1] << 1 |
		       (exit->last == SPT_FLOW_RETURN) << 2;
	return exit->ops | exit->timed << 4 | exit->traced << 5;
}

/* Returns a bit for each kind of exit that the cache has. */
u64 forge_sort_exits(void)
{
	u64 kinds = 0;

	for (unsigned int kind = 0; kind < NR_KINDS; kind++) {
		pools[kind].nr = 0;
		pools[kind].exits = reallocarray(pools[kind].exits, cache->exits.nr, sizeof(u32));
		if (!pools[kind].exits)
			err(1, "cannot sort the exits");
	}
	for (u32 i = 0; i < cache->exits.nr; i++) {
		unsigned int kind = kind_of(spt_exit(cache, i));

		/* The encoder gives up at one of these in the middle of a log. */
		if (spt_exit(cache, i)->syscall)
			continue;
		pools[kind].exits[pools[kind].nr++] = i;
		kinds |= BIT_ULL(kind);
	}
	return kinds;
}

static u32 any_exit(u64 kinds)
{
	unsigned int kind;

	for (u64 skip = random_below(__builtin_popcountll(kinds)); skip; skip--)
		kinds &= kinds - 1;
	kind = __builtin_ctzll(kinds);
	return pools[kind].exits[random_below(pools[kind].nr)];
}

static u32 exit_after(const struct spt_exit *exit, u64 kinds)
{
	const struct spt_block *block = NULL;

	for (unsigned int i = 0; i < exit->nr_calls; i++)
		returns[++top] = exit->calls[i];
	if (exit->ops & SPT_EXIT_RETURN && random_below(2))
		block = spt_block_find(cache, returns[top--]);
	if (block && !block->in_place && spt_edge(cache, block->edges)->kind != SPT_EDGE_SYSCALL)
		return spt_edge(cache, block->edges)->exit - 1;
	return any_exit(kinds);
}

static void forge_ring(struct attack attack)
{
	u64 *names = (u64 *)(cache->log + SPT_LOG_SIZE - SPT_RING_SIZE);

	for (unsigned int i = 0; i < SPT_RING_SLOTS; i++)
		names[i] = SPT_LOG_NAME(any_exit(attack.kinds));
	cache->slots->log = cache->run.log_start + SPT_RING_SLOTS;
}

static void forge_window(struct attack attack)
{
	u8 *pos = cache->log + (cache->run.log_start - cache->base - SPT_LOG_OFFSET);
	u64 time = 0;
	u32 index = any_exit(attack.kinds);

	for (;;) {
		const struct spt_exit *exit = spt_exit(cache, index);
		u8 *end = pos + SPT_LOG_ENTRY_MIN + exit->extra;
		u32 name = SPT_LOG_NAME(index);
		u64 target;

		if (end > cache->log + SPT_LOG_SIZE)
			break;
		index = exit_after(exit, attack.kinds);
		target = spt_exit(cache, index)->ip;
		if (random_below(2) < attack.wrong_targets)
			target ^= BIT_ULL(random_below(3) * 16 + 4);
		time += BIT_ULL(random_below(random_below(2) ? 16 : 56));

		memcpy(pos, &name, sizeof(name));
		if (exit->timed)
			memcpy(end - (1 + exit->has_target) * sizeof(u64), &time, sizeof(time));
		if (exit->has_target)
			memcpy(end - sizeof(u64), &target, sizeof(target));
		pos = end;
	}
	cache->slots->log = cache->base + SPT_LOG_OFFSET + (pos - cache->log);
}

/* Fill the window or the ring with entries, and leave the log pointer in its slot. */
void forge_log(struct attack attack)
{
	if (cache->config.ring)
		forge_ring(attack);
	else
		forge_window(attack);
}
