// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "event.h"
#include "recorder.h"

#define DATA_SIZE KIB(64)

int recorder_map(struct recorder *rec, int fd, const struct trace_options *options)
{
	int prot = options->snapshot ? PROT_READ : PROT_READ | PROT_WRITE;
	struct perf_event_mmap_page *page;
	int error;

	*rec = (struct recorder) {
		.fd = fd,
		.aux_size = options->aux_size ?: MIB(1),
		.snapshot = options->snapshot,
	};
	error = ring_map(&rec->ring, fd, DATA_SIZE);
	if (error)
		return error;
	page = rec->ring.page;
	page->aux_offset = PAGE_BYTES + DATA_SIZE;
	page->aux_size = rec->aux_size;
	rec->aux = mmap(NULL, rec->aux_size, prot, MAP_SHARED, fd, page->aux_offset);
	if (rec->aux == MAP_FAILED) {
		error = -errno;
		ring_unmap(&rec->ring);
	}
	return error;
}

void recorder_open_attr(struct recorder *rec, const struct perf_event_attr *attr,
			const struct trace_options *options, pid_t pid, int cpu)
{
	MUST(recorder_map(rec, MUST(event_open(attr, pid, cpu, -1)), options));
	if (options->filter)
		MUST(event_set_filter(rec->fd, options->filter));
}

void recorder_open(struct recorder *rec, const struct trace_options *options, pid_t pid)
{
	struct perf_event_attr attr = trace_attr(options->engine, options->terms);

	recorder_open_attr(rec, &attr, options, pid, -1);
}

static void count_records(struct recorder *rec)
{
	union record record;

	while (ring_next(&rec->ring, &record)) {
		if (record.header.type == PERF_RECORD_ITRACE_START)
			rec->itrace_starts++;
		if (record.header.type != PERF_RECORD_AUX)
			continue;
		rec->reported_bytes += record.aux.size;
		if (record.aux.flags & PERF_AUX_FLAG_TRUNCATED)
			rec->truncations++;
		if (record.aux.flags & PERF_AUX_FLAG_PARTIAL)
			rec->partials++;
	}
}

static void take(struct recorder *rec, __u64 position, size_t length)
{
	struct bytes *trace = &rec->trace;

	if (length > rec->aux_size)
		die("aux_head is %zu bytes ahead in a buffer of %zu", length, rec->aux_size);
	trace->at = grow(trace->at, &trace->capacity, trace->count + length, 1);
	copy_wrapped(trace->at + trace->count, rec->aux, rec->aux_size, position, length);
	trace->count += length;
}

bool recorder_drain(struct recorder *rec)
{
	struct perf_event_mmap_page *page = rec->ring.page;
	size_t truncations = rec->truncations;
	__u64 head;

	count_records(rec);
	head = __atomic_load_n(&page->aux_head, __ATOMIC_ACQUIRE);
	if (rec->snapshot) {
		/* What was never written is zero, which is the PAD packet. */
		rec->trace.count = 0;
		take(rec, head, rec->aux_size);
	} else {
		take(rec, page->aux_tail, head - page->aux_tail);
		__atomic_store_n(&page->aux_tail, head, __ATOMIC_RELEASE);
	}
	return rec->truncations > truncations;
}

bool recorder_poll(struct recorder *rec, int timeout_ms)
{
	struct pollfd event = { .fd = rec->fd, .events = POLLIN };

	return poll(&event, 1, timeout_ms) == 1 && (event.revents & POLLIN);
}

void recorder_stop(struct recorder *rec)
{
	if (!rec->ring.page)
		return;
	event_disable(rec->fd);
	recorder_drain(rec);
}

void recorder_close(struct recorder *rec)
{
	if (!rec->ring.page)
		return;
	MUST(munmap(rec->aux, rec->aux_size));
	ring_unmap(&rec->ring);
	MUST(close(rec->fd));
}

void recorder_free(struct recorder *rec)
{
	recorder_close(rec);
	free(rec->trace.at);
	rec->trace = (struct bytes) {};
}
