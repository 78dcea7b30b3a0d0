/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A trace with what a CPU writes and the driver never does: deferred TIPs, traced interrupts,
 * transactions, overflows in mid-flow, and packets about paging and power.
 */
#ifndef SOFTPT_HARDWARE_TRACE_H
#define SOFTPT_HARDWARE_TRACE_H

#include "random_flow.h"

/* Takes @steps of @walk.  Returns the trace's size. */
size_t hardware_trace(struct walk *walk, int steps, u8 *trace, size_t room);

#endif /* SOFTPT_HARDWARE_TRACE_H */
