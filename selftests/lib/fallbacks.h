/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The translate engine steps what it cannot translate, with the same results, so a test of it
 * proves nothing unless it also bounds these fallbacks. selftest.h does so for each case.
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
 *
 * The bound must not be loose either: the runner fails a call that allows over ten times what
 * any of its cases took (judge_bounds() in tools/vm/verdict.py).
 */
#define may_step(reason, count) fallbacks_allow(reason, count, __FILE__, __LINE__)

/* The same where timing decides the count, so that a run may stay far below the bound. */
#define may_step_racy(reason, count) fallbacks_allow(reason, count, NULL, 0)

void fallbacks_allow(const char *reason, __u64 count, const char *file, int line);

/* Before the first case, as root. */
void fallbacks_start(void);

/* After each case, as root. Prints what was stepped, and returns whether that was allowed. */
bool fallbacks_check(void);

#endif
