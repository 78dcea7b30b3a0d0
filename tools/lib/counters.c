// SPDX-License-Identifier: GPL-2.0
/* Counts a region with a group of counters, so that all of them cover the same instructions. */
#include "internal.h"

#define MAX_COUNTERS 64

struct softpt_counters {
	size_t nr;
	int fds[MAX_COUNTERS];	/* the leader is first */
};

/* What read() gives with PERF_FORMAT_GROUP. */
struct group_reading {
	uint64_t nr;
	uint64_t counts[MAX_COUNTERS];
};

static int add_counter(struct softpt_counters *counters, struct perf_event_attr attr,
		       enum softpt_event event)
{
	int fd;

	if (event & ~SOFTPT_EVENT_MASK)
		return -EINVAL;
	attr.config |= event;
	attr.read_format = PERF_FORMAT_GROUP;
	attr.disabled = !counters->nr;	/* the members follow their leader */
	fd = softpt_event_open(&attr, 0, -1, counters->nr ? counters->fds[0] : -1);
	if (fd < 0)
		return fd;
	counters->fds[counters->nr++] = fd;
	return 0;
}

int softpt_counters_open(const enum softpt_event *events, size_t nr,
			 const struct softpt_counters_opts *given,
			 struct softpt_counters **counters)
{
	struct softpt_counters_opts opts;
	struct softpt_counters *new;
	struct perf_event_attr attr;
	int err = copy_opts(&opts, sizeof(opts), given);

	*counters = NULL;
	if (err)
		return err;
	if (!nr || nr > MAX_COUNTERS || (opts.config & SOFTPT_EVENT_MASK))
		return -EINVAL;
	err = driver_event_init(&attr, SOFTPT_PMU_COUNT, opts.config);
	if (err)
		return err;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	for (size_t i = 0; !err && i < nr; i++)
		err = add_counter(new, attr, events[i]);
	if (err)
		softpt_counters_close(new);
	else
		*counters = new;
	return err;
}

int softpt_counters_start(struct softpt_counters *counters)
{
	return event_ioctl(counters->fds[0], PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP) ?:
	       event_ioctl(counters->fds[0], PERF_EVENT_IOC_ENABLE, 0);
}

int softpt_counters_stop(struct softpt_counters *counters, uint64_t *counts)
{
	int err = event_ioctl(counters->fds[0], PERF_EVENT_IOC_DISABLE, 0);
	struct group_reading reading;
	ssize_t size;

	if (err)
		return err;
	size = read(counters->fds[0], &reading, sizeof(reading));
	if (size < 0)
		return -errno;
	if ((size_t)size != sizeof(reading.nr) + counters->nr * sizeof(*counts))
		return -EIO;
	memcpy(counts, reading.counts, counters->nr * sizeof(*counts));
	return 0;
}

void softpt_counters_close(struct softpt_counters *counters)
{
	if (!counters)
		return;
	while (counters->nr)
		close(counters->fds[--counters->nr]);
	free(counters);
}
