/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The counts to expect for a path through this process's 64-bit code.
 * Zydis classifies the instructions, so they do not depend on the driver's classifier.
 */
#ifndef SELFTESTS_CENSUS_H
#define SELFTESTS_CENSUS_H

#include "counter.h"
#include "path.h"

struct counts census(const struct path *path);

/* Picks out of @path every @period'th instruction that is an @event. */
void census_sample(struct path *picked, const struct path *path, enum counted event, __u64 period);

#endif
