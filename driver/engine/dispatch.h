/* SPDX-License-Identifier: GPL-2.0 */
/* Calls all of this CPU's clients. */
#ifndef SOFTPT_ENGINE_DISPATCH_H
#define SOFTPT_ENGINE_DISPATCH_H

#include "client.h"

extern bool spt_cpu_executes_ptwrite;

/* Does the thread need an engine? Only that can find a PTWRITE that does not trap. */
static inline bool spt_plan_needs_engine(const struct spt_plan *plan)
{
	return plan->demand.packets || plan->demand.counts ||
	       (plan->ptwrite && spt_cpu_executes_ptwrite);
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
