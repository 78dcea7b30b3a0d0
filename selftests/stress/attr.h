/* SPDX-License-Identifier: GPL-2.0 */
/* Random arguments for the perf system calls: mostly valid, so that they get somewhere. */
#ifndef STRESS_ATTR_H
#define STRESS_ATTR_H

#include <linux/perf_event.h>

#include "stress.h"

struct perf_event_attr random_attr(uint64_t *rng, bool may_stall);
void random_filter(uint64_t *rng, char *text, size_t size);

/* Of any magnitude. */
static inline __u64 random_number(uint64_t *rng)
{
	return rng_next(rng) >> rng_below(rng, 64);
}

/* Makes a sampling event ask for branch stacks of some kind. */
void ask_for_branches(uint64_t *rng, struct perf_event_attr *attr);

#endif
