/* SPDX-License-Identifier: GPL-2.0 */
/* What the translator remembers of the code that it made. The program can write none of it. */
#ifndef SOFTPT_JIT_BLOCK_H
#define SOFTPT_JIT_BLOCK_H

#include "../pt/strings.h"
#include "cache.h"

/* The limits of one block, beside those that flow/log.h sets. */
#define SPT_MAX_CALLS		4
#define SPT_MAX_CHECKED_BYTES	128
#define SPT_MAX_MARKS		(4 * SPT_MAX_INSNS + 10 * SPT_MAX_EXITS + 16)
#define SPT_MAX_CODE		6144

/*
 * spt_cache_enter() walks a chain of the hash table with interrupts off. There is a chain
 * for each block, so only a program that tries to can make one this long.
 */
#define SPT_MAX_CHAIN		16
#define SPT_BIAS_BITS		14
#define SPT_COUNTED_EXITS	((u32)(SPT_LOG_SIZE / sizeof(u32)))
#define SPT_TABLE_SLOTS		(SPT_TABLE_SIZE / sizeof(u64))

/* The first bytes of the code are the INT3s at which a failed lookup ends. */
#define SPT_MISS_CODE		0
#define SPT_FIRST_CODE		16

/* Holds the log pointer. Compilers pick it last, and only SYSCALL implies it. */
#define SPT_LOG_REG		SPT_R11

/* spt_run.miss.exit for an indirect branch. */
#define SPT_MISS_INDIRECT	(~0U)

/**
 * struct spt_block - a path through the program, with one entry and many exits
 * @ip: where it starts
 * @first: the lowest address that it was copied from
 * @last: the highest
 * @code: offset of its code, which starts with the check for indirect branches
 * @chain: offset that this check goes on to if the target is another, once @hooked
 * @insns: index of its first instruction; one more than @nr_insns says where the path ends
 * @marks: index of its first mark
 * @exits: index of its first exit
 * @next: one more than the index of the next block with the same hash, or 0
 * @nr_marks: at least one
 * @nr_insns: instructions on the path
 * @in_place: it has no usable code: the instruction at @ip is for the step engine
 * @checked: the original can change with no notice, so its code first compares the two
 * @traced: it lies inside the address filters
 * @hooked: indirect branches can find it
 * @dead: nothing leads to it any more
 */
struct spt_block {
	u64 ip;
	u64 first;
	u64 last;
	u32 code;
	u32 chain;
	u32 insns;
	u32 marks;
	u32 exits;
	u32 next;
	u16 nr_marks;
	u8 nr_insns;
	bool in_place;
	bool checked;
	bool traced;
	bool hooked;
	bool dead;
};

enum spt_progress {
	SPT_AT_INSN,	/* instruction @index is next; those before are not in the log */
	SPT_AT_EXIT,	/* exit @index is taken but not in the log; a target is in RAX */
	SPT_PAST_EXIT,	/* direct exit @index is in the log */
	SPT_IN_LOOKUP,	/* all is in the log, and the thread is bound for RAX */
};

/**
 * struct spt_mark - how to get native state back, from here to the next mark
 * @offset: from the block's code
 * @progress: an enum spt_progress
 * @index: an instruction or an exit of the block
 * @borrowed: a bit for each of RAX to RDI whose native value is in its slot
 * @native_log_reg: the program has SPT_LOG_REG, and the log pointer is in its slot
 */
struct spt_mark {
	u32 offset : 13;
	u32 progress : 2;
	u32 index : 8;
	u32 borrowed : 8;
	u32 native_log_reg : 1;
};

enum spt_path_end {
	SPT_END_DIRECT,		/* it goes on at @end_ip */
	SPT_END_INDIRECT,	/* the last instruction picks a target */
	SPT_END_SYSCALL,	/* there is a SYSCALL at @end_ip */
};

/* An instruction, as it was when we read it. @taken is the way that the path follows. */
struct spt_path_insn {
	u64 ip;
	struct spt_insn insn;
	u8 bytes[SPT_INSN_MAX];
	bool taken;
};

/* The instructions chosen for a block; @checked and @traced are as there. */
struct spt_path {
	u64 ip;
	u64 end_ip;
	enum spt_path_end end;
	unsigned int nr;
	bool checked;
	bool traced;
	struct spt_path_insn insns[SPT_MAX_INSNS];
};

/* How often a conditional branch has lately gone each way. */
struct spt_bias {
	u8 taken;
	u8 not_taken;
};

struct spt_scratch {
	struct spt_bias bias[1 << SPT_BIAS_BITS];
	struct spt_regions regions;
	struct spt_path path;
	u64 code[SPT_MAX_CODE / sizeof(u64)];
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

static inline struct spt_mark *spt_marks(const struct spt_cache *cache,
					 const struct spt_block *block)
{
	return (struct spt_mark *)cache->marks.items + block->marks;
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

/* Not even the first instruction can be translated. */
static inline bool spt_path_in_place(const struct spt_path *path)
{
	return !path->nr && path->end == SPT_END_DIRECT;
}

static inline bool spt_config_has_packets(const struct spt_cache_config *config)
{
	return config->mode != SPT_LOG_ALL && config->mode != SPT_LOG_TALLY;
}

/* Is there just one sink, which needs just a word for each exit? */
static inline bool spt_config_has_words(const struct spt_cache_config *config)
{
	return config->mode == SPT_LOG_STRINGS || (config->mode == SPT_LOG_ALL && !config->replayed);
}

/* Do blocks outside the address filters leave a record too? */
static inline bool spt_config_sees_all(const struct spt_cache_config *config)
{
	return config->mode != SPT_LOG_TRACED && config->mode != SPT_LOG_STRINGS;
}

/* How far the log pointer, or the tally, moves at @exit. */
static inline unsigned int spt_exit_advance(const struct spt_cache *cache,
					    const struct spt_exit *exit)
{
	if (cache->config.mode == SPT_LOG_TALLY)
		return exit->counts[cache->config.tally];
	if (exit->traced || exit->timed || spt_config_sees_all(&cache->config))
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

static inline struct spt_bias *spt_bias(const struct spt_cache *cache, u64 ip)
{
	return &cache->scratch->bias[spt_hash(ip) % BIT(SPT_BIAS_BITS)];
}

/* path.c */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, u64 ip);

/* summary.c */
void spt_summarize_path(struct spt_cache *cache, struct spt_block *block,
			const struct spt_path *path);
struct spt_exit *spt_summarize_exit(struct spt_cache *cache, const struct spt_block *block,
				    const struct spt_path *path, unsigned int nr_insns, bool side);

/* emit.c */
bool spt_emit_block(struct spt_cache *cache, struct spt_block *block, const struct spt_path *path);

/* link.c */
struct spt_block *spt_block_find(const struct spt_cache *cache, u64 ip);
bool spt_block_chain_full(const struct spt_cache *cache, u64 ip);
void spt_block_rehash(struct spt_cache *cache);
void spt_block_invalidate(struct spt_cache *cache, struct spt_block *block);
void spt_block_publish(struct spt_cache *cache, struct spt_block *block);
void spt_link_miss(struct spt_cache *cache, struct spt_block *target);
void spt_link_reset(struct spt_cache *cache);

/* profile.c */
void spt_profile_learn(struct spt_cache *cache, const struct spt_log *log);
bool spt_profile_ripe(const struct spt_cache *cache);
void spt_profile_harvest(struct spt_cache *cache);

/* window.c */
u32 spt_window_for_time(const struct spt_cache *cache);

#endif /* SOFTPT_JIT_BLOCK_H */
