/* SPDX-License-Identifier: GPL-2.0 */
/* Times how long the driver keeps a thread from running. All but the first need interrupts off. */
#ifndef SOFTPT_ENGINE_OVERHEAD_H
#define SOFTPT_ENGINE_OVERHEAD_H

#include "../core/flow/flow.h"
#include "task_work.h"

bool spt_overhead_is_long(u64 since);
void spt_overhead_note_preemption(struct spt_deferred *deferred);
void spt_overhead_save(const struct spt_deferred *deferred, u64 since);
void spt_overhead_extend(struct spt_deferred *deferred);
void spt_overhead_report(struct spt_flow *flow, u64 now);
u64 spt_overhead_forget(void);

#endif /* SOFTPT_ENGINE_OVERHEAD_H */
