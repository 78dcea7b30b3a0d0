/* SPDX-License-Identifier: GPL-2.0 */
/* Limits, and advice, that more than one subcommand gives. */
#ifndef SOFTPT_ADVICE_H
#define SOFTPT_ADVICE_H

#include "util/types.h"

#define PARANOID_PATH		"/proc/sys/kernel/perf_event_paranoid"
#define PARANOID_MAX		2
#define PARANOID_FIX		"sudo sysctl kernel.perf_event_paranoid=2"
#define MEMLOCK_FIX		"raise 'ulimit -l' or kernel.perf_event_mlock_kb"
#define PERFMON_FIX		"beside hardware PT or BTS, tracing needs CAP_PERFMON: use sudo"
#define KERNEL_FIX		"on a test machine, sudo modprobe -r softpt; sudo modprobe softpt kernel=1"
#define KERNEL_NEEDS_ROOT	"--kernel needs CAP_SYS_ADMIN: run it with sudo, and not in a container"
#define SHSTK_FIX		"start the program with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
#define SELINUX_FIX		"let its domain map and execute tmpfs files: see 'sudo audit2allow -a'"
#define CACHE_MB_PATH		"/sys/module/softpt/parameters/cache_mb"

/* A process that has to empty its full code cache this often is thrashing it. */
#define THRASHING_FLUSHES	3

char *cache_mb_fix(void);

/* Locked memory for each CPU: the trace buffer if there is room, and both buffers at least. */
#define DEFAULT_BUFFER		(4 * MIB)
#define SMALLEST_BUFFERS	(64 * KIB)

/* What PERF_AUX_FLAG_PARTIAL means. */
#define LOST_SIGHT \
	"the driver lost sight of the program; if that writes to its code cache, use --engine=step"
#define LEFT_OUT \
	"the driver left out a part of a system call that it cannot step, or lost sight of the program"

#endif
