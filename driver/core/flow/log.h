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

/* The limits of one block. */
#define SPT_MAX_INSNS		120
#define SPT_MAX_SAMPLED_INSNS	64	/* where a log may be sampled or replayed */
#define SPT_MAX_SIDES		16	/* conditional branches, and returns on the path */
#define SPT_MAX_EXITS		(SPT_MAX_SIDES + 1)
#define SPT_MAX_OPEN_CALLS	2	/* that have not returned on the path */

/*
 * A log entry is an exit's name, then maybe padding, then maybe a time, then maybe a
 * target. Without address filters no target is needed: the next entry implies it.
 * Padding makes an entry that is slow to drain use up more of the log.
 */
#define SPT_LOG_ENTRY_MIN	4
#define SPT_LOG_ENTRY_FULL	20	/* with a time and a target */
#define SPT_LOG_ENTRY_MAX	124	/* the most that an 8-bit displacement covers */

/* An exit's name is the offset of its word in &spt_log.words. */
#define SPT_LOG_NAME(index)	((index) * sizeof(u64))

/*
 * A ring can stand in for the log. Only exits with a wanted kind of branch write to it. It has
 * eight bytes for each of so many names, and then as many targets, for the indirect exits.
 */
#define SPT_RING_SLOTS		256
#define SPT_RING_TARGETS	(SPT_RING_SLOTS * sizeof(u64))
#define SPT_RING_SIZE		(2 * SPT_RING_TARGETS)

#define SPT_CACHE_LINE		64
/* Fetching so many lines in order takes no longer than fetching one at random. */
#define SPT_LOG_STREAM_RATIO	3

/* One instruction of a block, at @offset from the block's IP. */
struct spt_block_insn {
	s32 offset;
	struct spt_retired insn;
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
 * struct spt_exit - a way out of a block, with a summary of the way there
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
 * @edge: instead, what the translator knows an indirect one by
 * @counts: the counts of the instructions
 * @traced: the block lies inside the address filters of a trace
 * @timed: its log entry has a time
 * @has_target: its log entry has a target
 * @side: the last instruction is a conditional branch that left the path
 * @indirect: it has no @target
 * @syscall: there is a SYSCALL at @target, which the exit jumps to
 * @cold: the translator had no profile of the block
 * @open_len: for each of @open, its length and perhaps SPT_OPEN_CALL_IS_LAST; or 0
 * @hits: how much of the log it was seen to stand for, for that profile
 *
 * An exit of all zeroes does nothing, so a reader can mask an index, not check it.
 */
struct spt_exit {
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
	union {
		u64 target;
		u32 edge;
	};
	u8 counts[SPT_NR_COUNTS];
	u8 traced : 1;
	u8 timed : 1;
	u8 has_target : 1;
	u8 side : 1;
	u8 indirect : 1;
	u8 syscall : 1;
	u8 cold : 1;
	u8 open_len[SPT_MAX_OPEN_CALLS];
	u32 hits;
};

_Static_assert(sizeof(struct spt_exit) == SPT_CACHE_LINE, "a drain fetches one line for an exit");

/**
 * struct spt_log_reader - the entries that are yet to be read
 * @pos: the next one
 * @end: where they end
 * @exits: the array of struct spt_exit
 * @mask: turns any entry into the name of an element of @exits
 */
struct spt_log_reader {
	const u8 *pos;
	const u8 *end;
	const u8 *exits;
	u32 mask;
};

/**
 * struct spt_stretch - the instructions that retired in one pass through a block
 * @insns: those of the block
 * @ip: of the block
 * @next: where the thread went on
 * @time: of the last instruction, or 0. All before it happened earlier, perhaps before
 *	a clock reading of the program's.
 * @nr: how many of @insns
 * @side: the last is a conditional branch that went the other way than @insns says
 * @traced: the block lies inside the address filters of a trace
 */
struct spt_stretch {
	const struct spt_block_insn *insns;
	u64 ip;
	u64 next;
	u64 time;
	unsigned int nr;
	bool side;
	bool traced;
};

/**
 * struct spt_log - all that a thread retired in one stay in a code cache
 * @entries: the exits that it took
 * @words: NULL, or for each exit all that the sinks need of most, in eight bytes: with
 *	@packets its string, else its counts and its kinds of branch
 * @insns: the array that &spt_exit.insns indexes
 * @last_target: where the last entry led, if it is an indirect exit
 * @resumed: if the stay began in mid-block, the instructions before that point. The
 *	first entry, or else @tail, includes them, but they were reported earlier.
 * @tail: what retired after the last entry. Its @next is always set.
 * @tally: instead of any entries, a sum of one count
 * @ring: NULL, or beside @tally, the last exits that have a wanted kind of branch
 * @nr_ring: how many there were; the first had slot 0
 * @tallied: which enum spt_count that is
 * @packets: the exits have summaries for the encoder.
 */
struct spt_log {
	struct spt_log_reader entries;
	const u8 *words;
	const struct spt_block_insn *insns;
	u64 last_target;
	struct spt_stretch resumed;
	struct spt_stretch tail;
	u64 tally;
	const u8 *ring;
	u32 nr_ring;
	u8 tallied;
	bool packets;
};

/* The exit that the entry at @reader->pos names. */
static __always_inline const struct spt_exit *spt_log_peek(const struct spt_log_reader *reader)
{
	size_t name = READ_ONCE(*(const u32 *)reader->pos) & reader->mask;

	return (const void *)(reader->exits + name * (sizeof(struct spt_exit) / SPT_LOG_NAME(1)));
}

/* Its word, from &spt_log.words. */
static __always_inline u64 spt_log_peek_word(const struct spt_log_reader *reader, const u8 *words)
{
	return *(const u64 *)(words + (READ_ONCE(*(const u32 *)reader->pos) & reader->mask));
}

static __always_inline u64 spt_log_load(const u8 *pos)
{
	u64 value;

	__builtin_memcpy(&value, pos, sizeof(value));
	return value;
}

/* A conditional branch that went the other way. */
static inline struct spt_retired spt_other_way(struct spt_retired insn)
{
	insn.transfer ^= SPT_FLOW_TAKEN ^ SPT_FLOW_NOT_TAKEN;
	insn.counts ^= BIT(SPT_COUNT_TAKEN);
	return insn;
}

/* Instruction @i of @stretch, as it retired. */
static inline struct spt_retired spt_stretch_insn(const struct spt_stretch *stretch, unsigned int i)
{
	struct spt_retired insn = stretch->insns[i].insn;

	return stretch->side && i == stretch->nr - 1 ? spt_other_way(insn) : insn;
}

static inline u64 spt_stretch_ip(const struct spt_stretch *stretch, unsigned int i)
{
	return stretch->ip + stretch->insns[i].offset;
}

/* All of @exit's stretch but its @next and its @time. */
static __always_inline void spt_log_stretch(const struct spt_log *log, const struct spt_exit *exit,
					    struct spt_stretch *stretch)
{
	stretch->insns = log->insns + exit->insns;
	stretch->ip = exit->ip;
	stretch->nr = exit->nr_insns;
	stretch->side = exit->side;
	stretch->traced = exit->traced;
}

/* What entry @index of @log->ring stands for, if that has not been overwritten. */
static inline void spt_log_read_ring(const struct spt_log *log, u32 index,
				     struct spt_stretch *stretch)
{
	struct spt_log_reader reader = log->entries;
	const struct spt_exit *exit;

	reader.pos = log->ring + index % SPT_RING_SLOTS * sizeof(u64);
	exit = spt_log_peek(&reader);
	spt_log_stretch(log, exit, stretch);
	stretch->time = 0;
	stretch->next = exit->indirect ? spt_log_load(reader.pos + SPT_RING_TARGETS) : exit->target;
}

/**
 * spt_log_read() - take one entry from a log
 * @log: the log
 * @reader: a copy of @log->entries that has not reached its end; moves past the entry
 * @stretch: gets what the entry stands for
 *
 * Context: Any.
 * Return: the exit that the entry names, or NULL if it runs past the end of the log.
 */
static __always_inline const struct spt_exit *
spt_log_read(const struct spt_log *log, struct spt_log_reader *reader, struct spt_stretch *stretch)
{
	const struct spt_exit *exit = spt_log_peek(reader);
	const u8 *end = reader->pos + SPT_LOG_ENTRY_MIN + exit->extra;

	if (end > reader->end)
		return NULL;
	reader->pos = end;

	spt_log_stretch(log, exit, stretch);
	stretch->time = exit->timed ? spt_log_load(end - (1 + exit->has_target) * sizeof(u64)) : 0;
	if (exit->has_target)
		stretch->next = spt_log_load(end - sizeof(u64));
	else if (!exit->indirect)
		stretch->next = exit->target;
	else
		stretch->next = end < reader->end ? spt_log_peek(reader)->ip : log->last_target;
	return exit;
}

u64 spt_branches_pack(u8 transfers);
u64 spt_counts_pack(const struct spt_exit *exit);
bool spt_flow_drain(struct spt_flow *flow, const struct spt_log *log);

#endif /* SOFTPT_FLOW_LOG_H */
