// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into rr by "softpt rr", but not into the program or gdb.  It gives rr softcount for
 * the CPU's PMU, and keeps the code caches out of rr's model of the program's address space.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sysexits.h>
#include <unistd.h>

#include "preloaded.h"
#include "uapi/softpt.h"
#include "util/types.h"

#define TYPE_PATH	"/sys/bus/event_source/devices/" SOFTPT_COUNT_PMU "/type"
#define CACHE_NAME	" /softpt (deleted)\n"

/* BR_INST_RETIRED.CONDITIONAL, on the CPU that rr.c names. */
#define RAW_CONDITIONAL_BRANCHES	0x5101c4
/* Leaves out aborted transactions, as softcount always does: an abort undoes its count too. */
#define IN_TXCP				(1ULL << 33)

/* The function that ours of the same name hides. */
#define NEXT(function) ({				\
	static typeof(function) *next;			\
							\
	if (!next)					\
		next = dlsym(RTLD_NEXT, #function);	\
	next;						\
})

/* rr's own advice would be to find a machine with a PMU. */
static __noreturn void give_up(const char *why)
{
	fprintf(stderr, "softpt: %s\n", why);
	_exit(EX_UNAVAILABLE);
}

static __u32 softcount_type(void)
{
	static __u32 type;
	FILE *file;

	if (type)
		return type;
	file = fopen(TYPE_PATH, "re");
	if (!file || fscanf(file, "%u", &type) != 1)
		give_up("the module is not loaded; run 'sudo modprobe softpt'");
	fclose(file);
	return type;
}

static long open_event(const struct perf_event_attr *asked, pid_t pid, int cpu, int group,
		       unsigned long flags)
{
	struct perf_event_attr attr = *asked;
	long fd;

	if (attr.type == PERF_TYPE_RAW) {
		if ((attr.config & ~IN_TXCP) != RAW_CONDITIONAL_BRANCHES)
			give_up("rr asks for another CPU's counters; leave out -A and --microarch");
		attr.type = softcount_type();
		attr.config = SOFTPT_CONDITIONAL_BRANCHES;
	} else if (attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES) {
		/*
		 * rr opens this to see whether a second counter runs.  It gets the kernel's event
		 * that counts nothing, and makes do with one.
		 */
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_DUMMY;
	} else {
		return NEXT(syscall)(SYS_perf_event_open, asked, pid, cpu, group, flags);
	}

	fd = NEXT(syscall)(SYS_perf_event_open, &attr, pid, cpu, group, flags);
	if (fd < 0 && errno == EACCES && !pid)
		give_up("no permission to count; run 'sudo sysctl kernel.perf_event_paranoid=1'");
	return fd;
}

long syscall(long number, ...)
{
	va_list list;
	long arg[6];

	va_start(list, number);
	for (size_t i = 0; i < ARRAY_SIZE(arg); i++)
		arg[i] = va_arg(list, long);
	va_end(list);

	if (number == SYS_perf_event_open)
		return open_event((void *)arg[0], arg[1], arg[2], arg[3], arg[4]);
	return NEXT(syscall)(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

/*
 * /proc/PID/maps without the caches.  They come and go with no system call for rr to see, and lie
 * elsewhere in a replay.  If rr maps something over one, the driver makes another.
 */
struct maps {
	FILE *file;
	char *line;
	size_t room;
	size_t length;
	size_t given;
};

static bool is_cache(const char *line, size_t length)
{
	return length >= strlen(CACHE_NAME) &&
	       !strcmp(line + length - strlen(CACHE_NAME), CACHE_NAME);
}

static ssize_t read_maps(void *cookie, char *out, size_t size)
{
	struct maps *maps = cookie;

	while (maps->given == maps->length) {
		ssize_t length = getline(&maps->line, &maps->room, maps->file);

		if (length < 0)
			return ferror(maps->file) ? -1 : 0;
		maps->length = length;
		maps->given = is_cache(maps->line, length) ? length : 0;
	}
	size = min_u64(size, maps->length - maps->given);
	memcpy(out, maps->line + maps->given, size);
	maps->given += size;
	return size;
}

static int close_maps(void *cookie)
{
	struct maps *maps = cookie;
	int result = fclose(maps->file);

	free(maps->line);
	free(maps);
	return result;
}

static FILE *hide_caches(const char *path, FILE *file)
{
	static const cookie_io_functions_t functions = { .read = read_maps, .close = close_maps };
	struct maps *maps;

	if (!file || fnmatch("/proc/*/maps", path, FNM_PATHNAME))
		return file;
	maps = calloc(1, sizeof(*maps));
	if (maps) {
		maps->file = file;
		file = fopencookie(maps, "r", functions);
	}
	if (!maps || !file)
		give_up("out of memory");
	return file;
}

FILE *fopen(const char *path, const char *mode)
{
	return hide_caches(path, NEXT(fopen)(path, mode));
}

FILE *fopen64(const char *path, const char *mode)
{
	return hide_caches(path, NEXT(fopen64)(path, mode));
}

static __attribute__((__constructor__)) void start(void)
{
	leave_environment("rr");
}
