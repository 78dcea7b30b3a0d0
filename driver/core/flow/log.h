/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A log: retired flow in bulk, as translated code records it.
 *
 * The code is cut into blocks, each with one entry and many exits, and the log names
 * the exits that the thread took. The program can write the entries, even while we
 * read them, so a forged one must yield no more than a wrong report. It can write
 * none of the structures here.
 */
#ifndef SOFTPT_FLOW_LOG_H
#define SOFTPT_FLOW_LOG_H

#include "flow.h"

struct spt_cache;

/* The limits of one block. */
#define SPT_MAX_INSNS		120
#define SPT_MAX_SAMPLED_INSNS	64	/* where a log may be sampled, or read by instruction */
#define SPT_MAX_SIDES		16	/* conditional branches, and returns on the path */
#define SPT_MAX_EXITS		(SPT_MAX_SIDES + 1)
#define SPT_MAX_OPEN_CALLS	2	/* that have not returned on the path */
#define SPT_OFFSET_BITS		23	/* for the distance of an instruction from the first */

/* Code is first copied as it is found. What runs often is translated again, along its profile. */
enum spt_tier_id { SPT_COLD, SPT_HOT, SPT_NR_TIERS };

/*
 * A log entry is an exit's name, then maybe padding, then maybe a time, then maybe a
 * target. Without address filters no target is needed: the next entry implies it.
 * Padding makes an entry that is slow to drain use up more of the log.
 */
#define SPT_LOG_ENTRY_MIN	4
#define SPT_LOG_ENTRY_FULL	20	/* with a time and a target */
#define SPT_LOG_ENTRY_MAX	124	/* the most that an 8-bit displacement covers */

/*
 * The strings of hot code are few, so all can be fetched at once. Those of cold code are many, and
 * each may miss the CPU's caches. A cold entry among hot ones also makes the drain change loops
 * twice. So cold entries are padded until they cost about as much for each byte as hot ones, and
 * do not shrink the window. Only the name is written, and the last entry may stick out of the log.
 * The entry of an indirect exit also ends with its name.
 */
#define SPT_LOG_ENTRY_COLD	64

/* An exit's name is the offset of its word in its tier's table, with these in the low bits. */
#define SPT_NAME_HOT		1U
#define SPT_NAME_INDIRECT	2U	/* it ends with a branch that needs a TIP */
#define SPT_NAME_SHIFT		3

/* A ring can stand in for the log. Only exits with a wanted kind of branch write to it. */
#define SPT_RING_SLOTS		256

struct spt_ring {
	u32 names[SPT_RING_SLOTS];
	u64 targets[SPT_RING_SLOTS];	/* of the indirect exits */
};

#define SPT_CACHE_LINE		64
/* Fetching so many lines in order takes no longer than fetching one at random. */
#define SPT_LOG_STREAM_RATIO	3

/* The CPU overlaps the misses of so much log by itself. */
#define SPT_SHORT_LOG		256

/* A SYSCALL with no prefix, which is the only kind that an exit leads to. */
#define SPT_SYSCALL_INSN ((struct spt_retired){ \
	.counts = BIT(SPT_COUNT_INSTRUCTIONS), .len = 2, .transfer = SPT_FLOW_KERNEL })

/* One instruction of a block, at @offset from the block's IP. A block has no far branches. */
struct spt_block_insn {
	u32 transfer : 3;
	u32 loads : 1;
	u32 stores : 1;
	u32 len : 4;
	s32 offset : SPT_OFFSET_BITS;
};

#define SPT_EXIT_CALLS		BIT(0)	/* there were calls on the way */
#define SPT_EXIT_JUMP		BIT(1)	/* it ends with a branch that needs a TIP */
#define SPT_EXIT_RETURN		BIT(2)	/* it ends with a return that may be compressed */
#define SPT_EXIT_SLOW		BIT(3)	/* it has a time, or is not all inside the filters */
#define SPT_EXIT_TARGET		(SPT_EXIT_JUMP | SPT_EXIT_RETURN)

/* A call on a path and its target, as offsets from the block's IP. */
struct spt_open_call {
	s32 from;
	s32 to;
};

#define SPT_OPEN_CALL_IS_LAST	BIT(7)	/* it ends the path, so its target is that of the exit */

/**
 * struct spt_summary - what the sinks need to know of the path to an exit
 * @ip: of the block
 * @calls: return addresses that the encoder has to remember, the oldest first. If
 *	the last instruction returns to a call on the path, its address follows them.
 * @open: instead, for a call stack with no encoder: the calls that have not returned before
 *	the last instruction, the oldest first
 * @tnt: the TNT bits, the last one lowest; a last return counts as compressed
 * @nr_tnt: how many
 * @nr_calls: how many of @calls are in use
 * @deepest: the most calls that were open at once
 * @ops: SPT_EXIT_*
 * @extra: bytes in its log entry beyond SPT_LOG_ENTRY_MIN
 * @nr_insns: instructions that have retired when it is taken
 * @transfers: a bit for the enum spt_transfer of each instruction
 * @last: the enum spt_transfer of the last instruction
 * @insns: index of the block's first instruction
 * @target: where a direct exit leads
 * @block: index of the block, for the translator
 * @counts: the counts of the instructions
 * @traced: the block lies inside the address filters of a trace
 * @timed: its log entry has a time
 * @has_target: its log entry has a target
 * @side: the last instruction is a conditional branch that left the path
 * @indirect: it has no @target
 * @syscall: there is a SYSCALL at @target, which the exit jumps to
 * @tier: the enum spt_tier_id of the block
 * @open_len: for each of @open, its length and perhaps SPT_OPEN_CALL_IS_LAST; or 0
 *
 * The first of each table is all zeroes, which does nothing. A forged name leads there.
 */
struct spt_summary {
	u64 ip;
	union {
		u64 calls[SPT_MAX_OPEN_CALLS];
		struct spt_open_call open[SPT_MAX_OPEN_CALLS];
	};
	u32 tnt;
	u8 nr_tnt;
	u8 nr_calls;
	u8 deepest;
	u8 ops;
	u8 extra;
	u8 nr_insns;
	u8 transfers;
	u8 last;
	u32 insns;
	u64 target;
	u8 counts[SPT_NR_COUNTS];
	u8 traced : 1;
	u8 timed : 1;
	u8 has_target : 1;
	u8 side : 1;
	u8 indirect : 1;
	u8 syscall : 1;
	u8 tier : 1;
	u8 open_len[SPT_MAX_OPEN_CALLS];
	u32 block;
};

_Static_assert(sizeof(struct spt_summary) == SPT_CACHE_LINE, "a drain fetches one line for each");

/**
 * struct spt_exit_table - the exits of one tier
 * @words: NULL, or for each exit all that the sinks need of most, in eight bytes: a packet
 *	string (pt/strings.h), or else its counts and its kinds of branch
 * @summaries: one for each exit. Beside packet strings, only for those whose word says so.
 * @insns: the array that &spt_summary.insns indexes
 * @nr: how many exits
 * @nr_summaries: how many of @summaries
 * @mask: turns any name into the offset of a word. Those of no exit are zero.
 */
struct spt_exit_table {
	const u64 *words;
	const struct spt_summary *summaries;
	const struct spt_block_insn *insns;
	u32 nr;
	u32 nr_summaries;
	size_t mask;
};

/**
 * struct spt_slice - the instructions that retired in one pass through a block
 * @insns: those of the block
 * @ip: of the block
 * @next: where the thread went on
 * @time: of the last instruction, or 0. All before it happened earlier, perhaps before
 *	a clock reading of the program's.
 * @nr: how many of @insns
 * @side: the last is a conditional branch that went the other way than @insns says
 * @traced: the block lies inside the address filters of a trace
 */
struct spt_slice {
	const struct spt_block_insn *insns;
	u64 ip;
	u64 next;
	u64 time;
	unsigned int nr;
	bool side;
	bool traced;
};

/**
 * struct spt_log - what a thread retired in a code cache, with no system call in between
 * @start: the first entry
 * @end: where the entries end
 * @tables: by enum spt_tier_id
 * @find_slice: NULL unless the words are packet strings, whose exits have no summaries. It
 *	fills in a slice for any name, with no @next if the exit is an indirect one.
 * @cache: for @find_slice
 * @last_target: where the last entry led
 * @resumed: if the thread entered in mid-block, the instructions before that point. The
 *	first entry, or else @tail, includes them, but they were reported earlier.
 * @tail: what retired after the last entry. Its @next is always set.
 * @tally: instead of any entries, a sum of one count
 * @ring: NULL, or beside @tally, the last exits that have a wanted kind of branch
 * @nr_ring: how many there were; the first had slot 0
 * @tallied: which enum spt_count that is
 * @packets: the exits were prepared for the encoder
 */
struct spt_log {
	const u8 *start;
	const u8 *end;
	struct spt_exit_table tables[SPT_NR_TIERS];
	void (*find_slice)(const struct spt_log *log, u32 name, struct spt_slice *slice);
	const struct spt_cache *cache;
	u64 last_target;
	struct spt_slice resumed;
	struct spt_slice tail;
	u64 tally;
	const struct spt_ring *ring;
	u32 nr_ring;
	u8 tallied;
	bool packets;
};

static inline bool spt_log_has_words(const struct spt_log *log)
{
	return log->tables[SPT_COLD].words;
}

/* The name in the entry at @pos. Another thread may be changing it. */
static __always_inline u32 spt_log_name(const u8 *pos)
{
	return READ_ONCE(*(const u32 *)pos);
}

static __always_inline u64 spt_log_load(const u8 *pos)
{
	u64 value;

	__builtin_memcpy(&value, pos, sizeof(value));
	return value;
}

/* @index if it is below @nr, and else 0, even in speculation. */
static __always_inline size_t spt_index_or_zero(size_t index, size_t nr)
{
#ifdef __KERNEL__
	return array_index_nospec(index, nr);
#else
	return index & -(size_t)(index < nr);
#endif
}

static __always_inline u64 spt_log_word(const struct spt_log *log, u32 name)
{
	const struct spt_exit_table *table = &log->tables[name & SPT_NAME_HOT];

	return table->words[spt_index_or_zero(name >> SPT_NAME_SHIFT, table->nr)];
}

/* The summary of the exit called @name, where each has one. */
static __always_inline const struct spt_summary *spt_log_summary(const struct spt_log *log,
								 u32 name)
{
	const struct spt_exit_table *table = &log->tables[name & SPT_NAME_HOT];

	return &table->summaries[spt_index_or_zero(name >> SPT_NAME_SHIFT, table->nr_summaries)];
}

/* That of the entry at @pos. */
static __always_inline const struct spt_summary *spt_log_peek(const struct spt_log *log,
							      const u8 *pos)
{
	return spt_log_summary(log, spt_log_name(pos));
}

/* For each enum spt_transfer of a near branch, a bit for each enum spt_count that it adds to. */
extern const u16 spt_transfer_counts[SPT_FLOW_RETURN + 1];

static inline u16 spt_insn_counts(struct spt_block_insn insn)
{
	return spt_transfer_counts[insn.transfer] | insn.loads << SPT_COUNT_LOADS |
	       insn.stores << SPT_COUNT_STORES;
}

/* Instruction @i of @slice, as it retired. */
static inline struct spt_block_insn spt_slice_insn(const struct spt_slice *slice,
						   unsigned int i)
{
	struct spt_block_insn insn = slice->insns[i];

	if (slice->side && i == slice->nr - 1)
		insn.transfer ^= SPT_FLOW_TAKEN ^ SPT_FLOW_NOT_TAKEN;
	return insn;
}

static inline u64 spt_slice_ip(const struct spt_slice *slice, unsigned int i)
{
	return slice->ip + slice->insns[i].offset;
}

/* Where instruction @i led. */
static inline u64 spt_slice_next(const struct spt_slice *slice, unsigned int i)
{
	return i + 1 < slice->nr ? spt_slice_ip(slice, i + 1) : slice->next;
}

/* All of the slice of @exit but its @time, and the @next of an indirect one. */
static __always_inline void spt_log_slice(const struct spt_log *log,
					  const struct spt_summary *exit,
					  struct spt_slice *slice)
{
	slice->insns = log->tables[exit->tier].insns + exit->insns;
	slice->ip = exit->ip;
	slice->next = exit->target;
	slice->nr = exit->nr_insns;
	slice->side = exit->side;
	slice->traced = exit->traced;
}

/* What entry @index of @log->ring stands for, if that has not been overwritten. */
static inline void spt_log_read_ring(const struct spt_log *log, u32 index,
				     struct spt_slice *slice)
{
	u32 slot = index % SPT_RING_SLOTS;
	const struct spt_summary *exit = spt_log_summary(log, READ_ONCE(log->ring->names[slot]));

	spt_log_slice(log, exit, slice);
	slice->time = 0;
	if (exit->indirect)
		slice->next = READ_ONCE(log->ring->targets[slot]);
}

/**
 * spt_log_read() - take one entry from a log whose exits all have summaries
 * @log: the log
 * @pos: an entry before @log->end; moves past it
 * @slice: gets what the entry stands for
 *
 * Return: the summary of its exit, or NULL if the entry runs past the end of the log.
 */
static __always_inline const struct spt_summary *
spt_log_read(const struct spt_log *log, const u8 **pos, struct spt_slice *slice)
{
	const struct spt_summary *exit = spt_log_peek(log, *pos);
	const u8 *end = *pos + SPT_LOG_ENTRY_MIN + exit->extra;

	if (end > log->end)
		return NULL;
	*pos = end;

	spt_log_slice(log, exit, slice);
	slice->time = exit->timed ? spt_log_load(end - (1 + exit->has_target) * sizeof(u64)) : 0;
	if (exit->has_target)
		slice->next = spt_log_load(end - sizeof(u64));
	else if (exit->indirect)
		slice->next = end < log->end ? spt_log_peek(log, end)->ip : log->last_target;
	return exit;
}

u64 spt_branches_pack(u8 transfers);
u64 spt_counts_pack(const struct spt_summary *exit);
bool spt_flow_drain(struct spt_flow *flow, const struct spt_log *log);
bool spt_sink_drain_syscall(struct spt_sink *sink, const struct spt_log *log, u64 tsc);
bool spt_flow_drain_syscall(struct spt_flow *flow, const struct spt_log *log, u64 tsc);

#endif /* SOFTPT_FLOW_LOG_H */
