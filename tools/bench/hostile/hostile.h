/* SPDX-License-Identifier: GPL-2.0 */
/* A code cache that never runs, and logs for it that are forged to be slow to drain. */
#ifndef SOFTPT_BENCH_HOSTILE_H
#define SOFTPT_BENCH_HOSTILE_H

#include "host/inspect.h"

/* Exits of one kind take the same branches in the drain. */
#define NR_KINDS	64

/* Beside packet strings, these kinds of entry name no exit. A drain may stop at the last. */
enum { KIND_TARGET = 32, KIND_HIGH_TARGET, KIND_BEYOND_TABLE };

struct attack {
	u64 kinds;			/* a bit for each kind of exit to use */
	unsigned int wrong_targets;	/* of two logged targets, how many no entry follows */
};

/* cache.c */
extern struct host host;
extern struct host_thread thread;
static struct spt_cache *const cache = &host.cache;
extern const struct spt_ranges eight_filters;

u64 random_below(u64 bound);
void cache_build(const struct spt_cache_config *config, unsigned int nr_blocks);
void cache_free(void);

static inline const struct spt_summary *summary_at(const struct spt_tier *tier, u32 index)
{
	return (const struct spt_summary *)tier->summaries.items + index;
}

/* forge.c */
u64 forge_sort_exits(void);
void forge_log(struct attack attack);

#endif /* SOFTPT_BENCH_HOSTILE_H */
