/* SPDX-License-Identifier: GPL-2.0 */
/* Which functions are the user's, and which are of a library, an interpreter or the kernel. */
#ifndef SOFTPT_OWNERSHIP_H
#define SOFTPT_OWNERSHIP_H

#include "function.h"

/* Also finds the function's @file and @line, unless it is of the distribution. */
bool function_is_library(struct function *function);

bool source_is_library(const char *path);
bool object_is_interpreter(const char *path);

#endif
