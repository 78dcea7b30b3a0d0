/* SPDX-License-Identifier: GPL-2.0 */
/* Holds the module for other PMUs' events that are in a context of ours. */
#ifndef SOFTPT_PMU_CONTEXT_REF_H
#define SOFTPT_PMU_CONTEXT_REF_H

#include <linux/perf_event.h>

void spt_context_ref_transfer(const struct perf_event *event);
void spt_context_ref_exit(void);

#endif /* SOFTPT_PMU_CONTEXT_REF_H */
