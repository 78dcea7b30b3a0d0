/* SPDX-License-Identifier: GPL-2.0 */
/* Two ways to a sample, in place of perf_event_overflow(), which is not exported. */
#ifndef SOFTPT_COMPAT_PERF_OVERFLOW_H
#define SOFTPT_COMPAT_PERF_OVERFLOW_H

#include <linux/perf_event.h>

bool spt_compat_overflow(struct perf_event *event, struct pt_regs *regs);
bool spt_compat_overflow_misleads_bpf(const struct perf_event *event, u64 address);
bool spt_compat_output(struct perf_event *event, struct pt_regs *regs, u64 address,
		       struct perf_branch_stack *stack);
void spt_compat_set_branches(struct perf_event *event, struct perf_sample_data *data,
			     struct perf_branch_stack *stack);
int spt_compat_block_sw_events(void);
void spt_compat_unblock_sw_events(int context);

#endif /* SOFTPT_COMPAT_PERF_OVERFLOW_H */
