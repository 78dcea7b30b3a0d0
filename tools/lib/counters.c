// SPDX-License-Identifier: GPL-2.0
/* Counts a region with a group of counters, so that all of them cover the same instructions. */
#include "internal.h"

#define MAX_COUNTERS 64

struct softpt_counters {
	pid_t tid;
	bool started;
	size_t nr;
	int fds[MAX_COUNTERS + 1];	/* the leader is first, and our own SOFTPT_GAPS is last */
};

/* What read() gives with PERF_FORMAT_GROUP. */
struct group_reading {
	uint64_t nr;
	uint64_t counts[MAX_COUNTERS + 1];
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
	/* Not multiplexed: if the group ever finds no place on a CPU, read() returns 0. */
	attr.pinned = !counters->nr;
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
	new->tid = gettid();
	for (size_t i = 0; !err && i < nr; i++)
		err = add_counter(new, attr, events[i]);
	err = err ?: add_counter(new, attr, SOFTPT_GAPS);
	if (err)
		softpt_counters_close(new);
	else
		*counters = new;
	return err;
}

int softpt_counters_start(struct softpt_counters *counters)
{
	int err = check_thread(counters->tid);

	if (err)
		return err;
	err = event_ioctl(counters->fds[0], PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP) ?:
	      event_ioctl(counters->fds[0], PERF_EVENT_IOC_ENABLE, 0);
	counters->started = !err;
	return err;
}

static int read_group(const struct softpt_counters *counters, struct group_reading *reading)
{
	ssize_t size;

	if (!counters->started)
		return -EINVAL;
	size = read(counters->fds[0], reading, sizeof(*reading));
	if (size <= 0)
		return size ? -errno : -EUSERS;
	return (size_t)size == (1 + counters->nr) * sizeof(uint64_t) ? 0 : -EIO;
}

int softpt_counters_stop(struct softpt_counters *counters, uint64_t *counts)
{
	size_t gaps = counters->nr - 1;
	struct group_reading reading;
	int err = check_thread(counters->tid) ?:
		  event_ioctl(counters->fds[0], PERF_EVENT_IOC_DISABLE, 0) ?:
		  read_group(counters, &reading);

	for (size_t i = 0; i < gaps; i++)
		counts[i] = err ? 0 : reading.counts[i];
	return err ?: reading.counts[gaps] ? -ENODATA : 0;
}

void softpt_counters_close(struct softpt_counters *counters)
{
	if (!counters)
		return;
	while (counters->nr)
		close(counters->fds[--counters->nr]);
	free(counters);
}
