/* SPDX-License-Identifier: GPL-2.0 */
/* Stops a thread just before a sample is due, if &spt_cache_config.countdown is set. */
#ifndef SOFTPT_JIT_COUNTDOWN_H
#define SOFTPT_JIT_COUNTDOWN_H

#include "asm.h"

u32 spt_countdown_emit_entry(struct spt_asm *a);
void spt_countdown_emit_check(struct spt_asm *a, u16 counts);
void spt_countdown_emit_exit(struct spt_asm *a, const struct spt_edge *edge);
bool spt_countdown_start(const struct spt_cache *cache, struct spt_context *context,
			 const struct spt_block *block, unsigned int index,
			 const struct spt_demand *demand);

#endif /* SOFTPT_JIT_COUNTDOWN_H */
