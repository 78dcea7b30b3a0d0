// SPDX-License-Identifier: GPL-2.0
/* An event's two buffers. perf_event_open(2) describes them under "MMAP layout". */
#include <sys/mman.h>

#include "internal.h"

#define DEFAULT_DATA_SIZE (32 * KIB)
/* The driver stores whole words, and so leaves a few bytes past the head that are not trace. */
#define STRAY_BYTES 32

struct buffer {
	uint8_t *base;
	size_t size;
};

struct softpt_ring {
	struct perf_event_mmap_page *page;	/* followed by @data */
	struct buffer data, aux;
	bool snapshot;
};

static bool is_buffer_size(size_t size)
{
	return size >= PAGE_BYTES && !(size & (size - 1));
}

static int map_buffers(struct softpt_ring *ring, int fd)
{
	/* The kernel overwrites an AUX area that is mapped read-only. */
	int aux_prot = ring->snapshot ? PROT_READ : PROT_READ | PROT_WRITE;
	size_t size = PAGE_BYTES + ring->data.size;
	uint8_t *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (area == MAP_FAILED)
		return -errno;
	ring->page = (struct perf_event_mmap_page *)area;
	ring->data.base = area + PAGE_BYTES;
	if (!ring->aux.size)
		return 0;

	ring->page->aux_offset = size;
	ring->page->aux_size = ring->aux.size;
	area = mmap(NULL, ring->aux.size, aux_prot, MAP_SHARED, fd, size);
	if (area == MAP_FAILED)
		return -errno;
	ring->aux.base = area;
	return 0;
}

int softpt_ring_open(int fd, const struct softpt_ring_opts *given, struct softpt_ring **ring)
{
	struct softpt_ring_opts opts;
	struct softpt_ring *new;
	int err = copy_opts(&opts, sizeof(opts), given);

	*ring = NULL;
	if (err)
		return err;
	opts.data_size = opts.data_size ?: DEFAULT_DATA_SIZE;
	if (!is_buffer_size(opts.data_size) || (opts.aux_size && !is_buffer_size(opts.aux_size)) ||
	    (opts.flags & ~(uint64_t)SOFTPT_RING_SNAPSHOT))
		return -EINVAL;

	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	new->data.size = opts.data_size;
	new->aux.size = opts.aux_size;
	new->snapshot = opts.flags & SOFTPT_RING_SNAPSHOT;
	err = map_buffers(new, fd);
	if (err)
		softpt_ring_close(new);
	else
		*ring = new;
	return err;
}

void softpt_ring_close(struct softpt_ring *ring)
{
	if (!ring)
		return;
	if (ring->aux.base)
		munmap(ring->aux.base, ring->aux.size);
	if (ring->page)
		munmap(ring->page, PAGE_BYTES + ring->data.size);
	free(ring);
}

/* A range of a ring buffer is one or two ranges of memory. */
static void split_range(const struct buffer *buffer, uint64_t from, size_t size,
			struct iovec parts[2])
{
	size_t start = from & (buffer->size - 1);
	size_t first = size < buffer->size - start ? size : buffer->size - start;

	parts[0] = (struct iovec){ buffer->base + start, first };
	parts[1] = (struct iovec){ buffer->base, size - first };
}

/* Records are aligned to the size of their header, which therefore never wraps. */
static size_t record_size(const struct buffer *data, uint64_t at)
{
	return ((const struct perf_event_header *)(data->base + (at & (data->size - 1))))->size;
}

ssize_t softpt_ring_read(struct softpt_ring *ring, void *records, size_t size)
{
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail, end = tail;
	struct iovec parts[2];

	if (head == tail)
		return 0;
	if (head - tail > ring->data.size)
		return -EBADMSG;
	while (end != head) {
		size_t next = record_size(&ring->data, end);

		if (!next || next % sizeof(struct perf_event_header) || next > head - end)
			return -EBADMSG;
		if (end - tail + next > size)
			break;
		end += next;
	}
	if (end == tail)
		return -ENOBUFS;

	split_range(&ring->data, tail, end - tail, parts);
	memcpy(mempcpy(records, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base,
	       parts[1].iov_len);
	__atomic_store_n(&ring->page->data_tail, end, __ATOMIC_RELEASE);
	return end - tail;
}

/* In a snapshot the head is only a position. The buffer has wrapped if trace lies beyond it. */
static size_t snapshot_range(const struct buffer *aux, uint64_t head, uint64_t *from)
{
	size_t position = head & (aux->size - 1);
	size_t clean = position + STRAY_BYTES;
	const uint8_t *beyond = aux->base + clean;
	bool wrapped = clean < aux->size &&
		       (*beyond || memcmp(beyond, beyond + 1, aux->size - clean - 1));

	*from = wrapped ? position : 0;
	return wrapped ? aux->size : position;
}

size_t softpt_ring_peek(struct softpt_ring *ring, struct iovec parts[2], uint64_t *offset)
{
	uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
	uint64_t from = ring->page->aux_tail;
	size_t size = head - from;

	if (!ring->aux.size)
		from = size = 0;
	else if (ring->snapshot)
		size = snapshot_range(&ring->aux, head, &from);
	split_range(&ring->aux, from, size, parts);
	if (offset)
		*offset = from;
	return size;
}

int softpt_ring_consume(struct softpt_ring *ring, size_t size)
{
	uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->aux_tail;

	if (ring->snapshot || size > head - tail)
		return -EINVAL;
	__atomic_store_n(&ring->page->aux_tail, tail + size, __ATOMIC_RELEASE);
	return 0;
}
