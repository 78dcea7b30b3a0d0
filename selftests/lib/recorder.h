/* SPDX-License-Identifier: GPL-2.0 */
/* A PT event with its buffers mapped, and the trace that has been read from it. */
#ifndef SELFTESTS_RECORDER_H
#define SELFTESTS_RECORDER_H

#include "ring.h"

struct bytes {
	__u8 *at;
	size_t count, capacity;
};

/* Zero is a good default for every field. */
struct trace_options {
	const char *engine;		/* "step" or "translate" */
	const char *terms;		/* as perf spells them: "tsc,noretcomp" */
	const char *filter;		/* for PERF_EVENT_IOC_SET_FILTER */
	size_t aux_size;		/* 1 MiB if 0 */
	bool snapshot;			/* map the AUX area read-only */
};

struct recorder {
	int fd;
	struct ring ring;
	void *aux;
	size_t aux_size;
	bool snapshot;

	struct bytes trace;		/* all that recorder_drain() has read */
	size_t truncations;		/* PERF_RECORD_AUX with PERF_AUX_FLAG_TRUNCATED */
	size_t partials;		/* and with PERF_AUX_FLAG_PARTIAL */
	__u64 reported_bytes;		/* the sum of all PERF_RECORD_AUX */
	size_t itrace_starts;		/* PERF_RECORD_ITRACE_START */
};

/* Opens a disabled event on the thread @pid, or on the caller if that is 0, and maps it. */
void recorder_open(struct recorder *rec, const struct trace_options *options, pid_t pid);

/* The same with the caller's own @attr, in place of the engine and terms of @options. */
void recorder_open_attr(struct recorder *rec, const struct perf_event_attr *attr,
			const struct trace_options *options, pid_t pid, int cpu);

/*
 * Maps an event that the caller has opened, and takes it over. Uses only the
 * @options about buffers. Returns 0 or a negative errno.
 */
int recorder_map(struct recorder *rec, int fd, const struct trace_options *options);

/*
 * Counts the new records and appends the new AUX data to @rec->trace. With a
 * snapshot buffer, replaces @rec->trace by the buffer's contents, oldest first.
 * Returns true if it saw a loss, after which hardware needs the event enabled again.
 */
bool recorder_drain(struct recorder *rec);

/* Waits for a wake-up. Returns false if none came within @timeout_ms. */
bool recorder_poll(struct recorder *rec, int timeout_ms);

/* Disables the event and drains it. */
void recorder_stop(struct recorder *rec);

/* Unmaps and closes the event. The trace and the counts stay until recorder_free(). */
void recorder_close(struct recorder *rec);
void recorder_free(struct recorder *rec);

#endif
