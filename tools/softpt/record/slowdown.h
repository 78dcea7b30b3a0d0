/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Warns when the driver makes a program far slower than it need be.  The counters are inherited,
 * and whatever fails here costs the warning, never the recording.
 */
#ifndef SOFTPT_SLOWDOWN_H
#define SOFTPT_SLOWDOWN_H

#include "events.h"

enum slowdown_cause { SLOWED_BY_STEPS, SLOWED_BY_FLUSHES, SLOWDOWN_CAUSES };

struct slowdown {
	u32 pmu_type;		/* 0 if nothing is watched */
	pid_t pid;		/* the first process that was attached to, or 0 */
	u64 next_reading_ns;
	struct slowdown_counters {
		DECLARE_VECTOR(int, fds);
		bool warned;
	} counters[SLOWDOWN_CAUSES];
};

void slowdown_watch(struct slowdown *slowdown, const struct events *events, pid_t attached);
void slowdown_poll(struct slowdown *slowdown);
void slowdown_finish(struct slowdown *slowdown);

#endif
