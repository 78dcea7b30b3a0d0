// SPDX-License-Identifier: GPL-2.0
/* Links edges to blocks while readers run, and unlinks them while they are stopped. */
#include "link.h"
#include "lookup.h"
#include "profile.h"

#define INT3_JUMP	0xccccccccccULL

/* Replace the @size bytes before @end with the low ones of @bytes; see spt_asm_align_patch(). */
static void patch(struct spt_cache *cache, u32 end, u64 bytes, unsigned int size)
{
	unsigned int shift = (end - size) % sizeof(u64);
	u64 *quadword = spt_area(cache, end - size - shift);
	u64 mask = (BIT_ULL(8 * size) - 1) << 8 * shift;

	/* The place of a jump that its edge once fell through was never aligned. */
	if (unlikely(shift + size > sizeof(u64))) {
		spt_host_stop_readers(cache);
		memcpy((u8 *)quadword + shift, &bytes, size);
		return;
	}
	/* The code that it leads to is complete first. */
	smp_store_release(quadword, (*quadword & ~mask) | (bytes << 8 * shift & mask));
}

/* Point the branch whose displacement ends at @end to @target. */
void spt_patch_branch(struct spt_cache *cache, u32 end, u32 target)
{
	patch(cache, end, target - end, sizeof(u32));
}

/* Was @target written over the jump of @edge? A block of one jump to itself has just that jump. */
static bool falls_into(const struct spt_cache *cache, const struct spt_edge *edge,
		       const struct spt_block *target)
{
	return target->code == edge->jump - X86_JMP_SIZE && target != spt_edge_block(cache, edge);
}

/* The edge that @ref refers to has an exit and is not linked. @target has code. */
void spt_link_edge(struct spt_cache *cache, u32 ref, struct spt_block *target)
{
	struct spt_edge *edge = spt_edge_at(cache, ref);
	u32 distance = target->code - edge->jump;

	if (!falls_into(cache, edge, target))
		patch(cache, edge->jump, X86_JMP | (u64)distance << 8, X86_JMP_SIZE);
	if (spt_edge_block(cache, edge)->segment != target->segment && edge->tier == SPT_COLD)
		target->linked_across = true;
	edge->linked = true;
	edge->next = target->incoming;
	target->incoming = ref;
}

static void unlink_edge(struct spt_cache *cache, struct spt_edge *edge)
{
	/* No thread gets into a dead block, and its first bytes may have become another's jump. */
	if (spt_edge_block(cache, edge)->state != SPT_DEAD)
		patch(cache, edge->jump, INT3_JUMP, X86_JMP_SIZE);
	edge->linked = false;
}

/* Make the edges to @target trap again, apart from one that falls into it. */
void spt_unlink_incoming(struct spt_cache *cache, struct spt_block *target)
{
	u32 *link = &target->incoming;

	while (*link) {
		struct spt_edge *edge = spt_edge_at(cache, *link);

		if (falls_into(cache, edge, target)) {
			link = &edge->next;
		} else {
			unlink_edge(cache, edge);
			*link = edge->next;
		}
	}
	target->linked_across = false;
}

/* Cut all links between the tiers, before the hot one is emptied. */
void spt_unlink_hot_tier(struct spt_cache *cache)
{
	struct spt_block *block;
	struct spt_edge *edge;
	u32 *link, ref;

	spt_for_each_block(&cache->tiers[SPT_HOT], block) {
		for (ref = block->incoming; ref; ref = edge->next) {
			edge = spt_edge_at(cache, ref);
			if (edge->tier == SPT_COLD)
				unlink_edge(cache, edge);
		}
	}
	spt_for_each_block(&cache->tiers[SPT_COLD], block) {
		for (link = &block->incoming; *link;) {
			edge = spt_edge_at(cache, *link);
			if (edge->tier == SPT_HOT)
				*link = edge->next;
			else
				link = &edge->next;
		}
	}
}

/* Link the edges that led to hot code to the cold code that is current again, to save traps. */
void spt_relink_cold_tier(struct spt_cache *cache)
{
	struct spt_tier *cold = &cache->tiers[SPT_COLD];
	u32 i;

	for (i = 1; i < cold->edges.nr; i = spt_next_item(i)) {
		const struct spt_edge *edge = spt_edge(cold, i);
		struct spt_block *block = spt_block(cold, edge->block), *target;

		if (edge->linked || !edge->exit || !spt_edge_can_link(edge) ||
		    !spt_block_is_valid(block))
			continue;
		target = spt_block_find(cold, spt_edge_target(block, edge), SPT_ENTRY_ANY);
		if (target && !target->in_place && spt_block_is_current(cache, target))
			spt_link_edge(cache, spt_ref(SPT_COLD, i), target);
	}
}

/* Cut all ways to a @block that is not dead yet. Takes time that grows with the edges to it. */
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block)
{
	struct spt_tier *tier = &cache->tiers[block->tier];

	spt_host_stop_readers(cache);
	if (spt_block_is_valid(block) && !block->continuation) {
		spt_block_unhash(tier, block);
		if (block->is_target)
			spt_targets_remove(cache, block);
		if (block->tier == SPT_HOT)
			spt_jump_table_remove(cache, block);
	}
	spt_unlink_incoming(cache, block);
	/* The edge that fell into it gets the place of its jump back. */
	if (block->incoming) {
		struct spt_edge *edge = spt_edge_at(cache, block->incoming);

		spt_fragment_at(tier, block->code)->code = edge->jump;
		unlink_edge(cache, edge);
		block->incoming = 0;
	}
	block->state = SPT_DEAD;
	tier->nr_dead = spt_next_item(tier->nr_dead);
}
