/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A code cache: copies of a program's code that log the way they take. Pure.
 * Documentation/translate.rst explains it.
 *
 * A cache serves one thread at a time and keeps none of that thread's state
 * between spt_cache_leave() and spt_cache_enter(). The caller serializes all calls.
 */
#ifndef SOFTPT_TRANSLATE_CACHE_H
#define SOFTPT_TRANSLATE_CACHE_H

#include "../flow/flow.h"
#include "../flow/ranges.h"

/* The layout in the program's address space. It can write all below the table. */
#define SPT_SLOTS_OFFSET	0
#define SPT_LOG_OFFSET		0x1000
#define SPT_LOG_SIZE		0x10000
#define SPT_GUARD_OFFSET	(SPT_LOG_OFFSET + SPT_LOG_SIZE)
#define SPT_TABLE_OFFSET	0x20000
#define SPT_TABLE_SIZE		0x20000
#define SPT_CODE_OFFSET		(SPT_TABLE_OFFSET + SPT_TABLE_SIZE)
#define SPT_CHUNK_SIZE		0x10000
#define SPT_CACHE_ALIGN		SPT_TABLE_SIZE

#define SPT_NO_TALLY		SPT_NR_COUNTS

/**
 * struct spt_cache_config - what the generated code records
 * @ranges: the address filters, if @trace
 * @trace: log what the encoder needs
 * @retcomp: the encoder compresses returns
 * @time: log the time at system calls and where the program reads the TSC
 * @fine_time: and at every exit from a block
 * @count: log every exit, for counting
 * @tally: or, instead of any log, add up this one enum spt_count in a register;
 *	else SPT_NO_TALLY
 * @watched: a watchpoint covers reads, so no load may be added or repeated
 * @zero: padding, so that memcmp() compares
 */
struct spt_cache_config {
	struct spt_ranges ranges;
	bool trace;
	bool retcomp;
	bool time;
	bool fine_time;
	bool count;
	u8 tally;
	bool watched;
	u8 zero;
};

/**
 * struct spt_slots - the generated code's variables; untrusted
 * @reg: the program's value of a register that is borrowed
 * @log: the log pointer or the tally, while the program has R11
 * @sp: the stack pointer at @syscall
 * @syscall: one more than the index of the exit that went to a system call, or 0
 * @indirect: the index of the last indirect exit
 */
struct spt_slots {
	u64 reg[SPT_NR_REGS];
	u64 log;
	u64 sp;
	u32 syscall;
	u32 indirect;
};

/* An array that grows. Its capacity is a power of two. */
struct spt_array {
	void *items;
	u32 nr;
	u32 capacity;
};

struct spt_workspace;

/**
 * struct spt_cache - one code cache
 * @base: its address in the program; a multiple of SPT_CACHE_ALIGN
 * @slots: the host's view of the slots
 * @log: the host's view of the log
 * @table: the host's view of the table that indirect branches go through
 * @config: set by spt_cache_reset()
 * @chunks: the host's view of each SPT_CHUNK_SIZE of code
 * @blocks: struct spt_block, in the order of their code
 * @steps: struct spt_step
 * @marks: struct spt_mark
 * @exits: struct spt_exit
 * @work: the hash table of blocks, and the translator's scratch space
 * @code_used: offset of the first free byte of code
 * @nr_dead: blocks that are no longer valid
 * @nr_flushes: how often it ran out of space and started afresh
 * @logged: bytes of log that the branches' biases were learnt from
 * @logged_before: how many of them came before the present code
 * @log_start: the log pointer at the last spt_cache_enter()
 * @skip: steps of the first block that were reported before that entry
 * @changed: one more than the index of a block that found its original changed, or 0
 * @in_place: a branch that has to run in place the next time, to fault there
 * @resume: the place inside a block where the last thread was interrupted
 * @miss: the branch that last trapped for want of a link to its target
 *
 * The host sets the first four, and zeroes the rest, before spt_cache_init().
 */
struct spt_cache {
	u64 base;
	struct spt_slots *slots;
	u8 *log;
	u64 *table;

	struct spt_cache_config config;
	struct spt_array chunks, blocks, steps, marks, exits;
	struct spt_workspace *work;
	u32 code_used;
	u32 nr_dead;
	u64 nr_flushes;
	u64 logged;
	u64 logged_before;

	u64 log_start;
	u32 skip;
	u32 changed;
	u64 in_place;
	struct {
		u64 ip;
		u32 block;
		u32 step;
	} resume;
	struct {
		u64 ip;
		u32 exit;
	} miss;
};

/* The host provides these. Only spt_cache_{init,destroy,translate}() call them. */

/* Zeroed memory, or NULL if there is none or the cache has reached its bound. */
void *spt_host_alloc(struct spt_cache *cache, size_t size);
void spt_host_free(struct spt_cache *cache, void *memory, size_t size);

/* Map SPT_CHUNK_SIZE of code at @address and return a writable view, or NULL. */
u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address);

/*
 * Copy up to @size bytes of executable code and return how many. Set @unstable if
 * they can change with no call to spt_cache_invalidate().
 */
size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable);

/* Returns 0 or -ENOMEM. Call spt_cache_destroy() in either case; the host unmaps the chunks. */
int spt_cache_init(struct spt_cache *cache, const struct spt_cache_config *config);
void spt_cache_destroy(struct spt_cache *cache);

/* Forget all code, keep the memory, and generate code for @config from now on. */
void spt_cache_reset(struct spt_cache *cache, const struct spt_cache_config *config);

/* Forget the code that was copied from between @first and @last, inclusive. */
void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last);

/* False if spt_cache_enter() needs spt_cache_translate() for @ip, or would gain by it. */
bool spt_cache_knows(const struct spt_cache *cache, u64 ip);

/* Returns 0, or -EFAULT if there is no code to read at @ip. */
int spt_cache_translate(struct spt_cache *cache, u64 ip);

/*
 * The size of log that can neither yield more than @room bytes of trace nor, for
 * any i, @budget[i] events of enum spt_count i. 0 if even the smallest can.
 */
u32 spt_cache_window(const struct spt_cache_config *config, size_t room, const u64 *budget);

/*
 * Turn native @regs into ones that run in the cache, with @window bytes of log.
 * Changes only the IP and R11. Returns false, and changes nothing, if the next
 * instruction is not translated or has to run in place.
 */
bool spt_cache_enter(struct spt_cache *cache, struct spt_cpu_state *regs, u32 window);

static inline bool spt_cache_contains(const struct spt_cache *cache, u64 ip)
{
	return ip - (cache->base + SPT_CODE_OFFSET) < cache->code_used;
}

/* Is a write fault at @address, with this R11, the log running into its guard? */
bool spt_cache_log_full(const struct spt_cache *cache, u64 address, u64 r11);

enum spt_departure {
	SPT_LEFT_INSIDE,	/* the registers are native again */
	SPT_LEFT_FOR_SYSCALL,	/* they already were; see struct spt_syscall_site */
	SPT_LEFT_ASTRAY,	/* the program wrecked the cache; some of its way is unknown */
};

/* The thread jumped out to the two-byte SYSCALL at @ip, and may have executed it. */
struct spt_syscall_site {
	u64 ip;
	u64 sp;
};

/*
 * Make @regs native and report to @flow all that has retired since
 * spt_cache_enter(). With @trapped, the thread has just executed an INT3 in the
 * cache, all of which are ours. Trusts neither @regs, the slots nor the log.
 */
enum spt_departure spt_cache_leave(struct spt_cache *cache, struct spt_cpu_state *regs,
				   bool trapped, struct spt_flow *flow,
				   struct spt_syscall_site *site);

#endif /* SOFTPT_TRANSLATE_CACHE_H */
