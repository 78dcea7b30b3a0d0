/* SPDX-License-Identifier: GPL-2.0 */
/* What the translator remembers of the code that it made. The program can write none of it. */
#ifndef SOFTPT_JIT_BLOCK_H
#define SOFTPT_JIT_BLOCK_H

#include "../pt/strings.h"
#include "cache.h"
#include "path.h"

#define SPT_PAGE_SHIFT		12

/* The limits of one block, beside those that flow/log.h and path.h set. */
#define SPT_MAX_MARKS		(5 * SPT_MAX_INSNS + 64)
#define SPT_MAX_SPANS		(2 * (SPT_MAX_INSNS + 1))
#define SPT_MAX_PIECE		5376

/* An island has an INT3 for each of some edges, and then constants. */
#define SPT_ISLAND_TRAPS	256
#define SPT_ISLAND_CONSTANTS	32
#define SPT_ISLAND_SIZE		(SPT_ISLAND_TRAPS + SPT_ISLAND_CONSTANTS * sizeof(u64))

/* The most that is added at once: an island, a stub or a landing, a block, and maybe its twin. */
#define SPT_MAX_CODE		6144
#define SPT_STEP_PIECES		4
#define SPT_STEP_EXITS		2
#define SPT_STEP_MARKS		(2 * SPT_MAX_MARKS + 32)

/*
 * spt_cache_enter() walks a chain of the hash table with interrupts off. There is a chain
 * for each block, so only a program that tries to can make one this long.
 */
#define SPT_MAX_CHAIN		16
#define SPT_BLOCKS_PER_PAGE_CHAIN 8
#define SPT_NR_BIASES		(1 << 14)
#define SPT_COUNTED_EXITS	((u32)((SPT_LOG_SIZE - SPT_RING_SIZE) / sizeof(u32)))
#define SPT_TABLE_SLOTS		(SPT_TABLE_SIZE / sizeof(u64))
#define SPT_LANE_SLOTS		1021

/* The first bytes of the code are the INT3s at which a failed lookup ends. */
#define SPT_MISS_CODE		0
/* Then comes room for spt_cache_copy_insn(). */
#define SPT_XOL_CODE		16
#define SPT_FIRST_CODE		(SPT_XOL_CODE + SPT_INSN_MAX + 1)

/* Holds the log pointer. Compilers pick it last, and only SYSCALL implies it. */
#define SPT_LOG_REG		SPT_R11
/* Holds the target of an indirect branch. Unlike RAX, it seldom has a result in it. */
#define SPT_TARGET_REG		SPT_RDX

/* A tally that is sampled lies so far up in SPT_LOG_REG. The bits below count a ring's entries. */
#define SPT_TALLY_SHIFT		24

/* What a lookup borrows. Hot code gives each back only once the program needs it. */
#define SPT_LOOKUP_REGS		(BIT(SPT_TARGET_REG) | BIT(SPT_RCX))

/* The ways to a block that are no edge: an indirect branch, and spt_cache_enter(). */
#define SPT_BY_LOOKUP		(~0U)
#define SPT_BY_HOST		(~1U)

/* spt_piece.block of an island. */
#define SPT_ISLAND		(~0U)

/**
 * struct spt_block - a path through the program, with one entry and many edges
 * @ip: where it starts
 * @code: offset of its code
 * @landings: one more than the index of its newest landing, or 0
 * @piece: index of the piece that @code starts. With a countdown, the next one is its twin.
 * @insns: index of its first instruction; one more than @nr_insns says where the path ends
 * @edges: index of its first edge. The last is the end of the path.
 * @incoming: one more than the index of an edge that is linked to it, or 0
 * @next: one more than the index of the next block with the same hash, or 0
 * @nr_insns: instructions on the path
 * @nr_edges: at least one, unless @in_place
 * @entry: SPT_ENTRY_*
 * @lane: of the table, for the lookup at its end
 * @in_place: it has no code: the instruction at @ip is for the step engine
 * @checked: the original can change with no notice, so its code compares the two
 * @traced: it lies inside the address filters
 * @cold: the profile knew nothing of it
 * @sequel: it relies on the calls of the block before it, so only that one leads to it
 * @dead: nothing leads to it any more
 */
struct spt_block {
	u64 ip;
	u32 code;
	u32 landings;
	u32 piece;
	u32 insns;
	u32 edges;
	u32 incoming;
	u32 next;
	u8 nr_insns;
	u8 nr_edges;
	u8 entry;
	u8 lane;
	bool in_place;
	bool checked;
	bool traced;
	bool cold;
	bool sequel;
	bool dead;
};

/**
 * struct spt_landing - the comparison that leads lookups to a block
 * @code: its offset
 * @chain: offset that it goes on to if the target is another
 * @next: one more than the index of another landing of the same block, or 0
 * @exit: one more than the index of the exit that it logs, or 0
 * @lane: of the lookups that find it. Each lane has the table's slots in another order. In
 *	all but lane 0, the landing knows the region that a lookup comes from.
 */
struct spt_landing {
	u32 code;
	u32 chain;
	u32 next;
	u32 exit;
	u8 lane;
};

enum spt_edge_kind {
	SPT_EDGE_DIRECT = SPT_END_DIRECT,
	SPT_EDGE_INDIRECT = SPT_END_INDIRECT,
	SPT_EDGE_PREDICTED = SPT_END_PREDICTED,
	SPT_EDGE_SYSCALL = SPT_END_SYSCALL,
	SPT_EDGE_SIDE,	/* a conditional branch went the other way than the path */
	SPT_EDGE_BET,	/* a branch has another target than the path, and has not run yet */
};

/**
 * struct spt_edge - a way out of a block
 * @target: where it leads
 * @popped: instead, what the branch of an SPT_EDGE_INDIRECT adds to the stack pointer
 * @block: index of the block
 * @exit: one more than the index of its exit. A side or a bet has none until it is used.
 * @jump: offset of the end of the jump to @target, which is INT3s until @linked. With no
 *	@exit, that of the branch off the path, which leads to an INT3 in an island.
 * @next: one more than the index of another edge that is linked to the same block, or 0
 * @nr_insns: instructions that have retired when it is taken
 * @kind: an enum spt_edge_kind
 * @linked: see @jump
 * @borrowed: as in the mark of the branch off the path
 * @native_log_reg: likewise
 * @after_clock: the last instruction reads the TSC
 */
struct spt_edge {
	union {
		u64 target;
		s64 popped;
	};
	u32 block;
	u32 exit;
	u32 jump;
	u32 next;
	u8 nr_insns;
	u8 kind;
	bool linked;
	u8 borrowed;
	bool native_log_reg;
	bool after_clock;
};

/**
 * struct spt_piece - a run of code: a block's path, twin, stub or landing; or an island
 * @code: its offset. It ends where the next piece starts.
 * @block: index of the block, or SPT_ISLAND
 * @marks: index of its first mark
 * @first_edge: instead, the edge that an island's first INT3 stands for
 * @nr_marks: at least one, but in an island
 */
struct spt_piece {
	u32 code;
	u32 block;
	union {
		u32 marks;
		u32 first_edge;
	};
	u32 nr_marks;
};

/**
 * struct spt_code_span - what a block copied from one page
 * @page: the page's number
 * @block: index of the block
 * @next: one more than the index of the next span with the same hash of @page, or 0
 * @first: the lowest offset in the page
 * @last: the highest
 */
struct spt_code_span {
	u64 page;
	u32 block;
	u32 next;
	u16 first;
	u16 last;
};

enum spt_progress {
	SPT_AT_INSN,	/* instruction @index is next; those before are not in the log */
	SPT_AT_EXIT,	/* edge @index is taken but not in the log */
	SPT_PAST_EXIT,	/* edge @index, which has a target, is in the log */
	SPT_IN_LOOKUP,	/* all is in the log, and the thread is bound for SPT_TARGET_REG */
};

/**
 * struct spt_mark - how to get native state back, from here to the next mark
 * @offset: from the piece's code
 * @progress: an enum spt_progress
 * @index: an instruction or an edge of the block
 * @in_leaf: the code ahead will not look at a return address that is on the stack now
 * @borrowed: a bit for each of RAX to RDI whose native value is in its slot
 * @native_log_reg: the program has SPT_LOG_REG, and the log pointer is in its slot
 */
struct spt_mark {
	u32 offset : 13;
	u32 progress : 2;
	u32 index : 7;
	u32 in_leaf : 1;
	u32 borrowed : 8;
	u32 native_log_reg : 1;
};

/* How often a branch has lately gone each way. One that is not conditional is @taken. */
struct spt_bias {
	u16 tag;
	u16 taken;
	u16 not_taken;
};

/**
 * struct spt_way - a way to an address, which may have no code yet
 * @ip: the address
 * @edge: index of an edge, SPT_BY_LOOKUP or SPT_BY_HOST
 * @chance: that the program will take it; see ahead.c
 * @lane: of a lookup
 */
struct spt_way {
	u64 ip;
	u32 edge;
	u32 chance;
	u8 lane;
};

/* The ways that may be worth translating before the program takes them. */
struct spt_ahead {
	unsigned int nr;
	struct spt_way ways[48];
};

struct spt_scratch {
	struct spt_path path;
	struct spt_ahead ahead;
	u64 code[SPT_MAX_PIECE / sizeof(u64)];
};

static inline struct spt_block *spt_block(const struct spt_cache *cache, u32 index)
{
	return (struct spt_block *)cache->blocks.items + index;
}

static inline struct spt_block_insn *spt_block_insns(const struct spt_cache *cache,
						     const struct spt_block *block)
{
	return (struct spt_block_insn *)cache->insns.items + block->insns;
}

static inline struct spt_edge *spt_edge(const struct spt_cache *cache, u32 index)
{
	return (struct spt_edge *)cache->edges.items + index;
}

static inline struct spt_landing *spt_landing(const struct spt_cache *cache, u32 index)
{
	return (struct spt_landing *)cache->landings.items + index;
}

static inline u64 *spt_table_slot(const struct spt_cache *cache, u64 ip, u8 lane)
{
	return &cache->table[(ip + lane * SPT_LANE_SLOTS) % SPT_TABLE_SLOTS];
}

static inline struct spt_piece *spt_piece(const struct spt_cache *cache, u32 index)
{
	return (struct spt_piece *)cache->pieces.items + index;
}

static inline struct spt_mark *spt_marks(const struct spt_cache *cache,
					 const struct spt_piece *piece)
{
	return (struct spt_mark *)cache->marks.items + piece->marks;
}

static inline struct spt_exit *spt_exit(const struct spt_cache *cache, u32 index)
{
	return (struct spt_exit *)cache->exits.items + index;
}

/* How many exits a forged entry can name: a power of two, and within the array. */
static inline u32 spt_exits_in_reach(const struct spt_cache *cache)
{
	return cache->exits.nr > 1 ? 2U << (31 - __builtin_clz(cache->exits.nr - 1)) : 1;
}

/* Its original can change with no notice, and it has no code that would see that. */
static inline bool spt_block_may_be_stale(const struct spt_block *block)
{
	return block->in_place && block->checked;
}

static inline bool spt_edge_leaves_path(const struct spt_edge *edge)
{
	return edge->kind == SPT_EDGE_SIDE || edge->kind == SPT_EDGE_BET;
}

/* The state in which the branch off the path leaves a thread. */
static inline struct spt_mark spt_edge_mark(const struct spt_cache *cache, u32 index)
{
	const struct spt_edge *edge = spt_edge(cache, index);

	return (struct spt_mark){
		.progress = SPT_AT_EXIT,
		.index = index - spt_block(cache, edge->block)->edges,
		.borrowed = edge->borrowed,
		.native_log_reg = edge->native_log_reg,
	};
}

static inline bool spt_way_is_edge(const struct spt_way *way)
{
	return way->edge != SPT_BY_HOST && way->edge != SPT_BY_LOOKUP;
}

static inline bool spt_config_has_packets(const struct spt_cache_config *config)
{
	return config->mode != SPT_LOG_ALL && config->mode != SPT_LOG_TALLY;
}

/* Do the sinks need just a word for each exit, or for all but a few? */
static inline bool spt_config_has_words(const struct spt_cache_config *config)
{
	return config->mode == SPT_LOG_STRINGS ||
	       (config->mode == SPT_LOG_ALL && !config->replayed && !config->call_stacks);
}

/* Do blocks outside the address filters leave a record too? */
static inline bool spt_config_sees_all(const struct spt_cache_config *config)
{
	return config->mode != SPT_LOG_TRACED && config->mode != SPT_LOG_STRINGS;
}

/* The most instructions in a block. A sample or a replay pays for each that there could be. */
static inline unsigned int spt_config_max_insns(const struct spt_cache_config *config)
{
	return config->mode == SPT_LOG_ALL || config->mode == SPT_LOG_TRACED_AND_ALL ||
	       config->countdown ? SPT_MAX_SAMPLED_INSNS : SPT_MAX_INSNS;
}

static inline unsigned int spt_config_tally_shift(const struct spt_cache_config *config)
{
	return config->countdown ? SPT_TALLY_SHIFT : 0;
}

/* What is borrowed at the start of a block that has these SPT_ENTRY_*. */
static inline unsigned int spt_config_borrowed(const struct spt_cache_config *config, u8 entry)
{
	if (entry & SPT_ENTRY_LANDED)
		return SPT_LOOKUP_REGS;
	return config->countdown ? BIT(SPT_RCX) : 0;
}

/* How far the log pointer, or the tally, moves at @exit. Cold code logs for the profile. */
static inline unsigned int spt_exit_advance(const struct spt_cache *cache,
					    const struct spt_exit *exit)
{
	if (cache->config.mode == SPT_LOG_TALLY)
		return (exit->counts[cache->config.tally] << spt_config_tally_shift(&cache->config)) +
		       !!(exit->transfers & cache->config.ring);
	if (exit->traced || exit->timed || exit->cold || spt_config_sees_all(&cache->config))
		return SPT_LOG_ENTRY_MIN + exit->extra;
	return 0;
}

/* The program's address of the code at @offset. */
static inline u64 spt_code_address(const struct spt_cache *cache, u32 offset)
{
	return cache->base + SPT_CODE_OFFSET + offset;
}

/* The host's view of it. */
static inline u8 *spt_code(const struct spt_cache *cache, u32 offset)
{
	return ((u8 **)cache->chunks.items)[offset / SPT_CHUNK_SIZE] + offset % SPT_CHUNK_SIZE;
}

/* Two rounds, as one multiplication piles up addresses of some regular strides. */
static inline u32 spt_hash(u64 ip)
{
	const u64 golden_ratio = 0x9e3779b97f4a7c15ULL;

	ip *= golden_ratio;
	return (ip ^ ip >> 32) * golden_ratio >> 32;
}

/* cache.c */
bool spt_reserve_step(struct spt_cache *cache);
bool spt_reserve_biases(struct spt_cache *cache);
void spt_flush(struct spt_cache *cache);

/* summary.c */
void spt_summarize_path(struct spt_cache *cache, struct spt_block *block,
			const struct spt_path *path);
struct spt_exit *spt_summarize_exit(struct spt_cache *cache, struct spt_edge *edge);
struct spt_exit *spt_summarize_landing(struct spt_cache *cache, const struct spt_block *block,
				       enum spt_tip tip);

/* emit.c */
bool spt_emit_block(struct spt_cache *cache, u32 index, const struct spt_path *path);

/* ways.c */
u8 spt_lane_for(struct spt_cache *cache, u64 ip);
struct spt_way spt_missed_way(const struct spt_cache *cache, u64 ip);
enum spt_tip spt_way_tip(const struct spt_cache *cache, const struct spt_way *way);
u8 spt_way_entry(const struct spt_cache *cache, const struct spt_way *way);
struct spt_block *spt_way_target(const struct spt_cache *cache, const struct spt_way *way);
bool spt_way_is_open(const struct spt_cache *cache, const struct spt_way *way,
		     const struct spt_block *target);

/* exits.c */
void spt_emit_island(struct spt_cache *cache);
bool spt_emit_stub(struct spt_cache *cache, u32 edge);
bool spt_emit_landing(struct spt_cache *cache, const struct spt_way *way, u32 index, bool adjacent);

/* countdown.c */
bool spt_countdown_start(struct spt_cache *cache, const struct spt_block *block,
			 unsigned int index);

/* link.c */
struct spt_block *spt_block_find(const struct spt_cache *cache, u64 ip);
struct spt_block *spt_block_find_as(const struct spt_cache *cache, u64 ip, u8 entry);
bool spt_block_chain_full(const struct spt_cache *cache, u64 ip);
void spt_block_hash(struct spt_cache *cache, u32 index);
void spt_block_rehash(struct spt_cache *cache);
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block);
void spt_block_publish(struct spt_cache *cache);
void spt_link_edge(struct spt_cache *cache, u32 edge, struct spt_block *target);
void spt_link_reset(struct spt_cache *cache);

/* pages.c */
void spt_pages_add(struct spt_cache *cache, u32 block, const struct spt_path *path);
void spt_pages_rehash(struct spt_cache *cache);

/* ahead.c */
void spt_ahead_add(struct spt_cache *cache, const struct spt_block *block,
		   const struct spt_path *path, u32 chance);
bool spt_ahead_take(struct spt_cache *cache, struct spt_way *way, struct spt_block **target);

/* profile.c */
struct spt_bias spt_profile_bias(const struct spt_cache *cache, u64 ip);
void spt_profile_note(struct spt_cache *cache, u64 ip, bool taken, unsigned int weight);
void spt_profile_learn(struct spt_cache *cache, const struct spt_log *log);
bool spt_profile_ripe(const struct spt_cache *cache);
void spt_profile_harvest(struct spt_cache *cache);

/* window.c */
u32 spt_window_for_time(const struct spt_cache *cache);

#endif /* SOFTPT_JIT_BLOCK_H */
