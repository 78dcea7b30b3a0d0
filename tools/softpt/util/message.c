// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "message.h"

const char *subcommand;
int failure_status = EXIT_FAILURE;

static __printf(1, 0) void vsay(const char *fmt, va_list args)
{
	int error = errno;

	fflush(stdout);
	fputs("softpt: ", stderr);
	errno = error;
	vfprintf(stderr, fmt, args);
	fputc('\n', stderr);
}

void say(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
}

void die(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
	exit(failure_status);
}

void die_usage(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsay(fmt, args);
	va_end(args);
	fprintf(stderr, "Try 'softpt %s%s--help'.\n", subcommand ?: "", subcommand ? " " : "");
	exit(EXIT_USAGE);
}
