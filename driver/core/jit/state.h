/* SPDX-License-Identifier: GPL-2.0 */
/* The private parts of a cache and of a context. They are here so that a host can embed both. */
#ifndef SOFTPT_JIT_STATE_H
#define SOFTPT_JIT_STATE_H

#include "../flow/log.h"

/*
 * An array that grows at its end. Readers use only the first @published items, which are
 * complete. It moves only while they are stopped.
 */
struct spt_array {
	void *items;
	u32 nr;
	u32 published;
	u32 capacity;
	u32 item_size;
};

/* The newest pool: its offset or 0, the edge of its first INT3, and its constants in use. */
struct spt_pool {
	u32 code;
	u32 first_edge;
	u32 nr_constants;
};

/**
 * struct spt_tier - the cold code of a cache, or its hot code
 * @blocks: struct spt_block
 * @edges: struct spt_edge
 * @exits: struct spt_exit
 * @words: see &struct spt_exit_table
 * @summaries: likewise
 * @insns: struct spt_block_insn
 * @fragments: struct spt_fragment, in the order of their code
 * @marks: struct spt_mark
 * @spans: struct spt_page_span
 * @relocs: struct spt_reloc
 * @block_hash: see block.c
 * @page_hash: for each hash of a page, the index of a span
 * @pool: see asm.c
 * @code_used: offset in the area of the next byte of code
 * @code_end: and of the end of its chunk
 * @nr_dead: blocks that are no longer valid
 * @nr_slow: exits that have no packet string, apart from those to system calls
 *
 * Each has its own tables and code, so the hot tier can be emptied alone. The first block, edge,
 * exit, word, summary and span are all zeroes, and an index of 0 means none.
 */
struct spt_tier {
	struct spt_array blocks, edges, exits, words, summaries, insns, fragments, marks;
	struct spt_array spans, relocs, block_hash, page_hash;
	struct spt_pool pool;
	u32 code_used;
	u32 code_end;
	u32 nr_dead;
	u32 nr_slow;
};

struct spt_format_ops;

/**
 * struct spt_format - what a configuration means for the code and its log; see format.h
 * @ops: how exits are recorded
 * @entry_ns: the most that draining SPT_LOG_ENTRY_MIN bytes takes, with the exit at hand
 * @max_insns: in a block
 * @borrowed: a bit for each register that stays in its slot from block to block
 * @packets: the encoder reads the log
 * @sees_all: blocks outside the address filters leave a record too
 * @has_words: each exit has a word
 * @has_tips: the entry after an indirect branch has to supply its TIP
 * @may_skim: all that cold code needs to know of a plain instruction is its length
 * @is_tally: SPT_LOG_REG holds a count, and there is no log
 */
struct spt_format {
	const struct spt_format_ops *ops;
	u16 entry_ns;
	u8 max_insns;
	u8 borrowed;
	bool packets;
	bool sees_all;
	bool has_words;
	bool has_tips;
	bool may_skim;
	bool is_tally;
};

#define SPT_MAX_REGIONS		15
#define SPT_MAX_SUBTABLES	256

/**
 * struct spt_lookup - see lookup.c
 * @routine: offset of the code that cold blocks jump to
 * @search: offset of its part that searches the hash table
 * @jump_table: offset of the table for hot targets, or 0
 * @heads: a u16 for each slot of that table: the index of the first of its @entries
 * @entries: struct spt_lookup_entry
 * @nr_regions: how many of @regions
 * @regions: those that have their own view of the jump table, from view 1 on
 * @nr_subtables: in the hash table; a power of two
 * @subtables: the chunk of each, and how many of its slots are in use
 */
struct spt_lookup {
	u32 routine;
	u32 search;
	u32 jump_table;
	struct spt_array heads, entries;
	u32 nr_regions;
	u32 regions[SPT_MAX_REGIONS];
	u32 nr_subtables;
	struct {
		u16 chunk;
		u16 used;
	} subtables[SPT_MAX_SUBTABLES];
};

/**
 * struct spt_window - how much log can be drained within the bound on time
 * @size: in bytes
 * @syscall: the part of it that takes as long to drain as a system call takes to report
 * @exits: @size is valid for up to so many exits in each tier
 * @slow: and so many in all that have no packet string
 */
struct spt_window {
	u32 size;
	u32 syscall;
	u32 exits[SPT_NR_TIERS];
	u32 slow;
};

/**
 * struct spt_profile - see profile.c
 * @biases: struct spt_bias; empty until the first promotion
 * @rebuilt_at: what @work was when the hot tier was last emptied
 * @round: how often that has happened
 * @counting: the hot tier keeps a tally, and counts its exits instead of being laid out by them
 * @due: a promotion would pay off
 * @work: how much the threads have run, in about bytes of log. Readers race to add to it.
 * @cold_work: likewise, the part of that in cold code since the last promotion
 */
struct spt_profile {
	struct spt_array biases;
	u64 rebuilt_at;
	u32 round;
	bool counting;
	bool due;
	u64 work;
	u64 cold_work;
};

struct spt_scratch;

/* Why a thread left a cache, as far as the next entry or translation has to know. */
enum spt_stop_reason {
	SPT_STOP_NONE,
	SPT_STOP_RESUMABLE,	/* it can go on at an instruction in the middle of a block */
	SPT_STOP_EDGE,		/* it took an edge that is not linked */
	SPT_STOP_LOOKUP,	/* the lookup at the end of a block failed */
	SPT_STOP_CHANGED,	/* a block found its original changed */
	SPT_STOP_BAD_BRANCH,	/* a branch has to run in place, to fault there */
};

/* System calls that one run can go on after. */
#define SPT_MAX_SYSCALLS	64

/**
 * struct spt_deferred_syscall - one that spt_cache_continue() has put off reporting
 * @ip: of the SYSCALL
 * @log_start: SPT_LOG_REG at the start of the code that led to it
 * @log_end: and at the call
 * @time: when it returned
 */
struct spt_deferred_syscall {
	u64 ip;
	u64 log_start;
	u64 log_end;
	u64 time;
};

/**
 * struct spt_run - what a context keeps from spt_cache_enter() to spt_cache_leave()
 * @log_start: SPT_LOG_REG at the last spt_cache_enter() or spt_cache_continue()
 * @resumed_block: a reference to the block that was entered
 * @resumed_at: its instructions that were reported before that
 * @nr_syscalls: how many of @syscalls
 * @round: the &spt_profile.round that the context's exit counters are from
 * @next_counter: the first of those that is yet to be collected
 * @work: not yet added to &spt_profile.work
 * @syscalls: the oldest first
 */
struct spt_run {
	u64 log_start;
	u32 resumed_block;
	u32 resumed_at;
	u32 nr_syscalls;
	u32 round;
	u32 next_counter;
	u64 work;
	struct spt_deferred_syscall syscalls[SPT_MAX_SYSCALLS];
};

#endif /* SOFTPT_JIT_STATE_H */
