/* SPDX-License-Identifier: GPL-2.0 */
/* Follows a thread's runs with its stack, and charges them to the profile. */
#ifndef SOFTPT_RUNS_H
#define SOFTPT_RUNS_H

#include "flow.h"

void runs_follow(struct thread *thread, const struct run_list *runs, u64 ns);

#endif
