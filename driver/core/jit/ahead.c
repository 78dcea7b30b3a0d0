// SPDX-License-Identifier: GPL-2.0
/*
 * Guesses which branches out of a new block the program will take. A trap costs as much as
 * several blocks, so those with a fair chance are translated at once. In cold code a chance comes
 * from rules of thumb. A branch that the profile has seen is certain.
 */
#include "lookup.h"
#include "profile.h"
#include "scratch.h"

/* The least chance for which a stub is made, to a block that exists. */
#define WORTH_A_LINK	(SPT_CERTAIN / 64)
/* In sixteenths. Compilers move what seldom runs out of the way, and some calls never return. */
#define NEAR_TAKEN	7
#define FAR_TAKEN	2
#define RETURNS		15
#define NEAR		256
/* So many of the newest branches are searched for one to the same address. */
#define JOIN_DEPTH	4
/* A bias that has faded is left at 1. */
#define MIN_SEEN	2

static void push(struct spt_ahead *ahead, struct spt_pending branch)
{
	struct spt_pending *top = ahead->branches + ahead->nr, *other;

	if (branch.chance < WORTH_A_LINK || ahead->nr == ARRAY_SIZE(ahead->branches))
		return;
	/* Where branches join, the code is needed if any of them is taken. */
	for (other = top - min_t(unsigned int, ahead->nr, JOIN_DEPTH); other < top; other++) {
		if (other->ip == branch.ip) {
			branch.chance = min_t(u32, branch.chance + other->chance, SPT_CERTAIN);
			break;
		}
	}
	*top = branch;
	ahead->nr++;
}

/* The chance of a side of cold code. Takes it off @reach, that of going on along the path. */
static u32 guess_side(const struct spt_path_insn *branch, u32 *reach)
{
	s64 distance = branch->insn.imm;
	u32 chance = *reach * (distance > -NEAR && distance < NEAR ? NEAR_TAKEN : FAR_TAKEN) / 16;

	/* A loop ends at last. */
	if (distance >= 0)
		*reach -= chance;
	return chance;
}

static u32 seen_side(const struct spt_cache *cache, const struct spt_path_insn *branch, u32 *reach)
{
	struct spt_bias bias = spt_profile_bias(cache, branch->ip);
	u32 chance = (branch->taken ? bias.not_taken : bias.taken) >= MIN_SEEN ? *reach : 0;

	if ((branch->taken ? bias.taken : bias.not_taken) < MIN_SEEN)
		*reach = WORTH_A_LINK;
	return chance;
}

/* Note the branches out of a new @block with code, which was made for one with that @chance. */
void spt_ahead_add(struct spt_cache *cache, const struct spt_block *block,
		   const struct spt_path *path, u32 chance)
{
	const struct spt_edge *edge = spt_block_edges(cache, block);
	struct spt_ahead *ahead = &cache->scratch->ahead;
	struct spt_pending lookup = { .kind = SPT_BY_LOOKUP };
	u32 i, index = block->edges, reach = chance;

	for (; spt_edge_leaves_path(edge); edge++, index++) {
		const struct spt_path_insn *branch = &path->insns[edge->nr_insns - 1];

		if (edge->kind != SPT_EDGE_SIDE)
			continue;
		chance = path->profiled ? seen_side(cache, branch, &reach) :
					  guess_side(branch, &reach);
		push(ahead, (struct spt_pending){ spt_edge_target(block, edge),
						  spt_ref(block->tier, index), chance,
						  SPT_BY_EDGE });
	}

	if (block->tier == SPT_HOT) {
		lookup.from = spt_block_ref(cache, block);
		lookup.view = spt_jump_table_view(cache, block);
	}
	for (i = 0; i < path->frames.nr && path->end != SPT_EDGE_PREDICTED; i++) {
		lookup.ip = path->frames.frame[i].ip;
		lookup.chance = path->profiled ? reach : reach * RETURNS / 16;
		push(ahead, lookup);
	}

	if (path->end == SPT_EDGE_SYSCALL) {
		push(ahead, (struct spt_pending){ .ip = path->end_ip + SPT_SYSCALL_INSN.len,
						  .chance = reach, .kind = SPT_BY_HOST });
	} else if (path->end != SPT_EDGE_INDIRECT) {
		push(ahead, (struct spt_pending){ path->end_ip, spt_ref(block->tier, index),
						  max(reach, WORTH_A_LINK), SPT_BY_EDGE });
	} else if (path->likely_target) {
		lookup.ip = path->likely_target;
		lookup.chance = reach;
		push(ahead, lookup);
	}
}
