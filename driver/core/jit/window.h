/* SPDX-License-Identifier: GPL-2.0 */
/* The bound on the time that a drain takes. */
#ifndef SOFTPT_JIT_WINDOW_H
#define SOFTPT_JIT_WINDOW_H

#include "cache.h"

unsigned int spt_worst_entry_ns(const struct spt_format *format,
				const struct spt_cache_config *config);
void spt_window_resize(struct spt_cache *cache);

/* Call before new exits are published. */
static inline void spt_window_update(struct spt_cache *cache)
{
	const struct spt_tier *cold = &cache->tiers[SPT_COLD], *hot = &cache->tiers[SPT_HOT];
	const struct spt_window *window = &cache->window;

	if (cold->exits.nr > window->exits[SPT_COLD] || hot->exits.nr > window->exits[SPT_HOT] ||
	    cold->nr_slow + hot->nr_slow > window->slow)
		spt_window_resize(cache);
}

#endif /* SOFTPT_JIT_WINDOW_H */
