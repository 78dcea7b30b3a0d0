/* SPDX-License-Identifier: GPL-2.0 */
/* What we need of perf's ring buffer, which kernel/events/internal.h keeps private. */
#ifndef SOFTPT_COMPAT_PERF_BUFFER_H
#define SOFTPT_COMPAT_PERF_BUFFER_H

#include <linux/perf_event.h>

int spt_compat_ring_check(void);
bool spt_compat_ring_can_wake(void);
bool spt_compat_ring_can_copy(void);
void spt_compat_aux_wake(struct perf_output_handle *handle);
void spt_compat_output_next_page(struct perf_output_handle *handle);
const struct perf_event_mmap_page *spt_compat_user_page(const struct perf_buffer *ring);

#endif /* SOFTPT_COMPAT_PERF_BUFFER_H */
