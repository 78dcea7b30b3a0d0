// SPDX-License-Identifier: GPL-2.0
/* Traces a region into a buffer that nothing empties meanwhile, and that so never wraps. */
#include "internal.h"

#define DEFAULT_CONFIG		(SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC)
#define DEFAULT_BUFFER_SIZE	(256 * KIB)
#define MIN_BUFFER_SIZE		(16 * KIB)
/* With less than this free, the driver treats the buffer as full. */
#define MIN_ROOM		KIB
#define RECORDS_SIZE		(32 * KIB)

/*
 * Each context switch adds a record, so the AUX record that flags a loss may find no room. So a
 * SOFTPT_GAPS counter runs too. It also counts when the event loses permission to trace the thread.
 */
struct softpt_trace {
	int fd;
	pid_t tid;
	bool kernel;
	size_t buffer_size, records_size;
	struct softpt_ring *ring;
	struct softpt_counters *gaps;
	bool used;			/* @ring is not new */
	bool started;
	int flagged;			/* the error that records have flagged since then */
};

struct aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
};

/* Only a new buffer is sure to start with the PSB that a decoder needs. */
static int renew_ring(struct softpt_trace *trace)
{
	struct softpt_ring_opts opts = {
		.size = sizeof(opts),
		.data_size = RECORDS_SIZE,
		.aux_size = trace->buffer_size,
	};

	/* Only a record reports a system call that was cut short, so scale their ring too. */
	if (trace->kernel && trace->buffer_size > RECORDS_SIZE)
		opts.data_size = trace->buffer_size;
	trace->records_size = opts.data_size;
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
	const enum softpt_event gaps = SOFTPT_GAPS;
	struct softpt_trace_opts opts;
	struct perf_event_attr attr;
	struct softpt_trace *new;
	int err = copy_opts(&opts, sizeof(opts), given);

	*trace = NULL;
	if (err)
		return err;
	/* These two bits need a reader while the region runs. */
	if ((opts.buffer_size && opts.buffer_size < MIN_BUFFER_SIZE) ||
	    (opts.config & (SOFTPT_LOSSLESS | SOFTPT_CODE)))
		return -EINVAL;
	if ((opts.flags & ~SOFTPT_TRACE_KERNEL) || (opts.syscalls && !opts.flags))
		return -EINVAL;
	err = driver_event_init(&attr, SOFTPT_PMU_TRACE, opts.config ?: DEFAULT_CONFIG);
	if (!err && opts.flags)
		err = include_kernel(&attr, opts.syscalls);
	if (err)
		return err;
	/* The module's parameter "lossless" would have a thread wait for ever. This bounds it. */
	attr.config |= SOFTPT_LOSSLESS;
	attr.config1 = 1ULL << SOFTPT_MAX_WAIT_MS_SHIFT;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	new->tid = gettid();
	new->kernel = opts.flags & SOFTPT_TRACE_KERNEL;
	new->buffer_size = opts.buffer_size ?: DEFAULT_BUFFER_SIZE;
	new->fd = softpt_event_open(&attr, 0, -1, -1);
	err = new->fd < 0 ? new->fd : renew_ring(new);
	err = err ?: softpt_counters_open(&gaps, 1, NULL, &new->gaps);
	if (err)
		softpt_trace_close(new);
	else
		*trace = new;
	return err;
}

int softpt_trace_start(struct softpt_trace *trace)
{
	int err = check_thread(trace->tid);

	if (err)
		return err;
	if (trace->used)
		err = event_ioctl(trace->fd, PERF_EVENT_IOC_DISABLE, 0) ?: renew_ring(trace);
	trace->used = true;
	trace->flagged = 0;
	err = err ?: softpt_counters_start(trace->gaps) ?:
	      event_ioctl(trace->fd, PERF_EVENT_IOC_ENABLE, 0);
	trace->started = !err;
	return err;
}

/* Consumes the records. Returns 0 if they show no loss. */
static int check_records(const struct softpt_trace *trace)
{
	uint64_t records[32], flags = 0;
	size_t total = 0;
	ssize_t size;

	while ((size = softpt_ring_read(trace->ring, records, sizeof(records))) > 0) {
		const struct aux_record *aux;

		for (ssize_t at = 0; at < size; at += aux->header.size) {
			aux = (const void *)((const char *)records + at);
			if (aux->header.type == PERF_RECORD_AUX)
				flags |= aux->flags;
		}
		total += size;
	}
	if (size)
		return size;
	if (flags & PERF_AUX_FLAG_TRUNCATED ||
	    (trace->kernel && total + sizeof(struct aux_record) >= trace->records_size))
		return -ENOBUFS;
	return flags & PERF_AUX_FLAG_PARTIAL ? -ENODATA : 0;
}

int softpt_trace_stop(struct softpt_trace *trace, const uint8_t **packets, size_t *size)
{
	int err = check_thread(trace->tid) ?: event_ioctl(trace->fd, PERF_EVENT_IOC_DISABLE, 0);
	struct iovec parts[2];
	uint64_t gaps;

	*packets = NULL;
	*size = 0;
	if (err || !trace->started)
		return err ?: -EINVAL;
	err = softpt_counters_stop(trace->gaps, &gaps);
	*size = softpt_ring_peek(trace->ring, parts, NULL);
	*packets = parts[0].iov_base;
	if (trace->buffer_size - *size < MIN_ROOM)
		return -ENOBUFS;
	trace->flagged = trace->flagged ?: check_records(trace);
	return trace->flagged ?: err;
}

void softpt_trace_close(struct softpt_trace *trace)
{
	if (!trace)
		return;
	softpt_counters_close(trace->gaps);
	softpt_ring_close(trace->ring);
	if (trace->fd >= 0)
		close(trace->fd);
	free(trace);
}
