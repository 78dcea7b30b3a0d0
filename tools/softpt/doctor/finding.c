// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>

#include "finding.h"

static bool failed;

void finding(enum verdict verdict, const char *topic, const char *fmt, ...)
{
	static const char *const words[] = { [OK] = "ok", [NOTE] = "note", [FAIL] = "FAIL" };
	va_list args;

	failed |= verdict == FAIL;
	printf("%-5s %-14s ", words[verdict], topic);
	va_start(args, fmt);
	vprintf(fmt, args);
	va_end(args);
	putchar('\n');
}

void print_fix(const char *text)
{
	printf("%20s -> %s\n", "", text);
}

bool anything_failed(void)
{
	return failed;
}
