/* SPDX-License-Identifier: GPL-2.0 */
/* The reference: a plain ptrace single-stepper, which needs nothing from the module. */
#ifndef SELFTESTS_STEPPER_H
#define SELFTESTS_STEPPER_H

#include "child.h"
#include "path.h"

/*
 * As in a PT trace, a REP string appears once, and an instruction that faults
 * appears only when it completes. Signals are passed on.
 */

/* The path of @fn in a new child, from its first instruction to its return. Returns its result. */
long step_function(struct path *path, child_fn fn, void *arg);

/* The path of a program's first thread, from start to exit. Returns its wait status. */
int step_program(struct path *path, char *const argv[]);

#endif
