/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A code cache: copies of a program's code that log the way they take. Pure.
 * Documentation/translate.rst explains it.
 *
 * A cache serves one thread at a time and keeps none of that thread's state
 * between spt_cache_leave() and spt_cache_enter(). The caller serializes all calls for
 * one cache; nothing here takes a lock.
 */
#ifndef SOFTPT_JIT_CACHE_H
#define SOFTPT_JIT_CACHE_H

#include "../flow/log.h"

/* The layout in the program's address space. It can write all below the table. */
#define SPT_SLOTS_OFFSET	0
#define SPT_LOG_OFFSET		0x1000
#define SPT_LOG_SIZE		0x10000
#define SPT_GUARD_OFFSET	(SPT_LOG_OFFSET + SPT_LOG_SIZE)
#define SPT_RING_OFFSET		(SPT_GUARD_OFFSET - SPT_RING_SIZE)
#define SPT_TABLE_OFFSET	0x20000
#define SPT_TABLE_SIZE		0x20000
#define SPT_CODE_OFFSET		(SPT_TABLE_OFFSET + SPT_TABLE_SIZE)
#define SPT_CHUNK_SIZE		0x10000
#define SPT_CACHE_ALIGN		SPT_TABLE_SIZE

/* The most code that spt_host_read() is asked for. */
#define SPT_MAX_READ		128

/* The longest that spt_cache_leave() and spt_cache_enter() take together, for any log. */
#define SPT_MAX_LEAVE_NS	55000

/* System calls that one stay in a cache can go on after. */
#define SPT_MAX_SYSCALLS	24
/* As much log as takes longer to drain than one of them takes to report. */
#define SPT_SYSCALL_LOG		1024
/* As many as there are debug registers. */
#define SPT_MAX_BREAKPOINTS	4

/* What an exit from a block records. */
enum spt_log_mode {
	SPT_LOG_ALL,		/* its name */
	SPT_LOG_TALLY,		/* it adds one kind of count to a register; see also the ring */
	SPT_LOG_TRACED,		/* what the encoder needs; nothing outside the filters */
	SPT_LOG_TRACED_AND_ALL,	/* what the encoder needs, and its name outside the filters */
	SPT_LOG_STRINGS,	/* its name, for an encoder that copies prepared packets */
};

/* Which entries have a time. */
enum spt_log_time {
	SPT_TIME_NEVER,
	SPT_TIME_COARSE,	/* at system calls, and where the program reads the TSC */
	SPT_TIME_FINE,		/* and at every exit inside the filters */
};

/**
 * struct spt_cache_config - what the generated code records; memcmp() compares
 * @ranges: the address filters, in the modes that serve the encoder
 * @breakpoints: addresses of hardware breakpoints, whose instructions run in place; or 0
 * @tag: from the demand
 * @mode: an enum spt_log_mode
 * @time: an enum spt_log_time
 * @tally: the enum spt_count of SPT_LOG_TALLY
 * @retcomp: the encoder compresses returns
 * @has_watchpoint: a watchpoint covers reads, so no load may be added or repeated
 * @countdown: one more than the enum spt_count that the code stops for, if just one is sampled
 * @ring: with a tally, a bit for each enum spt_transfer that makes an exit write to the ring
 * @replayed: some sink takes the log instruction by instruction
 * @branch_stacks: from the demand
 * @call_stacks: likewise
 * @zero: padding
 */
struct spt_cache_config {
	struct spt_ranges ranges;
	u64 breakpoints[SPT_MAX_BREAKPOINTS];
	u64 tag;
	u8 mode;
	u8 time;
	u8 tally;
	bool retcomp;
	bool has_watchpoint;
	u8 countdown;
	u8 ring;
	u8 replayed : 1;
	u8 branch_stacks : 2;
	u8 call_stacks : 2;
	u8 zero : 3;
};

/**
 * struct spt_slots - the generated code's variables; untrusted
 * @reg: the program's value of a register that is borrowed
 * @log: the log pointer or the tally, while the program has R11
 * @countdown: see countdown.c
 * @sp: the stack pointer at @syscall
 * @syscall: one more than the index of the exit that went to a system call, or 0
 * @indirect: the index of the edge of the last lookup
 */
struct spt_slots {
	u64 reg[SPT_NR_REGS];
	u64 log;
	s64 countdown;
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

/**
 * struct spt_syscall_made - a system call that spt_cache_continue() has put off reporting
 * @ip: of the SYSCALL
 * @log_start: the log pointer at the start of the code that led to it
 * @log_end: and at the call
 * @time: when it returned
 */
struct spt_syscall_made {
	u64 ip;
	u64 log_start;
	u64 log_end;
	u64 time;
};

/**
 * struct spt_run - what one stay of a thread in the cache leaves for the next call
 * @log_start: the log pointer at the last spt_cache_enter() or spt_cache_continue()
 * @budget: from spt_cache_set_budget()
 * @skip: instructions of the first block that were reported before that entry
 * @changed: a block found its original changed, from the instruction at @changed_ip on
 * @changed_ip: see @changed
 * @in_place: a branch that has to run in place the next time, to fault there
 * @resume: the place inside a block where the last thread was interrupted
 * @miss: the branch that last trapped for want of a link to its target
 * @nr_syscalls: how many of @syscalls there were since spt_cache_enter()
 * @syscalls: the oldest first
 */
struct spt_run {
	u64 log_start;
	u64 budget;
	u32 skip;
	bool changed;
	u64 changed_ip;
	u64 in_place;
	struct {
		u64 ip;
		u32 block;
		u32 index;
	} resume;
	struct {
		u64 ip;
		u32 edge;
		u8 lane;
	} miss;
	u32 nr_syscalls;
	struct spt_syscall_made syscalls[SPT_MAX_SYSCALLS];
};

/**
 * struct spt_profile - when to translate again along the ways that branches were seen to go
 * @logged: bytes of log that the branches' biases were learnt from
 * @logged_before: how many of them came before the present code
 * @logged_cold: how many of the rest came from code that had no profile
 * @in_cold_code: an interrupt has just found the thread in such code
 * @counts_exits: the present code keeps a tally, and counts each exit in the pages of the log
 */
struct spt_profile {
	u64 logged;
	u64 logged_before;
	u64 logged_cold;
	bool in_cold_code;
	bool counts_exits;
};

/* The newest island: its offset or 0, the edge of its first INT3, and its constants in use. */
struct spt_island {
	u32 code;
	u32 first_edge;
	u32 nr_constants;
};

#define SPT_MAX_REGIONS		15

/* The regions that have a lane of their own for lookups, from lane 1 on. */
struct spt_regions {
	u32 nr;
	u32 region[SPT_MAX_REGIONS];
};

struct spt_scratch;

/**
 * struct spt_cache - one code cache
 * @base: its address in the program; a multiple of SPT_CACHE_ALIGN
 * @slots: the host's view of the slots
 * @log: the host's view of the log
 * @table: the host's view of the table that indirect branches go through
 * @config: set by spt_cache_reset()
 * @chunks: the host's view of each SPT_CHUNK_SIZE of code
 * @blocks: struct spt_block
 * @insns: struct spt_block_insn
 * @marks: struct spt_mark
 * @exits: struct spt_exit
 * @words: for each exit, what &spt_log.words has; unused in modes that need none
 * @hash: for each hash of an address, one more than the index of a block, or 0
 * @edges: struct spt_edge
 * @landings: struct spt_landing
 * @pieces: struct spt_piece, in the order of their code
 * @spans: struct spt_code_span
 * @page_hash: for each hash of a page, one more than the index of a span, or 0
 * @biases: struct spt_bias; no memory until there is a profile
 * @island: see &struct spt_island
 * @regions: see &struct spt_regions
 * @scratch: the translator's working space
 * @code_used: offset of the first free byte of code
 * @max_window: the most log that can be drained in time, whatever it holds
 * @nr_slow: exits that have no string, apart from those to system calls
 * @nr_dead: blocks that are no longer valid
 * @generation: how often it was emptied, for any reason
 * @nr_flushes: how often spt_cache_translate() emptied it
 * @nr_translated: blocks that were ever made
 * @profile: see &struct spt_profile
 * @run: see &struct spt_run
 *
 * The host sets the first four, and zeroes the rest, before spt_cache_init().
 */
struct spt_cache {
	u64 base;
	struct spt_slots *slots;
	u8 *log;
	u64 *table;

	struct spt_cache_config config;
	struct spt_array chunks, blocks, insns, marks, exits, words, hash;
	struct spt_array edges, landings, pieces, spans, page_hash, biases;
	struct spt_island island;
	struct spt_regions regions;
	struct spt_scratch *scratch;
	u32 code_used;
	u32 max_window;
	u32 nr_slow;
	u32 nr_dead;
	u32 generation;
	u64 nr_flushes;
	u64 nr_translated;
	struct spt_profile profile;
	struct spt_run run;
};

enum spt_enter_result {
	SPT_ENTERED,
	SPT_ENTER_UNKNOWN,	/* the instruction needs spt_cache_translate() */
	SPT_ENTER_IN_PLACE,	/* it has to run at its own address */
};

/* What brought a thread that was let into the cache back to the host. */
enum spt_leave_cause {
	SPT_CAUSE_INTERRUPT,	/* an interrupt or a fault */
	SPT_CAUSE_TRAP,		/* an INT3 in the cache, all of which are ours */
	SPT_CAUSE_SYSCALL,	/* a system call, which may have been an exec */
};

enum spt_departure {
	SPT_LEFT_INSIDE,	/* the registers are native again */
	SPT_LEFT_FOR_SYSCALL,	/* they already were; see struct spt_syscall_site */
	SPT_LEFT_ASTRAY,	/* the program wrecked the cache; some of its way is unknown */
};

/* A SYSCALL with no prefix, which is the only kind that an exit leads to. */
#define SPT_SYSCALL_INSN ((struct spt_retired){ \
	.counts = BIT(SPT_COUNT_INSTRUCTIONS), .len = 2, .transfer = SPT_FLOW_KERNEL })

/* The thread jumped out to the two-byte SYSCALL at @ip, and may have executed it. */
struct spt_syscall_site {
	u64 ip;
	u64 sp;
};

/**
 * spt_host_alloc() - provided by the host: allocate a table
 * @cache: that it is for
 * @size: in bytes
 *
 * Context: Under spt_cache_init() or spt_cache_translate().
 * Return: zeroed memory, or NULL if there is none or the cache has reached its bound.
 */
void *spt_host_alloc(struct spt_cache *cache, size_t size);

/**
 * spt_host_free() - provided by the host: free a table
 * @cache: that it was for
 * @memory: from spt_host_alloc()
 * @size: as it was asked for
 *
 * Context: Under spt_cache_translate() or spt_cache_destroy().
 */
void spt_host_free(struct spt_cache *cache, void *memory, size_t size);

/**
 * spt_host_map_chunk() - provided by the host: give the program SPT_CHUNK_SIZE more of code
 * @cache: that it is for
 * @address: where the program is to see it: just after the last chunk
 *
 * Context: Under spt_cache_init() or spt_cache_translate().
 * Return: a writable view, which lasts until spt_cache_destroy(), or NULL.
 */
u8 *spt_host_map_chunk(struct spt_cache *cache, u64 address);

/**
 * spt_host_read() - provided by the host: copy the program's executable code
 * @cache: that it is for
 * @ip: from where
 * @bytes: to where
 * @size: at most SPT_MAX_READ
 * @unstable: set if the bytes can change with no call to spt_cache_invalidate()
 *
 * Context: Under spt_cache_translate().
 * Return: how many bytes there were.
 */
size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size, bool *unstable);

/**
 * spt_host_peek() - provided by the host: read a pointer of the program's, as a hint
 * @cache: that it is for
 * @address: any value
 *
 * Context: Under spt_cache_translate(). Must not fault a page in.
 * Return: the eight bytes at @address, or 0.
 */
u64 spt_host_peek(struct spt_cache *cache, u64 address);

/* config.c */
void spt_cache_config_init(struct spt_cache_config *config, const struct spt_demand *demand,
			   bool has_watchpoint);

/* cache.c */
int spt_cache_init(struct spt_cache *cache, const struct spt_cache_config *config);
void spt_cache_destroy(struct spt_cache *cache);
u32 spt_cache_next_chunk(const struct spt_cache *cache);
void spt_cache_reset(struct spt_cache *cache, const struct spt_cache_config *config);

/* translate.c */
int spt_cache_translate(struct spt_cache *cache, u64 ip);

/* pages.c */
void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last);

/* link.c: to step out of line */
u64 spt_cache_copy_insn(struct spt_cache *cache, const u8 *bytes, unsigned int len);

/* window.c */
u32 spt_cache_window(const struct spt_cache_config *config, const struct spt_demand *demand);
bool spt_cache_log_full(const struct spt_cache *cache, u64 address, u64 r11);

/* state.c */
bool spt_cache_knows(const struct spt_cache *cache, u64 ip);
enum spt_enter_result spt_cache_enter(struct spt_cache *cache, struct spt_regs *regs, u32 window);
bool spt_cache_continue(struct spt_cache *cache, struct spt_regs *regs, u64 time);
enum spt_departure spt_cache_leave(struct spt_cache *cache, struct spt_regs *regs,
				   enum spt_leave_cause cause, struct spt_flow *flow,
				   struct spt_syscall_site *site);

/* Does the instruction at @ip have to run in place, so that a breakpoint sees it? */
static inline bool spt_config_breaks_at(const struct spt_cache_config *config, u64 ip)
{
	unsigned int i;

	for (i = 0; i < SPT_MAX_BREAKPOINTS && config->breakpoints[i]; i++)
		if (config->breakpoints[i] == ip)
			return true;
	return false;
}

/* Before each spt_cache_enter(): have the thread stop short of the next sample of @demand. */
static inline void spt_cache_set_budget(struct spt_cache *cache, const struct spt_demand *demand)
{
	if (cache->config.countdown)
		cache->run.budget = demand->budget[cache->config.countdown - 1];
}

/* Is @ip an address of generated code? */
static inline bool spt_cache_contains(const struct spt_cache *cache, u64 ip)
{
	return ip - (cache->base + SPT_CODE_OFFSET) < cache->code_used;
}

/* Would the next translation empty it? That keeps rewritten code from growing it for ever. */
static inline bool spt_cache_is_mostly_dead(const struct spt_cache *cache)
{
	return cache->nr_dead > 256 && cache->nr_dead > cache->blocks.nr / 2;
}

/* Before another process gets it. The last one could jump to any byte, even of dead code. */
static inline void spt_cache_forget_run(struct spt_cache *cache)
{
	memset(&cache->run, 0, sizeof(cache->run));
}

/* A number that changes whenever the cache is emptied. */
static inline u32 spt_cache_generation(const struct spt_cache *cache)
{
	return cache->generation;
}

#endif /* SOFTPT_JIT_CACHE_H */
