// SPDX-License-Identifier: GPL-2.0
/* Reads the marks: from an offset in the area to the program's state, and back. For readers. */
#include "marks.h"

/* The last published fragment that starts at or before @offset, or NULL. */
struct spt_fragment *spt_fragment_at(const struct spt_tier *tier, u32 offset)
{
	u32 low = 0, high = spt_array_published(&tier->fragments);

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (spt_fragment(tier, middle)->code <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? spt_fragment(tier, low - 1) : NULL;
}

/* The state in which the branch off the path leaves a thread. */
struct spt_mark spt_edge_mark(const struct spt_cache *cache, const struct spt_edge *edge)
{
	return (struct spt_mark){
		.progress = SPT_AT_EXIT,
		.index = edge - spt_block_edges(cache, spt_edge_block(cache, edge)),
		.borrowed = edge->rcx_borrowed << SPT_RCX | edge->target_borrowed << SPT_TARGET_REG,
		.log_reg = edge->native_log_reg ? SPT_LOG_REG_NATIVE : SPT_LOG_REG_OURS,
	};
}

static struct spt_place place_in_code(const struct spt_cache *cache, const struct spt_tier *tier,
				      const struct spt_fragment *fragment, u32 offset)
{
	const struct spt_mark *mark = spt_mark(tier, fragment->marks);
	const struct spt_mark *end = spt_mark(tier, fragment[1].marks);
	struct spt_place place = { fragment->block ? spt_block(tier, fragment->block) : NULL };
	const struct spt_block_insn *insns;
	unsigned int index;

	while (mark + 1 < end && mark[1].offset <= offset)
		mark++;
	place.mark = *mark;
	if (mark->progress != SPT_AT_COPIES)
		return place;

	insns = spt_block_insns(cache, place.block);
	offset -= mark->offset;
	/* A branch ends the copies. It has grown, and a countdown copy jumps past its prefix. */
	index = mark->index;
	while (index < place.block->nr_insns - 1U && insns[index].transfer == SPT_FLOW_NONE &&
	       offset >= insns[index].len)
		offset -= insns[index++].len;
	place.mark.progress = SPT_AT_INSN;
	place.mark.index = index;
	return place;
}

/* Takes any @offset: where no honest thread can be, it gives some state that is safe to use. */
struct spt_place spt_place_at(const struct spt_cache *cache, u32 offset)
{
	const struct spt_place nowhere = { .mark.progress = SPT_IN_LOOKUP };
	u32 index = spt_index_or_zero(offset / SPT_CHUNK_SIZE, spt_array_published(&cache->chunks));
	enum spt_chunk_use use = READ_ONCE(spt_chunk(cache, index)->use);
	const struct spt_tier *tier = &cache->tiers[use == SPT_CHUNK_HOT];
	const struct spt_fragment *fragment = spt_fragment_at(tier, offset);
	const struct spt_edge *edge;

	if (!fragment)
		return nowhere;
	offset -= fragment->code;
	if (!(fragment->block & SPT_POOL))
		return place_in_code(cache, tier, fragment, offset);

	index = (fragment->block & ~SPT_POOL) + offset;
	edge = spt_edge(tier, spt_index_or_zero(index, spt_array_published(&tier->edges)));
	if (!spt_edge_leaves_path(edge))
		return nowhere;
	return (struct spt_place){ spt_edge_block(cache, edge), spt_edge_mark(cache, edge) };
}

/**
 * spt_resume_point() - where a thread can go on with an instruction in the middle of a block
 * @cache: the cache
 * @block: a valid block with code
 * @index: of the instruction
 * @in_copy: look in the block's countdown copy, which is the next fragment
 * @native_log_reg: set if the code there expects the program's value in SPT_LOG_REG
 *
 * Return: an offset in the area, or 0. A jump on the path has no code, for one.
 */
u32 spt_resume_point(const struct spt_cache *cache, const struct spt_block *block,
		     unsigned int index, bool in_copy, bool *native_log_reg)
{
	const struct spt_tier *tier = &cache->tiers[block->tier];
	const struct spt_fragment *fragment = spt_fragment_at(tier, block->code) + in_copy;
	const struct spt_block_insn *insns = spt_block_insns(cache, block);
	const struct spt_mark *mark = spt_mark(tier, fragment->marks);
	const struct spt_mark *end = spt_mark(tier, fragment[1].marks);

	for (; mark < end; mark++) {
		unsigned int at = mark->index, offset = mark->offset;

		if (mark->progress > SPT_AT_COPIES || !mark->resumable ||
		    spt_mark_borrowed(*mark) & ~SPT_LOOKUP_REGS)
			continue;
		/* Some mark follows the copies, if only that of the exit. */
		while (mark->progress == SPT_AT_COPIES && at < index &&
		       insns[at].transfer == SPT_FLOW_NONE &&
		       offset + insns[at].len < mark[1].offset)
			offset += insns[at++].len;
		if (at == index) {
			*native_log_reg = mark->log_reg == SPT_LOG_REG_NATIVE;
			return fragment->code + offset;
		}
	}
	return 0;
}
