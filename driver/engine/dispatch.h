/* SPDX-License-Identifier: GPL-2.0 */
/* Calls all of this CPU's clients. */
#ifndef SOFTPT_ENGINE_DISPATCH_H
#define SOFTPT_ENGINE_DISPATCH_H

#include <asm/cpufeature.h>

#include "client.h"

/* Does the thread need an engine? A CPU with PT may run PTWRITE without a trap. */
static inline bool spt_plan_needs_engine(const struct spt_plan *plan)
{
	return plan->demand.packets || plan->demand.every_branch || plan->demand.counts ||
	       (plan->ptwrite && boot_cpu_has(X86_FEATURE_INTEL_PT));
}

void spt_clients_init(void);
void spt_clients_add(struct spt_client *client);
void spt_clients_remove(struct spt_client *client);
bool spt_clients_present(void);

void spt_clients_query(struct spt_plan *plan);
void spt_clients_reserve(struct spt_plan *plan, struct spt_flow *flow);
void spt_clients_report(const struct spt_sites *sites);
void spt_clients_gap(void);
void spt_clients_note(enum softpt_event event);
void spt_clients_sched_out(void);
void spt_clients_crash(int signal, const u64 *address);
bool spt_clients_follow_call(int nr, struct spt_flow *flow);
void spt_clients_call_cut(void);

#endif /* SOFTPT_ENGINE_DISPATCH_H */
