// SPDX-License-Identifier: GPL-2.0
/* Traces a region into a buffer that nothing empties meanwhile, and that so never wraps. */
#include "internal.h"

#define DEFAULT_CONFIG		(SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC)
#define DEFAULT_BUFFER_SIZE	(256 * KIB)
#define MIN_BUFFER_SIZE		(16 * KIB)
/* With less than this free, the driver takes the buffer for full. */
#define MIN_ROOM		KIB

struct softpt_trace {
	int fd;
	size_t buffer_size;
	struct softpt_ring *ring;	/* NULL after a start that failed */
	bool used;
};

struct aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
};

/* Only a new buffer is sure to start with the PSB that a decoder needs. */
static int renew_ring(struct softpt_trace *trace)
{
	struct softpt_ring_opts opts = { .size = sizeof(opts), .aux_size = trace->buffer_size };

	softpt_ring_close(trace->ring);
	return softpt_ring_open(trace->fd, &opts, &trace->ring);
}

/* Without kernel=1 the driver would accept the event, and trace only user mode. */
static int include_kernel(struct perf_event_attr *attr, const struct softpt_syscalls *syscalls)
{
	struct softpt_pmu *pmu;
	uint64_t user_only;
	int err = softpt_pmu_open(SOFTPT_PMU_TRACE, &pmu);

	if (err)
		return err;
	err = softpt_pmu_read(pmu, "caps/user_only", &user_only);
	softpt_pmu_close(pmu);
	if (err || user_only)
		return err ?: -EOPNOTSUPP;
	attr->exclude_kernel = 0;
	if (syscalls) {
		attr->config |= SOFTPT_SYSCALLS;
		attr->config2 = (uintptr_t)syscalls;
	}
	return 0;
}

int softpt_trace_open(const struct softpt_trace_opts *given, struct softpt_trace **trace)
{
	struct softpt_trace_opts opts;
	struct perf_event_attr attr;
	struct softpt_trace *new;
	int err = copy_opts(&opts, sizeof(opts), given);

	*trace = NULL;
	if (err)
		return err;
	/* A lossless thread would wait for a reader that it does not have. */
	if ((opts.buffer_size && opts.buffer_size < MIN_BUFFER_SIZE) ||
	    (opts.config & SOFTPT_LOSSLESS))
		return -EINVAL;
	if ((opts.flags & ~SOFTPT_TRACE_KERNEL) || (opts.syscalls && !opts.flags))
		return -EINVAL;
	err = driver_event_init(&attr, SOFTPT_PMU_TRACE, opts.config ?: DEFAULT_CONFIG);
	if (!err && opts.flags)
		err = include_kernel(&attr, opts.syscalls);
	if (err)
		return err;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	new->buffer_size = opts.buffer_size ?: DEFAULT_BUFFER_SIZE;
	new->fd = softpt_event_open(&attr, 0, -1, -1);
	err = new->fd < 0 ? new->fd : renew_ring(new);
	if (err)
		softpt_trace_close(new);
	else
		*trace = new;
	return err;
}

int softpt_trace_start(struct softpt_trace *trace)
{
	int err = 0;

	if (trace->used)
		err = event_ioctl(trace->fd, PERF_EVENT_IOC_DISABLE, 0) ?: renew_ring(trace);
	trace->used = true;
	return err ?: event_ioctl(trace->fd, PERF_EVENT_IOC_ENABLE, 0);
}

static bool reports_truncation(struct softpt_ring *ring)
{
	uint64_t records[32];
	ssize_t size;

	while ((size = softpt_ring_read(ring, records, sizeof(records))) > 0) {
		const struct aux_record *aux;

		for (ssize_t at = 0; at < size; at += aux->header.size) {
			aux = (const void *)((const char *)records + at);
			if (aux->header.type == PERF_RECORD_AUX &&
			    (aux->flags & PERF_AUX_FLAG_TRUNCATED))
				return true;
		}
	}
	return false;
}

int softpt_trace_stop(struct softpt_trace *trace, const uint8_t **packets, size_t *size)
{
	int err = event_ioctl(trace->fd, PERF_EVENT_IOC_DISABLE, 0);
	struct iovec parts[2];

	*packets = NULL;
	*size = 0;
	if (err)
		return err;
	if (!trace->used || !trace->ring)
		return -EINVAL;
	*size = softpt_ring_peek(trace->ring, parts, NULL);
	*packets = parts[0].iov_base;
	/* Each context switch adds a record, so the one that says so may have found no room. */
	if (reports_truncation(trace->ring) || trace->buffer_size - *size < MIN_ROOM)
		return -ENOBUFS;
	return 0;
}

void softpt_trace_close(struct softpt_trace *trace)
{
	if (!trace)
		return;
	softpt_ring_close(trace->ring);
	if (trace->fd >= 0)
		close(trace->fd);
	free(trace);
}
