/* SPDX-License-Identifier: GPL-2.0 */
/* What enter.c and leave.c share. */
#ifndef SOFTPT_JIT_RUN_H
#define SOFTPT_JIT_RUN_H

#include "block.h"
#include "slots.h"

/* Returns false unless the slots name an exit that goes to a SYSCALL, which is then at @ip. */
static inline bool spt_find_syscall(const struct spt_cache *cache,
				    const struct spt_context *context, u64 *ip)
{
	struct spt_block *block;
	const struct spt_edge *edge;

	edge = spt_exit_edge(cache, READ_ONCE(spt_slots(context)->syscall), &block);
	if (!edge || edge->kind != SPT_EDGE_SYSCALL)
		return false;
	*ip = spt_edge_target(block, edge);
	return true;
}

#endif /* SOFTPT_JIT_RUN_H */
