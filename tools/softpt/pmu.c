// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pmu.h"

#define DEVICES "/sys/bus/event_source/devices"

char *pmu_read(const struct pmu *pmu, const char *file)
{
	char *path = format(DEVICES "/%s/%s", pmu->name, file);
	char *line = read_line(path);

	free(path);
	return line;
}

/* A missing file reads as 0. */
long pmu_read_long(const struct pmu *pmu, const char *file)
{
	char *line = pmu_read(pmu, file);
	long value = line ? strtol(line, NULL, 10) : 0;

	free(line);
	return value;
}

/* The driver's PMU can have any name, but no other PMU has caps/user_only. */
bool pmu_find(struct pmu *pmu)
{
	DIR *dir = opendir(DEVICES);
	struct dirent *entry;
	bool found = false;

	if (!dir)
		return false;
	while (!found && (entry = readdir(dir))) {
		pmu->name = entry->d_name;
		found = pmu_read_long(pmu, "caps/user_only");
	}
	if (found) {
		pmu->name = must(strdup(pmu->name));
		pmu->type = pmu_read_long(pmu, "type");
	}
	closedir(dir);
	return found;
}

/* The mask of a field of perf_event_attr.config. */
u64 pmu_field(const struct pmu *pmu, const char *field)
{
	char *file = format("format/%s", field);
	char *line = pmu_read(pmu, file);
	unsigned int low, high;
	int found;

	found = sscanf(line ?: "", "config:%u-%u", &low, &high);
	if (found < 1)
		die("the %s PMU has no %s; load the module that came with this command",
		    pmu->name, file);
	free(file);
	free(line);
	return (2ULL << (found == 2 ? high : low)) - (1ULL << low);
}

/* A disabled event of the kind that needs no privilege. */
struct perf_event_attr user_event(u32 type, u64 config)
{
	return (struct perf_event_attr){
		.size = PERF_ATTR_SIZE_VER7,
		.type = type,
		.config = config,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
}

int event_open(struct perf_event_attr *attr, pid_t tid, int cpu)
{
	return syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* False where perf's clock does not run on the TSC, as under kvmclock. */
bool kernel_tsc_conversion(struct tsc_conversion *conv)
{
	struct perf_event_attr attr = user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct perf_event_mmap_page *page;
	int fd = event_open(&attr, 0, -1);
	bool found;

	if (fd < 0)
		return false;
	page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	if (page == MAP_FAILED)
		return false;
	/* The event never runs, so nothing updates the page while it is read. */
	found = page->cap_user_time_zero && page->time_mult;
	*conv = (struct tsc_conversion){ page->time_shift, page->time_mult, page->time_zero };
	munmap(page, getpagesize());
	return found;
}
