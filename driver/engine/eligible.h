/* SPDX-License-Identifier: GPL-2.0 */
/* Whether the current thread may run in a cache, and in which kind. */
#ifndef SOFTPT_ENGINE_ELIGIBLE_H
#define SOFTPT_ENGINE_ELIGIBLE_H

#include "../core/jit/cache.h"
#include "client.h"

bool spt_must_step(const struct pt_regs *regs, const struct spt_cache_config *config,
		   enum softpt_fallback *why);
bool spt_choose_config(struct spt_cache_config *config, const struct pt_regs *regs,
		       const struct spt_plan *plan, enum softpt_fallback *why);
bool spt_sample_may_be_next(const struct pt_regs *regs, const struct spt_cache_config *config,
			    const struct spt_plan *plan);
bool spt_has_breakpoint_in(const struct spt_cache *cache);

#endif /* SOFTPT_ENGINE_ELIGIBLE_H */
