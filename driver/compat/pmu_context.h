/* SPDX-License-Identifier: GPL-2.0 */
/* References to the part of a perf context that belongs to one PMU. */
#ifndef SOFTPT_COMPAT_PMU_CONTEXT_H
#define SOFTPT_COMPAT_PMU_CONTEXT_H

#include <linux/perf_event.h>

struct perf_event_pmu_context;

struct perf_event_pmu_context *spt_compat_shareable_pmu_ctx(const struct perf_event *event);
int spt_compat_pmu_ctx_refs(const struct perf_event_pmu_context *epc);
void spt_compat_get_pmu_ctx(struct perf_event_pmu_context *epc);
void spt_compat_put_pmu_ctx(struct perf_event_pmu_context *epc);

#endif /* SOFTPT_COMPAT_PMU_CONTEXT_H */
