// SPDX-License-Identifier: GPL-2.0
#include <sys/syscall.h>

#include "internal.h"

/* The struct grows with the kernel's headers, but has had these fields in every version. */
void softpt_event_init(struct perf_event_attr *attr, size_t size, uint32_t type, uint64_t config)
{
	memset(attr, 0, size);
	attr->size = size;
	attr->type = type;
	attr->config = config;
	attr->disabled = 1;
	attr->exclude_kernel = 1;
	attr->exclude_hv = 1;
}

int softpt_event_open(struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd)
{
	int fd = syscall(SYS_perf_event_open, attr, tid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
