// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "ring.h"

int ring_map(struct ring *ring, int fd, size_t data_size)
{
	void *area = mmap(NULL, PAGE_BYTES + data_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (area == MAP_FAILED)
		return -errno;
	ring->page = area;
	ring->data_size = data_size;
	return 0;
}

void ring_unmap(struct ring *ring)
{
	if (ring->page)
		MUST(munmap(ring->page, PAGE_BYTES + ring->data_size));
	ring->page = NULL;
}

void copy_wrapped(void *to, const void *area, size_t area_size, __u64 position, size_t length)
{
	size_t offset = position % area_size;
	size_t first = MIN(length, area_size - offset);

	memcpy(to, area + offset, first);
	memcpy(to + first, area, length - first);
}

bool ring_next(struct ring *ring, union record *record)
{
	const void *data = (void *)ring->page + PAGE_BYTES;
	__u64 tail = ring->page->data_tail;

	if (tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
		return false;
	copy_wrapped(record, data, ring->data_size, tail, sizeof(record->header));
	copy_wrapped(record, data, ring->data_size, tail, record->header.size);
	__atomic_store_n(&ring->page->data_tail, tail + record->header.size, __ATOMIC_RELEASE);
	return true;
}

__u64 ring_tsc_to_ns(const struct ring *ring, __u64 tsc)
{
	const struct perf_event_mmap_page *page = ring->page;

	return page->time_zero + (__u64)((__uint128_t)tsc * page->time_mult >> page->time_shift);
}
