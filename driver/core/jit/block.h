/* SPDX-License-Identifier: GPL-2.0 */
/* What the translator remembers of the code that it made. The program can write none of it. */
#ifndef SOFTPT_TRANSLATE_BLOCK_H
#define SOFTPT_TRANSLATE_BLOCK_H

#include "cache.h"

/* The limits of one block. */
#define SPT_MAX_STEPS		64
#define SPT_MAX_SIDES		16	/* conditional branches, and returns on the path */
#define SPT_MAX_CALLS		4
#define SPT_MAX_OPEN_CALLS	2	/* that have not returned on the path */
#define SPT_MAX_CHECKED_BYTES	128
#define SPT_MAX_EXITS		(SPT_MAX_SIDES + 1)
#define SPT_MAX_MARKS		(4 * SPT_MAX_STEPS + 10 * SPT_MAX_EXITS + 16)
#define SPT_MAX_CODE		6144

#define SPT_HASH_BITS		13
#define SPT_BIAS_BITS		14
#define SPT_TABLE_SLOTS		(SPT_TABLE_SIZE / sizeof(u64))

/* The first bytes of the code are the INT3s at which a failed lookup ends. */
#define SPT_MISS_CODE		0
#define SPT_FIRST_CODE		16

/* Holds the log pointer. Compilers pick it last, and only SYSCALL implies it. */
#define SPT_LOG_REG		SPT_R11

/*
 * A log entry is an exit's offset in the array, then maybe a time, then maybe a
 * target. Without address filters no target is needed: the next entry implies it.
 */
#define SPT_ENTRY_MIN		4
#define SPT_ENTRY_MAX		20

/* spt_cache.miss.exit for an indirect branch. */
#define SPT_MISS_INDIRECT	(~0U)

/**
 * struct spt_block - a path through the program, with one entry and many exits
 * @ip: where it starts
 * @first: the lowest address that it was copied from
 * @last: the highest
 * @code: offset of its code, which starts with the check for indirect branches
 * @chain: offset that this check goes on to if the target is another, once @hooked
 * @steps: index of its first step; one more than @nr_steps says where the path ends
 * @marks: index of its first mark
 * @exits: index of its first exit
 * @next: one more than the index of the next block with the same hash, or 0
 * @nr_marks: at least one
 * @nr_steps: instructions on the path
 * @in_place: it has no usable code: the instruction at @ip is for the step engine
 * @checked: its code first compares the original with what was copied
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
	u32 steps;
	u32 marks;
	u32 exits;
	u32 next;
	u16 nr_marks;
	u8 nr_steps;
	bool in_place;
	bool checked;
	bool traced;
	bool hooked;
	bool dead;
};

/* One instruction of a path, at @offset from the block's IP. */
struct spt_step {
	s32 offset;
	struct spt_retired insn;
};

#define SPT_EXIT_CALLS		BIT(0)	/* there were calls on the way */
#define SPT_EXIT_JUMP		BIT(1)	/* it ends with a branch that needs a TIP */
#define SPT_EXIT_RETURN		BIT(2)	/* it ends with a return that may be compressed */
#define SPT_EXIT_REPLAY		BIT(3)	/* the summary does not say it all */
#define SPT_EXIT_TARGET		(SPT_EXIT_JUMP | SPT_EXIT_RETURN)

/**
 * struct spt_exit - a way out of a block, with a summary of the way there
 * @ip: of the block, if that is traced
 * @calls: return addresses that the encoder has to remember
 * @tnt: the TNT bits, the last one lowest; a last return counts as compressed
 * @nr_tnt: how many
 * @nr_calls: how many of @calls are in use
 * @deepest: the most calls that were open at once
 * @ops: SPT_EXIT_*
 * @extra: bytes in its log entry beyond SPT_ENTRY_MIN
 * @nr_steps: steps that have retired when it is taken
 * @block: index of the block
 * @target: where a direct exit leads
 * @popped: what the branch of an indirect exit adds to the stack pointer
 * @counts: the counts of the steps
 * @timed: its log entry has a time
 * @has_target: its log entry has a target
 * @side: the last of the steps is a conditional branch that left the path
 * @indirect: it has no @target
 * @linked: see @jump
 * @jump: offset of the jump to @target, which is INT3s until @linked; 0 if none
 *
 * An exit of all zeroes does nothing, so the drain can mask an index, not check it.
 */
struct spt_exit {
	u64 ip;
	u64 calls[SPT_MAX_OPEN_CALLS];
	u32 tnt;
	u8 nr_tnt;
	u8 nr_calls;
	u8 deepest;
	u8 ops;
	u8 extra;
	u8 nr_steps;
	u32 block;
	union {
		u64 target;
		s64 popped;
	};
	u8 counts[SPT_NR_COUNTS];
	u8 timed : 1;
	u8 has_target : 1;
	u8 side : 1;
	u8 indirect : 1;
	u8 linked : 1;
	u32 jump;
};

enum spt_progress {
	SPT_AT_STEP,	/* step @index is next, and those before it are not in the log */
	SPT_AT_EXIT,	/* exit @index is taken but not in the log; a target is in RAX */
	SPT_PAST_EXIT,	/* direct exit @index is in the log */
	SPT_IN_LOOKUP,	/* all is in the log, and the thread is bound for RAX */
};

/**
 * struct spt_mark - how to get native state back, from here to the next mark
 * @offset: from the block's code
 * @progress: an enum spt_progress
 * @index: a step or an exit of the block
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
struct spt_source {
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
	struct spt_source source[SPT_MAX_STEPS];
};

/* The part of the log that is yet to be read. The program may be writing it. */
struct spt_log_reader {
	const u8 *pos;
	const u8 *end;
	const u8 *exits;
	u32 mask;
};

/* How often a conditional branch has lately gone each way. */
struct spt_bias {
	u8 taken;
	u8 not_taken;
};

struct spt_workspace {
	u32 hash[1 << SPT_HASH_BITS];
	struct spt_bias bias[1 << SPT_BIAS_BITS];
	struct spt_path path;
	u64 code[SPT_MAX_CODE / sizeof(u64)];
};

static inline struct spt_block *spt_block(const struct spt_cache *cache, u32 index)
{
	return (struct spt_block *)cache->blocks.items + index;
}

static inline struct spt_step *spt_steps(const struct spt_cache *cache,
					 const struct spt_block *block)
{
	return (struct spt_step *)cache->steps.items + block->steps;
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

/* How far the log pointer, or the tally, moves at @exit. */
static inline unsigned int spt_exit_advance(const struct spt_cache *cache,
					    const struct spt_exit *exit)
{
	if (cache->config.tally != SPT_NO_TALLY)
		return exit->counts[cache->config.tally];
	if (spt_block(cache, exit->block)->traced || cache->config.count || exit->timed)
		return SPT_ENTRY_MIN + exit->extra;
	return 0;
}

/* The exit that the entry at @reader->pos names. */
static __always_inline const struct spt_exit *spt_log_peek(const struct spt_log_reader *reader)
{
	return (const void *)(reader->exits + (READ_ONCE(*(const u32 *)reader->pos) & reader->mask));
}

static __always_inline u64 spt_log_word(const u8 *pos)
{
	u64 value;

	__builtin_memcpy(&value, pos, sizeof(value));
	return value;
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

static inline u32 spt_hash(u64 ip, unsigned int bits)
{
	return ip * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static inline struct spt_bias *spt_bias(const struct spt_cache *cache, u64 ip)
{
	return &cache->work->bias[spt_hash(ip, SPT_BIAS_BITS)];
}

/* A conditional branch that went the other way. */
static inline struct spt_retired spt_other_way(struct spt_retired insn)
{
	insn.transfer ^= SPT_FLOW_TAKEN ^ SPT_FLOW_NOT_TAKEN;
	insn.counts ^= BIT(SPT_COUNT_TAKEN);
	return insn;
}

/* path.c. Returns 0 or -EFAULT. */
int spt_path_choose(struct spt_cache *cache, struct spt_path *path, u64 ip);

/* summary.c */
void spt_summarize_path(struct spt_cache *cache, struct spt_block *block,
			const struct spt_path *path);
struct spt_exit *spt_summarize_exit(struct spt_cache *cache, const struct spt_block *block,
				    const struct spt_path *path, unsigned int nr_steps, bool side);

/* emit.c. The caller has made room for the largest block. */
void spt_emit_block(struct spt_cache *cache, struct spt_block *block, const struct spt_path *path);

/* link.c */
struct spt_block *spt_block_find(const struct spt_cache *cache, u64 ip);
void spt_block_publish(struct spt_cache *cache, struct spt_block *block);
void spt_link_miss(struct spt_cache *cache, struct spt_block *target);
void spt_link_reset(struct spt_cache *cache);

/* profile.c */
void spt_profile_log(struct spt_cache *cache, struct spt_log_reader reader);
void spt_profile_tally(struct spt_cache *cache, u64 tally);
bool spt_profile_ripe(const struct spt_cache *cache);

/* packets.c */
void spt_log_encode_summaries(struct spt_log_reader *reader, struct spt_encoder *enc);

/* log.c */
bool spt_log_drain(struct spt_cache *cache, u64 pointer, u64 last_target, struct spt_flow *flow);
void spt_log_unfinished(struct spt_cache *cache, const struct spt_block *block,
			unsigned int nr_steps, bool side, u64 next, struct spt_flow *flow);

#endif /* SOFTPT_TRANSLATE_BLOCK_H */
