// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into perf by "softpt perf".  perf sets up PT recording only if the CPU's name
 * starts with GenuineIntel.  It takes the vendor from the CPUID instruction, and no option
 * overrides that, but it builds the name with vsnprintf() and a format used nowhere else.
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "preloaded.h"

#define CPU_NAME_FORMAT "%s,%u,%u,%u$"

/* What vsnprintf() becomes under _FORTIFY_SOURCE. */
int __vsnprintf_chk(char *out, size_t size, int flag, size_t room, const char *fmt, va_list args)
{
	static typeof(__vsnprintf_chk) *real;

	if (!real)
		real = dlsym(RTLD_NEXT, __func__);
	if (!strcmp(fmt, CPU_NAME_FORMAT)) {
		(void)va_arg(args, const char *);
		fmt = "GenuineIntel,%u,%u,%u$";
	}
	return real(out, size, flag, room, fmt, args);
}

int vsnprintf(char *out, size_t size, const char *fmt, va_list args)
{
	return __vsnprintf_chk(out, size, 0, size, fmt, args);
}

static __attribute__((__constructor__)) void start(void)
{
	leave_environment("perf");
}
