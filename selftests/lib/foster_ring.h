/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A dummy event's ring, with an AUX area that another event made and then left behind.
 * SET_OUTPUT compares only the two events that it names, so any PMU's event may join this ring.
 */
#ifndef SELFTESTS_FOSTER_RING_H
#define SELFTESTS_FOSTER_RING_H

#include "recorder.h"

/* From Linux 6.18, perf_mmap() warns of such a ring for any PMU; see troubleshooting.rst. */
#define NO_FOSTER_RING "[linux>=6.18] this kernel warns when a redirected event maps an AUX area"
bool foster_ring_is_possible(void);

/* An event with @maker makes the area, and is closed. @rec->fd is the dummy. */
void foster_ring_open(struct recorder *rec, const struct perf_event_attr *maker, pid_t pid, int cpu);

/* Opens an event that writes to the ring. */
int foster_ring_join(const struct recorder *rec, const struct perf_event_attr *attr, pid_t pid,
		     int cpu);

/* Whether nothing has been written to the area, published or not. */
bool foster_ring_is_blank(const struct recorder *rec);

#endif
