/* SPDX-License-Identifier: GPL-2.0 */
/* Messages to the user, and ending with one. */
#ifndef SOFTPT_MESSAGE_H
#define SOFTPT_MESSAGE_H

#include "types.h"

#define EXIT_USAGE 2

/* The running subcommand, and the status with which die() ends it. */
extern const char *subcommand;
extern int failure_status;

__printf(1, 2) void say(const char *fmt, ...);
__printf(1, 2) __noreturn void die(const char *fmt, ...);
__printf(1, 2) __noreturn void die_usage(const char *fmt, ...);

#endif
