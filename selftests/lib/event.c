// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "event.h"
#include "sysfs.h"

struct perf_event_attr event_attr(const char *pmu, const char *engine, const char *terms)
{
	return (struct perf_event_attr) {
		.type = pmu_type(pmu),
		.size = sizeof(struct perf_event_attr),
		.config = pmu_config(pmu, engine) | pmu_config(pmu, terms),
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
}

struct perf_event_attr trace_attr(const char *engine, const char *terms)
{
	return event_attr(trace_pmu(), engine, terms);
}

int event_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
	int fd = syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int event_open_errno(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	int fd = event_open(attr, pid, cpu, -1);

	return fd < 0 ? -fd : close(fd);
}

void event_enable(int fd)
{
	MUST(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
}

void event_disable(int fd)
{
	MUST(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0));
}

int event_set_filter(int fd, const char *filter)
{
	return ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) ? -errno : 0;
}

__u64 event_count(int fd)
{
	__u64 count;

	if (read(fd, &count, sizeof(count)) != sizeof(count))
		die("cannot read the event");
	return count;
}

char *filter_for(const char *action, const void *start, const void *end)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[PATH_MAX], file[PATH_MAX];
	__u64 low, high, offset;
	char *filter;

	while (maps && fgets(line, sizeof(line), maps)) {
		if (sscanf(line, "%llx-%llx %*s %llx %*s %*s %s", &low, &high, &offset, file) < 4 ||
		    ADDR(start) < low || ADDR(start) >= high)
			continue;
		fclose(maps);
		MUST(asprintf(&filter, "%s %#llx/%#llx@%s", action, ADDR(start) - low + offset,
			      ADDR(end) - ADDR(start), file));
		return filter;
	}
	die("no file is mapped at %p", start);
}

struct perf_event_attr syscall_attr(const char *name)
{
	char path[PATH_MAX], id[16];

	snprintf(path, sizeof(path), "/sys/kernel/tracing/events/syscalls/sys_enter_%s/id", name);
	if (read_text(path, id, sizeof(id)))
		die("cannot read %s", path);
	return (struct perf_event_attr) {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(struct perf_event_attr),
		.config = atoi(id),
		.sample_period = 1,
	};
}
