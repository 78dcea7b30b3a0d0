/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One cache, with its memory, its contexts and its area. We keep our own alias of each page that
 * the program has, so nothing that it does to the VMAs can hurt the kernel, and the cache can be
 * put into another area, of this process or the next.
 *
 * Changes need spt_mm.lock. A reader of the gate may look at one that is installed.
 */
#ifndef SOFTPT_MM_MAPPING_H
#define SOFTPT_MM_MAPPING_H

#include "../source/sources.h"
#include "area.h"

enum spt_mapping_state {
	SPT_WITHDRAWN,	/* it has no area, or one that is of no more use */
	SPT_MAPPED,	/* it has a new area, with no pages yet */
	SPT_INSTALLED,	/* threads can run in it, unless the area is broken */
};

/**
 * struct spt_mapping - a cache in an address space
 * @sources: of its code, and through them the process's account and gate
 * @slot: its index in @sources->caches, which points to @cache while there is one
 * @state: an enum spt_mapping_state
 * @nr_contexts: how many of @contexts there are; they are made when all are busy
 * @max_contexts: how many the area has room for
 * @contexts: each with a flag that the thread which has it sets
 * @last_used: the jiffy in which a thread last took a context
 * @area: the VMAs
 * @backings: each struct spt_backing that spt_host_map() has made
 * @cache: the translator's
 */
struct spt_mapping {
	struct spt_sources *sources;
	unsigned int slot;
	u8 state;
	unsigned int nr_contexts;
	unsigned int max_contexts;
	struct spt_pooled_context **contexts;
	unsigned long last_used;
	struct spt_area area;
	struct list_head backings;
	struct spt_cache cache;
};

struct spt_mapping *spt_mapping_alloc(struct spt_sources *sources, unsigned int slot);
void spt_mapping_free(struct spt_mapping *mapping);
int spt_mapping_install(struct spt_mapping *mapping, const struct spt_cache_config *config);
void spt_mapping_withdraw(struct spt_mapping *mapping);
void spt_mapping_release(struct spt_mapping *mapping);
bool spt_mapping_is_pinned(const struct spt_mapping *mapping);

/* contexts.c */
struct spt_context *spt_context_get(struct spt_mapping *mapping);
void spt_context_put(struct spt_context *context);
int spt_context_provide(struct spt_mapping *mapping);
void spt_contexts_free(struct spt_mapping *mapping);

static inline bool spt_mapping_has_cache(const struct spt_mapping *mapping)
{
	return mapping->sources->caches[mapping->slot];
}

/* Each entry to the cache asks. Most of a configuration is address filters, and seldom in use. */
static inline bool spt_mapping_has_config(const struct spt_mapping *mapping,
					  const struct spt_cache_config *config)
{
	const struct spt_cache_config *own = &mapping->cache.config;
	size_t skip = spt_ranges_filter(&own->ranges) || spt_ranges_filter(&config->ranges) ?
		      0 : offsetofend(struct spt_cache_config, ranges);

	return !memcmp((const void *)own + skip, (const void *)config + skip, sizeof(*own) - skip);
}

static inline bool spt_mapping_is_usable(const struct spt_mapping *mapping)
{
	/* Pairs with spt_mapping_install(). */
	return smp_load_acquire(&mapping->state) == SPT_INSTALLED &&
	       !READ_ONCE(mapping->area.broken);
}

#endif /* SOFTPT_MM_MAPPING_H */
