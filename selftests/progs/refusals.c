// SPDX-License-Identifier: GPL-2.0
/* Prints the driver's answer to each of many requests, most of which it should refuse. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/event.h"
#include "lib/sysfs.h"

#define NOBODY 65534

static void show(const char *pmu, const char *request, int error)
{
	printf("%s %s: %s\n", pmu, request, error ? strerrorname_np(error) : "ok");
}

#define TRY(pmu, base, ...) do {						\
	struct perf_event_attr attr = base;					\
										\
	__VA_ARGS__;								\
	show(pmu, #__VA_ARGS__, event_open_errno(&attr, 0, -1));		\
} while (0)

static void try_config(const char *pmu, struct perf_event_attr attr, __u64 config)
{
	char request[32];

	attr.config = config;
	snprintf(request, sizeof(request), "config %#llx", config);
	show(pmu, request, event_open_errno(&attr, 0, -1));
}

/* A reserved bit or number may get a meaning, so only some of them stand for the rest. */
static void try_trace_configs(struct perf_event_attr trace)
{
	static const int bits[] = { 0, 1, 2, 4, 5, 9, 10, 11, 12, 13, 31, 55, 60, 61, 62, 63 };
	static const int periods[] = { 14, 19, 24 };

	for (size_t i = 0; i < sizeof(bits) / sizeof(*bits); i++)
		try_config("trace", trace, 1ULL << bits[i]);
	for (size_t i = 0; i < sizeof(periods) / sizeof(*periods); i++)
		for (__u64 value = 1; value < 16; value++)
			try_config("trace", trace, value << periods[i]);
	try_config("trace", trace, 0x2001);
	try_config("trace", trace, 0x1020);
	try_config("trace", trace, 3ULL << 60);
}

static void try_counters(struct perf_event_attr count)
{
	for (int event = 0; event <= 8; event++)
		try_config("count", count, event);
	try_config("count", count, 0xff);
	try_config("count", count, 1ULL << 63);
	try_config("count", count, 3ULL << 60);
	TRY("count", count, attr.exclude_kernel = 0);
	TRY("count", count, attr.exclude_kernel = 0, attr.exclude_user = 1);
	TRY("count", count, attr.exclude_host = 1);
	TRY("count", count, attr.exclude_guest = 1);
	TRY("count", count, attr.sample_period = 1000, attr.precise_ip = 3);
	TRY("count", count, attr.sample_period = 1000, attr.sample_type = PERF_SAMPLE_BRANCH_STACK,
	    attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY);
}

static void try_filter(int fd, const char *action, int size, int ranges)
{
	char filter[512], request[64];
	int len = 0;

	for (int i = 0; i < ranges; i++)
		len += sprintf(filter + len, "%s%s %d/%d@/proc/self/exe", i ? "," : "", action,
			       16 * i, size);
	snprintf(request, sizeof(request), "%d times %s of size %d", ranges, action, size);
	show("trace", request, -event_set_filter(fd, filter));
}

static int map_aux_errno(int fd, int prot)
{
	struct perf_event_mmap_page *page;
	void *aux;
	int error;

	page = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return errno;
	page->aux_offset = 2 * PAGE_BYTES;
	page->aux_size = 4 * PAGE_BYTES;
	aux = mmap(NULL, page->aux_size, prot, MAP_SHARED, fd, page->aux_offset);
	error = aux == MAP_FAILED ? errno : 0;
	if (!error)
		munmap(aux, page->aux_size);
	munmap(page, 2 * PAGE_BYTES);
	return error;
}

static void try_with_an_open_trace(struct perf_event_attr trace, struct perf_event_attr count)
{
	int fd = MUST(event_open(&trace, 0, -1, -1)), sampler;

	show("trace", "second on a thread", event_open_errno(&trace, 0, -1));
	show("trace", "CPU-wide beside one on a thread", event_open_errno(&trace, -1, 0));
	try_filter(fd, "filter", 8, 8);
	try_filter(fd, "filter", 8, 9);
	try_filter(fd, "stop", 8, 1);
	try_filter(fd, "stop", 0, 1);
	try_filter(fd, "start", 8, 1);

	show("trace", "writable AUX area", map_aux_errno(fd, PROT_READ | PROT_WRITE));
	count.sample_period = 1000;
	count.sample_type = PERF_SAMPLE_AUX;
	count.aux_sample_size = PAGE_BYTES;
	count.type = PERF_TYPE_SOFTWARE;
	count.config = PERF_COUNT_SW_PAGE_FAULTS;
	sampler = MUST(event_open(&count, 0, -1, fd));
	show("trace", "sampled writable AUX area", map_aux_errno(fd, PROT_READ | PROT_WRITE));
	show("trace", "sampled read-only AUX area", map_aux_errno(fd, PROT_READ));
	close(sampler);
	close(fd);
}

int main(void)
{
	struct perf_event_attr trace = trace_attr(NULL, NULL);
	struct perf_event_attr count = event_attr(COUNT_PMU, NULL, NULL);

	try_trace_configs(trace);
	TRY("trace", trace, attr.exclude_kernel = 0);
	TRY("trace", trace, attr.exclude_kernel = 0, attr.exclude_user = 1);
	TRY("trace", trace, attr.inherit = 1);
	try_counters(count);
	try_with_an_open_trace(trace, count);

	MUST(setresuid(NOBODY, NOBODY, NOBODY));
	show("trace", "on another user's process", event_open_errno(&trace, getppid(), -1));
	show("count", "on another user's process", event_open_errno(&count, getppid(), -1));
	return 0;
}
