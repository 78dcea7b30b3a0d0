/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stop filter stops one event, which is one thread on one CPU.  To stop the whole recording,
 * we look for the mark that it leaves, and cut the trace of every CPU at that time.
 */
#ifndef SOFTPT_STOP_H
#define SOFTPT_STOP_H

#include "record/clock.h"
#include "record/events.h"

struct stop {
	bool wanted;
	bool reached;
	u64 ns;
};

bool stop_is_among(const char *filter);
void stop_apply(struct stop *stop, struct events *events, const struct record_clock *clock);

#endif
