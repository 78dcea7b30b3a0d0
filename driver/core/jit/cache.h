/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A code cache: the translated code of one process, for one configuration. This is all that a
 * host sees of the translator. Documentation/translate.rst explains the design.
 *
 * Any number of threads run the code at once. Each has a context (slots, a log and a guard
 * page), which the code reaches through GS. The host sets the thread's GS base to
 * &spt_context.base after spt_cache_enter() and spt_cache_continue(). At spt_cache_leave() it puts
 * the program's base back, if it still finds the context's there: code that goes to a SYSCALL
 * has done so itself.
 *
 * Readers take no lock and bounded time, and may run on many CPUs beside one writer. A thread
 * is a reader from spt_cache_enter() until spt_cache_leave(). The host runs one writer at a time.
 * While there are readers, a writer only appends and publishes. It calls spt_host_stop_readers()
 * before it does anything else.
 */
#ifndef SOFTPT_JIT_CACHE_H
#define SOFTPT_JIT_CACHE_H

#include "state.h"

/* A context in the program's address space: a page of slots, the log, and a guard page. */
#define SPT_LOG_OFFSET		0x1000
#define SPT_LOG_SIZE		0x10000
#define SPT_CONTEXT_DATA_SIZE	(SPT_LOG_OFFSET + SPT_LOG_SIZE)
#define SPT_CONTEXT_SIZE	(SPT_CONTEXT_DATA_SIZE + 0x1000)

/* The cache's own area, which the program can read and execute. */
#define SPT_CACHE_ALIGN		0x40000
#define SPT_MIN_CACHE_SIZE	0x60000
#define SPT_MAX_CACHE_SIZE	0x40000000

#define SPT_MAX_SEGMENTS	255
/* The most code that spt_host_read() is asked for. */
#define SPT_MAX_READ		256
/* The longest that spt_cache_leave() and spt_cache_enter() take together, for any log. */
#define SPT_MAX_LEAVE_NS	55000
/* As many as there are debug registers. */
#define SPT_MAX_BREAKPOINTS	4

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
 * @mode: the format of the log, which only config.c interprets
 * @time: an enum spt_log_time
 * @tally: the enum spt_count that a tally adds up
 * @retcomp: the encoder compresses returns
 * @has_watchpoint: a watchpoint covers reads, so no load may be added or repeated
 * @countdown: one more than the enum spt_count that the code stops for, if just one is sampled
 * @ring: with a tally, a bit for each enum spt_transfer that makes an exit write to the ring
 * @branch_stacks: from the demand
 * @call_stacks: likewise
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
	u8 branch_stacks : 4;
	u8 call_stacks : 4;
};

/**
 * struct spt_context - what one running thread needs besides the cache
 * @base: its address in the program; page-aligned, at any distance from the cache
 * @data: the host's alias of its first SPT_CONTEXT_DATA_SIZE bytes, which the program can write
 * @run: private
 *
 * The host sets the first two and zeroes the rest. A context serves one cache, and keeps nothing of
 * a thread between spt_cache_leave() and spt_cache_enter().
 */
struct spt_context {
	u64 base;
	void *data;
	struct spt_run run;
};

/**
 * struct spt_position - where a thread last left a cache
 * @ip: the program's address that the rest is about
 * @block: a reference to a block
 * @index: an instruction or an edge of that block
 * @reason: an enum spt_stop_reason
 *
 * The host keeps it with the thread. It is a hint that is checked against the tables, so it may
 * be all zeroes, or from another cache.
 */
struct spt_position {
	u64 ip;
	u32 block;
	u8 index;
	u8 reason;
};

/**
 * struct spt_cache - one code cache
 * @base: of its area in the program; a multiple of SPT_CACHE_ALIGN
 * @size: of that area; from SPT_MIN_CACHE_SIZE to SPT_MAX_CACHE_SIZE
 * @has_wrgsbase: the program may use WRGSBASE. If not, each SYSCALL runs in place.
 * @config: from spt_cache_init() or spt_cache_reset()
 * @nr_translated: blocks that were ever made
 * @nr_copied: instructions that were ever copied
 * @extent: spt_host_map() has been asked for nothing beyond this offset
 * @format: this and the rest are private; see state.h
 * @tiers: by enum spt_tier_id
 * @chunks: a struct spt_chunk for each part of the area that has memory
 * @lookup: the tables that indirect branches go through
 * @window: what can be drained in time
 * @all_detached: no block has been made or attached since spt_cache_detach()
 * @scratch: the writer's working space
 * @profile: how the program's branches go
 *
 * The host sets the first three and zeroes the rest before spt_cache_init().
 */
struct spt_cache {
	u64 base;
	size_t size;
	bool has_wrgsbase;
	struct spt_cache_config config;
	u64 nr_translated;
	u64 nr_copied;
	size_t extent;

	struct spt_format format;
	struct spt_tier tiers[SPT_NR_TIERS];
	struct spt_array chunks;
	struct spt_lookup lookup;
	struct spt_window window;
	bool all_detached;
	struct spt_scratch *scratch;
	struct spt_profile profile;
};

/**
 * struct spt_origin - where some code was read from
 * @unstable: a byte of it can change with no call to spt_cache_invalidate()
 * @segment: from 1 on, a mapping of a file, which moves as a whole from one process to the next;
 *	0 for code that cannot move
 */
struct spt_origin {
	bool unstable;
	u8 segment;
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

enum spt_leave_result {
	SPT_LEFT_INSIDE,	/* the registers are native again */
	SPT_LEFT_FOR_SYSCALL,	/* they already were; see struct spt_syscall_site */
	SPT_LEFT_CORRUPT,	/* the program wrecked the cache; some of its way is unknown */
};

/* The thread jumped out to the two-byte SYSCALL at @ip, and may have executed it. */
struct spt_syscall_site {
	u64 ip;
	u64 sp;
};

/* The host provides these. Only writers call them, and they must call no writer in turn. */

/*
 * Like realloc(): no @memory allocates, and no @new_size frees. New bytes are zero. Returns NULL,
 * and leaves @memory as it is, if the cache has reached its bound.
 */
void *spt_host_resize(struct spt_cache *cache, void *memory, size_t old_size, size_t new_size);

/*
 * Give the program whole, zeroed pages at @offset in the area, where it had none. Returns a
 * writable alias of them that lasts until spt_cache_destroy(), or NULL at the bound.
 */
u8 *spt_host_map(struct spt_cache *cache, size_t offset, size_t size);

/* Have all readers leave, and keep them out until the writer's present call returns. */
void spt_host_stop_readers(struct spt_cache *cache);

/* Copy up to @size bytes of executable code, all of one segment. Returns how many there were. */
size_t spt_host_read(struct spt_cache *cache, u64 ip, u8 *bytes, size_t size,
		     struct spt_origin *origin);

/* The eight bytes at any @address, as a hint, or 0. Must not fault a page in. */
u64 spt_host_peek(struct spt_cache *cache, u64 address);

/* These need no cache. */
void spt_cache_config_init(struct spt_cache_config *config, const struct spt_demand *demand,
			   bool has_watchpoint);
u32 spt_cache_window(const struct spt_cache_config *config, const struct spt_demand *demand);

/* Writers. */
int spt_cache_init(struct spt_cache *cache, const struct spt_cache_config *config);
void spt_cache_destroy(struct spt_cache *cache);
void spt_cache_reset(struct spt_cache *cache, const struct spt_cache_config *config);
int spt_cache_translate(struct spt_cache *cache, u64 ip, struct spt_position *position);
void spt_cache_invalidate(struct spt_cache *cache, u64 first, u64 last);
void spt_cache_relocate(struct spt_cache *cache, u64 base, size_t size);
void spt_cache_detach(struct spt_cache *cache);
void spt_cache_attach(struct spt_cache *cache, u8 segment, s64 delta);

/* Readers. */
bool spt_cache_knows(const struct spt_cache *cache, u64 ip, const struct spt_position *position);
enum spt_enter_result spt_cache_enter(struct spt_cache *cache, struct spt_context *context,
				      struct spt_regs *regs, struct spt_position *position,
				      const struct spt_demand *demand, u32 window);
bool spt_cache_continue(struct spt_cache *cache, struct spt_context *context,
			struct spt_regs *regs, u64 time);
enum spt_leave_result spt_cache_leave(struct spt_cache *cache, struct spt_context *context,
				      struct spt_regs *regs, enum spt_leave_cause cause,
				      struct spt_flow *flow, struct spt_syscall_site *site,
				      struct spt_position *position);
bool spt_cache_log_full(const struct spt_cache *cache, const struct spt_context *context,
			u64 address, u64 r11);
u64 spt_cache_rep_string(const struct spt_cache *cache, const struct spt_insn *insn,
			 unsigned int *len);

static inline bool spt_cache_contains(const struct spt_cache *cache, u64 ip)
{
	return ip - cache->base < READ_ONCE(cache->extent);
}

/* Does the instruction at @ip have to run in place, so that a breakpoint sees it? */
static inline bool spt_config_breaks_at(const struct spt_cache_config *config, u64 ip)
{
	unsigned int i;

	for (i = 0; i < SPT_MAX_BREAKPOINTS && config->breakpoints[i]; i++)
		if (config->breakpoints[i] == ip)
			return true;
	return false;
}

#endif /* SOFTPT_JIT_CACHE_H */
