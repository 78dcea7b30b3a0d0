/* SPDX-License-Identifier: GPL-2.0 */
/* Blocks, their edges and their exits. The program can write none of these. */
#ifndef SOFTPT_JIT_BLOCK_H
#define SOFTPT_JIT_BLOCK_H

#include "memory.h"

/*
 * spt_cache_enter() walks a chain of each tier's hash table with interrupts off. A chain has two
 * blocks at most on average, so only a program that tries to can make one this long.
 */
#define SPT_MAX_CHAIN		20

/* What a hot block expects of the branches to it. There can be one at an address for each mix. */
#define SPT_ENTRY_TIP		1U	/* its strings start with a near TIP */
#define SPT_ENTRY_LOOKUP	2U	/* the registers of a lookup are still borrowed */
#define SPT_ENTRY_ANY		4U	/* for spt_block_find() */

enum spt_block_state {
	SPT_LIVE,
	SPT_PROMOTED,	/* it is cold and valid, but branches to its address should get hot code */
	SPT_DETACHED,	/* it is from another process, and waits for spt_cache_attach() */
	SPT_DEAD,
};

/**
 * struct spt_block - a path through the program, with one entry and many edges
 * @ip: where it starts. All other addresses of the program's are kept relative to this.
 * @code: offset of its code in the area
 * @insns: index of its first instruction
 * @edges: index of its first edge. The last is the end of the path.
 * @incoming: a reference to an edge that is linked to it, or 0
 * @next: index of the next block with the same hash
 * @segment: as in &struct spt_origin
 * @nr_insns: instructions on the path
 * @tier: an enum spt_tier_id
 * @nr_edges: at least one, unless @in_place
 * @state: an enum spt_block_state
 * @in_place: it has no code: the instruction at @ip is for the step engine
 * @entry: SPT_ENTRY_*
 * @checked: the original can change with no notice, so its code compares the two
 * @traced: it lies inside the address filters
 * @continuation: it relies on the calls of the block before it, so only that one leads to it
 * @pinned: it is valid only at this @ip
 * @is_target: the lookup's hash table should lead to it, whenever it is live
 * @linked_across: an edge from another segment has been linked to it
 */
struct spt_block {
	u64 ip;
	u32 code;
	u32 insns;
	u32 edges;
	u32 incoming;
	u32 next;
	u32 segment : 8;
	u32 nr_insns : 7;
	u32 tier : 1;
	u32 nr_edges : 5;
	u32 state : 2;
	u32 in_place : 1;
	u32 entry : 2;
	u32 checked : 1;
	u32 traced : 1;
	u32 continuation : 1;
	u32 pinned : 1;
	u32 is_target : 1;
	u32 linked_across : 1;
};

enum spt_edge_kind {
	/* The ends of a path: */
	SPT_EDGE_DIRECT,
	SPT_EDGE_INDIRECT,	/* the last instruction picks a target */
	SPT_EDGE_PREDICTED,	/* it does, and a guard has seen that this is the edge's */
	SPT_EDGE_SYSCALL,	/* there is a SYSCALL at the target */
	/* Branches off it: */
	SPT_EDGE_SIDE,		/* a conditional branch went the other way than the path */
	SPT_EDGE_GUARD,		/* a branch has another target than the path, and has not run yet */
};

#define SPT_DISTANCE_BITS	48

/**
 * struct spt_edge - a way out of a block
 * @distance: what it adds to the block's IP or, with SPT_EDGE_INDIRECT, to the stack pointer
 * @tier: an enum spt_tier_id
 * @nr_insns: instructions that have retired when it is taken
 * @kind: an enum spt_edge_kind
 * @linked: its exit jumps to a block
 * @rcx_borrowed: at the branch off the path
 * @target_borrowed: likewise, for SPT_TARGET_REG
 * @native_log_reg: likewise, the program has SPT_LOG_REG
 * @after_clock: the last instruction reads the TSC
 * @block: index of the block
 * @exit: the name of its exit, or 0. A branch off the path has none until it is linked.
 * @jump: offset of the end of the branch that linking patches: the exit's jump, which is INT3s
 *	until then; or with no exit yet, the branch off the path, which leads to an INT3 in a pool
 * @next: a reference to another edge that is linked to the same block, or 0
 */
struct spt_edge {
	s64 distance : SPT_DISTANCE_BITS;
	u64 tier : 1;
	u64 nr_insns : 7;
	u64 kind : 3;
	u64 linked : 1;
	u64 rcx_borrowed : 1;
	u64 target_borrowed : 1;
	u64 native_log_reg : 1;
	u64 after_clock : 1;
	u32 block;
	u32 exit;
	u32 jump;
	u32 next;
};

/* &spt_exit.edge of a lookup entry's exit, which stands for no instructions. */
#define SPT_NO_EDGE		31

/**
 * struct spt_exit - what a name in the log stands for
 * @block: index of a block
 * @edge: which of its edges
 * @hits: how often the profile has seen it. Readers race to add to it.
 */
struct spt_exit {
	u32 block : 27;
	u32 edge : 5;
	u32 hits;
};

/* A reference names a block or an edge of either tier. */
static inline u32 spt_ref(unsigned int tier, u32 index)
{
	return index << 1 | tier;
}

static inline struct spt_block *spt_block(const struct spt_tier *tier, u32 index)
{
	return (struct spt_block *)tier->blocks.items + index;
}

static inline struct spt_edge *spt_edge(const struct spt_tier *tier, u32 index)
{
	return (struct spt_edge *)tier->edges.items + index;
}

static inline struct spt_exit *spt_exit(const struct spt_tier *tier, u32 index)
{
	return (struct spt_exit *)tier->exits.items + index;
}

/* For the writer, as it may sleep. */
#define spt_for_each_block(tier, block)						\
	for (block = spt_block(tier, 1); block < spt_block(tier, (tier)->blocks.nr);	\
	     block = spt_block(tier, spt_next_item(block - spt_block(tier, 0))))

static inline u32 spt_block_index(const struct spt_cache *cache, const struct spt_block *block)
{
	return block - spt_block(&cache->tiers[block->tier], 0);
}

static inline u32 spt_block_ref(const struct spt_cache *cache, const struct spt_block *block)
{
	return spt_ref(block->tier, spt_block_index(cache, block));
}

static inline struct spt_block *spt_block_at(const struct spt_cache *cache, u32 ref)
{
	return spt_block(&cache->tiers[ref & 1], ref >> 1);
}

static inline struct spt_edge *spt_edge_at(const struct spt_cache *cache, u32 ref)
{
	return spt_edge(&cache->tiers[ref & 1], ref >> 1);
}

static inline struct spt_block_insn *spt_block_insns(const struct spt_cache *cache,
						     const struct spt_block *block)
{
	return (struct spt_block_insn *)cache->tiers[block->tier].insns.items + block->insns;
}

static inline struct spt_edge *spt_block_edges(const struct spt_cache *cache,
					       const struct spt_block *block)
{
	return spt_edge(&cache->tiers[block->tier], block->edges);
}

static inline struct spt_block *spt_edge_block(const struct spt_cache *cache,
					       const struct spt_edge *edge)
{
	return spt_block(&cache->tiers[edge->tier], edge->block);
}

/* Where a direct @edge of @block leads. */
static inline u64 spt_edge_target(const struct spt_block *block, const struct spt_edge *edge)
{
	return block->ip + (s64)edge->distance;
}

/* Where the path of @block goes on after its last instruction, unless that is indirect. */
static inline u64 spt_block_end(const struct spt_cache *cache, const struct spt_block *block)
{
	return spt_edge_target(block, spt_block_edges(cache, block) + block->nr_edges - 1);
}

static inline bool spt_edge_leaves_path(const struct spt_edge *edge)
{
	return edge->kind >= SPT_EDGE_SIDE;
}

/* Does it end in a jump to its target? */
static inline bool spt_edge_can_link(const struct spt_edge *edge)
{
	return edge->kind != SPT_EDGE_INDIRECT && edge->kind != SPT_EDGE_SYSCALL;
}

/* Is it a copy of what this process has at its address? */
static inline bool spt_block_is_valid(const struct spt_block *block)
{
	return block->state <= SPT_PROMOTED;
}

/* Its original can change with no notice, and it has no code that would see that. */
static inline bool spt_block_may_be_stale(const struct spt_block *block)
{
	return block->in_place && block->checked;
}

/* The first @nr instructions of @block, with no @next. */
static inline struct spt_slice spt_block_slice(const struct spt_cache *cache,
					       const struct spt_block *block, unsigned int nr)
{
	return (struct spt_slice){
		.insns = spt_block_insns(cache, block),
		.ip = block->ip,
		.nr = nr,
		.traced = block->traced,
	};
}

/* The instructions that retire on the way to @edge. */
static inline struct spt_slice spt_edge_slice(const struct spt_cache *cache,
					      const struct spt_block *block,
					      const struct spt_edge *edge)
{
	struct spt_slice slice = spt_block_slice(cache, block, edge->nr_insns);

	slice.next = spt_edge_target(block, edge);
	slice.side = edge->kind == SPT_EDGE_SIDE;
	return slice;
}

/* Did a thread trap for want of a link? */
static inline bool spt_position_missed(const struct spt_position *position)
{
	return position->reason == SPT_STOP_EDGE || position->reason == SPT_STOP_LOOKUP;
}

/* Two rounds, as one multiplication piles up addresses of some regular strides. */
static inline u32 spt_hash(u64 ip)
{
	const u64 golden_ratio = 0x9e3779b97f4a7c15ULL;

	ip *= golden_ratio;
	return (ip ^ ip >> 32) * golden_ratio >> 32;
}

/*
 * The second half of a tier's hash table has a bit for each address, modulo its size, at which a
 * block may start. A cold path asks at each of its instructions, and their bits share a line.
 */
static inline u32 *spt_start_bits(const struct spt_tier *tier, u64 ip)
{
	u32 half = tier->block_hash.nr / 2;

	return (u32 *)tier->block_hash.items + half + (ip / 32 & (half - 1));
}

static inline bool spt_block_may_start(const struct spt_tier *tier, u64 ip)
{
	return READ_ONCE(*spt_start_bits(tier, ip)) >> ip % 32 & 1;
}

struct spt_block *spt_block_find(const struct spt_tier *tier, u64 ip, unsigned int entry);
struct spt_block *spt_block_find_published(const struct spt_cache *cache, u64 ip);
struct spt_block *spt_block_checked(const struct spt_cache *cache, u32 ref);
struct spt_edge *spt_exit_edge(const struct spt_cache *cache, u32 name, struct spt_block **block);
bool spt_block_chain_full(const struct spt_tier *tier, u64 ip);
void spt_block_hash(struct spt_tier *tier, struct spt_block *block);
void spt_block_unhash(struct spt_tier *tier, const struct spt_block *block);
bool spt_blocks_rehash(struct spt_cache *cache, struct spt_tier *tier, u32 size);

#endif /* SOFTPT_JIT_BLOCK_H */
