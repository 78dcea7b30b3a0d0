/* SPDX-License-Identifier: GPL-2.0 */
/* System calls, by the names that the system's headers give them. */
#ifndef SOFTPT_SYSCALLS_H
#define SOFTPT_SYSCALLS_H

#include <softpt/softpt.h>

void syscalls_add(struct softpt_syscalls *set, const char *list);

#endif
