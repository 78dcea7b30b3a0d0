/* SPDX-License-Identifier: GPL-2.0 */
/* An event's data area: the mmap page and the ring of records. */
#ifndef SELFTESTS_RING_H
#define SELFTESTS_RING_H

#include <linux/perf_event.h>

#include "util.h"

/* Room for the largest record. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		__u64 offset, size, flags;
	} aux;
	struct {
		struct perf_event_header header;
		__u64 words[];
	} body;
	__u8 bytes[1 << 16];
};

struct ring {
	struct perf_event_mmap_page *page;
	size_t data_size;
};

/* @data_size is a power of two pages. Returns 0 or a negative errno. */
int ring_map(struct ring *ring, int fd, size_t data_size);
void ring_unmap(struct ring *ring);

/* Takes the oldest record out of the ring. Returns false if there is none. */
bool ring_next(struct ring *ring, union record *record);

/* Converts a TSC value to perf's clock. Needs page->cap_user_time_zero. */
__u64 ring_tsc_to_ns(const struct ring *ring, __u64 tsc);

/* Copies @length bytes at the unwrapped @position out of a circular @area. */
void copy_wrapped(void *to, const void *area, size_t area_size, __u64 position, size_t length);

#endif
