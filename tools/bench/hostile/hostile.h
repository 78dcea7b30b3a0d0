/* SPDX-License-Identifier: GPL-2.0 */
/* A code cache that never runs, and logs for it that are forged to be slow to drain. */
#ifndef SOFTPT_BENCH_HOSTILE_H
#define SOFTPT_BENCH_HOSTILE_H

#include "host/host.h"
#include "jit/block.h"

/* Exits of one kind take the same branches in the drain. */
#define NR_KINDS	64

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

/* forge.c */
u64 forge_sort_exits(void);
void forge_log(struct attack attack);

#endif /* SOFTPT_BENCH_HOSTILE_H */
