/* SPDX-License-Identifier: GPL-2.0 */
/* What every perf client needs: a PMU's numbers from sysfs, an event, its buffers. */
#ifndef EXAMPLES_PMU_H
#define EXAMPLES_PMU_H

#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PMU_DIR		"/sys/bus/event_source/devices"
#define PAGE_BYTES	4096UL

/* The number that @format finds in the file @dir/@name of @pmu. */
static inline int pmu_number(const char *pmu, const char *dir, const char *name,
			     const char *format)
{
	char path[256];
	FILE *file;
	int number;

	snprintf(path, sizeof(path), PMU_DIR "/%s/%s%s", pmu, dir, name);
	file = fopen(path, "r");
	if (!file)
		err(1, "%s (is the softpt module loaded?)", path);
	if (fscanf(file, format, &number) != 1)
		errx(1, "%s: unexpected contents", path);
	fclose(file);
	return number;
}

/* A disabled, user-mode event of @pmu. */
static inline struct perf_event_attr pmu_attr(const char *pmu, __u64 config)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = pmu_number(pmu, "", "type", "%i"),
		.config = config,
		.disabled = 1,
		.exclude_kernel = 1,
	};
}

static inline struct perf_event_attr softcount_attr(const char *event)
{
	return pmu_attr("softcount", pmu_number("softcount", "events/", event, "event=%i"));
}

/* Opens an event on the calling thread, in @leader's group or, with -1, its own. */
static inline int event_open(struct perf_event_attr *attr, int leader)
{
	int fd = syscall(SYS_perf_event_open, attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		err(1, "perf_event_open (without root, kernel.perf_event_paranoid must be <= 2)");
	return fd;
}

static inline void event_ioctl(int fd, unsigned long request, unsigned long arg)
{
	if (ioctl(fd, request, arg))
		err(1, "perf ioctl %#lx", request);
}

static inline void *event_map(int fd, size_t size, off_t offset)
{
	void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	if (map == MAP_FAILED)
		err(1, "mmap of %zu bytes (see kernel.perf_event_mlock_kb)", size);
	return map;
}

#endif /* EXAMPLES_PMU_H */
