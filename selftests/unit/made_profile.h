/* SPDX-License-Identifier: GPL-2.0 */
/* Profiles that a test writes down, with no recording behind them. */
#ifndef SOFTPT_MADE_PROFILE_H
#define SOFTPT_MADE_PROFILE_H

#include "analysis/profile.h"

/*
 * Each line is "INSTRUCTIONS CALLS PATH", with semicolons between the functions of the path.
 * A function after ";>" is jumped to.  One whose name begins with "lib" is in the C library.
 */
struct profile *made_profile(const char *lines);

/* A whole profile with random paths, names that need escaping, and few enough to collide. */
struct profile *random_profile(void);

/* In the same form, with the commands, and sorted.  The caller frees it. */
char *profile_lines(const struct profile *profile);

#endif
