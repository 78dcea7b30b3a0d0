/* SPDX-License-Identifier: GPL-2.0 */
/*
 * libsoftpt: exact counts and Intel PT traces from the softpt driver. See libsoftpt(3).
 *
 * A function that can fail returns a negative errno. The library prints nothing and has no
 * global state. Each object is for one thread at a time, and a region is started and stopped by
 * the thread that opened it (-EXDEV).
 *
 * An options struct starts with its own size, so that it can grow. A field that is 0 means the
 * default, and a NULL pointer means all defaults.
 */
#ifndef SOFTPT_SOFTPT_H
#define SOFTPT_SOFTPT_H

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "uapi/softpt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The call that ends a region is part of it, so keep the dynamic linker out of that call. */
#if defined(__GNUC__) && !defined(__clang__)
#define SOFTPT_BOUND_AT_LOAD __attribute__((__noplt__))
#else
#define SOFTPT_BOUND_AT_LOAD
#endif

/* The cause of an error that a function here has returned, and the fix if there is one. */
const char *softpt_strerror(int error);

/* Counting a region of the calling thread */

struct softpt_counters;

struct softpt_counters_opts {
	size_t size;
	uint64_t config;	/* added to each event's: SOFTPT_ENGINE_* */
};

int softpt_counters_open(const enum softpt_event *events, size_t nr,
			 const struct softpt_counters_opts *opts,
			 struct softpt_counters **counters);
int softpt_counters_start(struct softpt_counters *counters);
/*
 * Stores what each event has counted since the start. The counts are exact only if it returns 0.
 * With -ENODATA they are too low, and with any other error they are 0.
 */
SOFTPT_BOUND_AT_LOAD int softpt_counters_stop(struct softpt_counters *counters, uint64_t *counts);
void softpt_counters_close(struct softpt_counters *counters);

/* Tracing a region of the calling thread */

struct softpt_trace;

/* Trace system calls too. That needs CAP_SYS_ADMIN, and the module's kernel=1 (-EOPNOTSUPP). */
#define SOFTPT_TRACE_KERNEL	1

struct softpt_trace_opts {
	size_t size;
	uint64_t config;	/* default: SOFTPT_PT | SOFTPT_BRANCH | SOFTPT_TSC */
	size_t buffer_size;	/* a power of two from 16 KiB; default: 256 KiB */
	uint64_t flags;		/* SOFTPT_TRACE_* */
	const struct softpt_syscalls *syscalls;	/* with SOFTPT_TRACE_KERNEL; default: all */
};

int softpt_trace_open(const struct softpt_trace_opts *opts, struct softpt_trace **trace);
int softpt_trace_start(struct softpt_trace *trace);
/*
 * Gives the packets since the start, which last until the next start or the close.
 * They are whole only if it returns 0. With -ENOBUFS they end where the buffer was full, and
 * with -ENODATA they have a gap.
 */
SOFTPT_BOUND_AT_LOAD int softpt_trace_stop(struct softpt_trace *trace, const uint8_t **packets,
					   size_t *size);
void softpt_trace_close(struct softpt_trace *trace);

/* The PMUs */

struct softpt_pmu;

enum softpt_pmu_kind {
	SOFTPT_PMU_TRACE,
	SOFTPT_PMU_COUNT,
};

/* Returns -ENODEV if the module is not loaded. */
int softpt_pmu_open(enum softpt_pmu_kind kind, struct softpt_pmu **pmu);
const char *softpt_pmu_name(const struct softpt_pmu *pmu);
uint32_t softpt_pmu_type(const struct softpt_pmu *pmu);
/* The number in a file of the PMU's directory, such as "nr_addr_filters" or "caps/mtc". */
int softpt_pmu_read(const struct softpt_pmu *pmu, const char *file, uint64_t *value);
void softpt_pmu_close(struct softpt_pmu *pmu);

/* Events, of these PMUs or of any other */

/* Makes @attr, of @size bytes, a disabled event of the kind that needs no privilege. */
void softpt_event_init(struct perf_event_attr *attr, size_t size, uint32_t type, uint64_t config);
/* As perf_event_open(2). Returns a descriptor that is closed on exec. */
int softpt_event_open(struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd);

/* An event's buffers: one of records and, for the trace PMU, one of packets */

struct softpt_ring;

#define SOFTPT_RING_SNAPSHOT	1	/* new packets overwrite old ones */

struct softpt_ring_opts {
	size_t size;
	size_t data_size;	/* for records: a power of two from 4 KiB; default: 32 KiB */
	size_t aux_size;	/* for packets: likewise; default: none */
	uint64_t flags;		/* SOFTPT_RING_* */
};

/* Returns -EPERM if the buffers exceed the locked-memory limit. @fd stays the caller's. */
int softpt_ring_open(int fd, const struct softpt_ring_opts *opts, struct softpt_ring **ring);
/* Moves as many whole records as fit to @records. Returns their size, or 0 if there are none. */
ssize_t softpt_ring_read(struct softpt_ring *ring, void *records, size_t size);
/*
 * Points @parts at the unconsumed packets, oldest first, and returns their size. @offset, unless
 * NULL, gets the position of the first. Disable the event before looking at a snapshot.
 */
size_t softpt_ring_peek(struct softpt_ring *ring, struct iovec parts[2], uint64_t *offset);
/* Gives the oldest @size bytes of packets back to the driver. */
int softpt_ring_consume(struct softpt_ring *ring, size_t size);
void softpt_ring_close(struct softpt_ring *ring);

/* Trace time */

struct softpt_clock;

/* The clock of perf's records. Under kvmclock it cannot be opened: -EOPNOTSUPP. */
#define SOFTPT_CLOCK_PERF	(-1)

/* @id is that, or a clock of clock_gettime(2), which takes 20 ms to measure. */
int softpt_clock_open(int id, struct softpt_clock **clock);
/* The clock's nanoseconds at @tsc, which can be the 56 bits that a TSC packet has. */
uint64_t softpt_clock_ns(const struct softpt_clock *clock, uint64_t tsc);
/* The conversion as perf.data holds it: ns = zero + (tsc * mult >> shift). */
void softpt_clock_formula(const struct softpt_clock *clock, uint64_t *shift, uint64_t *mult,
			  uint64_t *zero);
/* Reads a measured clock into @now, and by how much the conversion is ahead into @drift. */
int softpt_clock_drift(const struct softpt_clock *clock, uint64_t *now, int64_t *drift);
void softpt_clock_close(struct softpt_clock *clock);

#ifdef __cplusplus
}
#endif

#endif /* SOFTPT_SOFTPT_H */
