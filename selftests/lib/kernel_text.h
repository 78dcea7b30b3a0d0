/* SPDX-License-Identifier: GPL-2.0 */
/* The running kernel's code and symbols. Needs root. */
#ifndef SELFTESTS_KERNEL_TEXT_H
#define SELFTESTS_KERNEL_TEXT_H

#include "util.h"

#define KERNEL_BASE 0xffffffff80000000ULL

/* Returns false if /proc/kcore lacks those bytes. */
bool kernel_read(void *to, __u64 address, size_t size);

/* A function's address, and in @size, if given, the distance to the next. Dies if unknown. */
__u64 kernel_symbol(const char *name, __u64 *size);

#endif
