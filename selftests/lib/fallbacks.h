/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The translate engine steps what it cannot translate, with the same results, so a test of it
 * proves nothing unless it also bounds these fallbacks. TEST_HARNESS_MAIN does so for each case.
 */
#ifndef SELFTESTS_FALLBACKS_H
#define SELFTESTS_FALLBACKS_H

#include "util.h"

/* For any reason. A process is stepped for an instruction or so until it has a cache. */
#define DEFAULT_FALLBACKS	10

/* More of reason "cold": a few for each cache, of which the scheduler decides the number. */
#define DEFAULT_COLD		40

/* Only for a case whose code is not known, or which races on purpose. */
#define UNBOUNDED		(1ULL << 48)

/*
 * Lets the running case have up to @count more fallbacks for @reason, which is a file of debugfs
 * softpt/fallback_reasons, or "any". Any of the case's processes may call it, at any time. A
 * second call for the same reason replaces the first.
 */
void may_step(const char *reason, __u64 count);

/* Around a case, in a process that stays root. The second prints what was stepped. */
void fallbacks_start(void);
bool fallbacks_are_within_bound(void);

#endif
