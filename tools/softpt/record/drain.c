// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <x86intrin.h>

#include "recorder.h"

/* About what a full disk costs. */
#define PIECE_SIZE (64 * KIB)

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_SIZE (sizeof(PSB) - 1)

/* A range of a ring buffer is one or two ranges of memory. */
static void ring_parts(struct iovec parts[2], u8 *base, u64 ring_size, u64 from, u64 size)
{
	u64 start = from % ring_size, first = min_u64(size, ring_size - start);

	parts[0] = (struct iovec){ base + start, first };
	parts[1] = (struct iovec){ base, size - first };
}

static void count_losses(struct recorder *recorder, const struct aux_record *aux)
{
	recorder->losses += !!(aux->flags & PERF_AUX_FLAG_TRUNCATED);
	recorder->gaps += !!(aux->flags & PERF_AUX_FLAG_PARTIAL);
}

static void inspect_record(struct recorder *recorder, struct perf_event_header *header)
{
	struct sample_id *id = (struct sample_id *)((u8 *)header + header->size) - 1;

	id->time = clock_correct(&recorder->clock, id->time);
	if (header->type == PERF_RECORD_MMAP2)
		add_build_id((struct mmap2_record *)header);
	else if (header->type == PERF_RECORD_LOST)
		recorder->sideband_losses++;
	else if (header->type == PERF_RECORD_AUX)
		count_losses(recorder, (struct aux_record *)header);
}

/* Returns whether there were any. */
static bool copy_records(struct recorder *recorder, struct ring *ring)
{
	static u64 batch[MAX_DATA_SIZE / sizeof(u64)];
	struct perf_event_mmap_page *page = ring->page;
	u64 head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	u64 size = head - page->data_tail;
	struct perf_event_header *header;
	struct iovec parts[2];

	if (!size)
		return false;
	ring_parts(parts, (u8 *)page + page->data_offset, page->data_size, page->data_tail, size);
	memcpy(mempcpy(batch, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base,
	       parts[1].iov_len);
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);

	for (u64 at = 0; at < size; at += header->size) {
		header = (void *)batch + at;
		inspect_record(recorder, header);
	}
	writer_append(&recorder->writer, batch, size);
	return true;
}

static void copy_piece(struct recorder *recorder, struct ring *ring, u8 *buffer, u64 from, u64 size)
{
	static u8 padding[8];
	struct auxtrace_record record = {
		.header = { .type = RECORD_AUXTRACE, .size = sizeof(record) },
		.size = ROUND_UP(size, sizeof(padding)),
		.offset = from,
		.tsc = __rdtsc(),
		.index = ring - recorder->events.rings.at,
		.tid = -1,
		.cpu = ring->cpu,
	};
	struct iovec parts[] = { { &record, sizeof(record) }, {}, {},
				 { padding, record.size - size } };

	ring_parts(&parts[1], buffer, recorder->events.aux_size, from, size);
	writer_append_parts(&recorder->writer, parts, ARRAY_SIZE(parts));
	if (!recorder->writer.error)
		recorder->trace_bytes += size;
}

/* The offset of the first PSB that is certain, or else @size. */
static u64 find_psb(const u8 *bytes, u64 size)
{
	const u8 *psb = memmem(bytes, size, PSB, PSB_SIZE);

	/* The packet before it may end in the same two bytes, but none after it starts so. */
	for (; psb && psb + 2 + PSB_SIZE <= bytes + size; psb += 2)
		if (memcmp(psb + 2, PSB, PSB_SIZE))
			return psb - bytes;
	return size;
}

/* perf cannot decode a packet that straddles two pieces, so one ends at a PSB or at the head. */
static u64 next_piece_size(const struct ring *ring, u64 ring_size)
{
	u64 pending = ring->aux_head - ring->aux_tail, size = min_u64(pending, PIECE_SIZE), skip;
	struct iovec parts[2];

	ring_parts(parts, ring->aux, ring_size, ring->aux_tail + size, pending - size);
	skip = find_psb(parts[0].iov_base, parts[0].iov_len);
	if (skip == parts[0].iov_len)
		skip += find_psb(parts[1].iov_base, parts[1].iov_len);
	return size + skip;
}

static void copy_trace(struct recorder *recorder, struct ring *ring)
{
	while (ring->aux_tail != ring->aux_head) {
		u64 size = next_piece_size(ring, recorder->events.aux_size);

		copy_piece(recorder, ring, ring->aux, ring->aux_tail, size);
		ring->aux_tail += size;
		__atomic_store_n(&ring->page->aux_tail, ring->aux_tail, __ATOMIC_RELEASE);
	}
}

static void finish_round(struct recorder *recorder)
{
	struct perf_event_header round = { .type = RECORD_FINISHED_ROUND, .size = sizeof(round) };

	writer_append(&recorder->writer, &round, sizeof(round));
	writer_commit(&recorder->writer);
}

/* Records go first, so that wherever the file ends, it explains the trace that it holds. */
void drain(struct recorder *recorder)
{
	struct events *events = &recorder->events;
	bool wrote = false;

	vector_each(ring, &events->rings)
		ring->aux_head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
	clock_advance(&recorder->clock);
	vector_each(ring, &events->rings)
		wrote |= copy_records(recorder, ring);
	if (!events->snapshot) {
		vector_each(ring, &events->rings) {
			wrote |= ring->aux_tail != ring->aux_head;
			copy_trace(recorder, ring);
		}
	}
	if (wrote)
		finish_round(recorder);
}

/* Tracing must be off, so that the buffer holds still. */
static void freeze(struct ring *ring, u64 size)
{
	ring->frozen = ring->frozen ?: zalloc(size);
	ring->unsaved = memcmp(ring->frozen, ring->aux, size);
	if (ring->unsaved)
		memcpy(ring->frozen, ring->aux, size);
	ring->frozen_head = ring->page->aux_head % size;
}

/*
 * In a snapshot buffer the head is only a position.  The buffer has wrapped if anything lies
 * beyond it; decoders drop what two snapshots have in common.
 */
static void copy_frozen(struct recorder *recorder, struct ring *ring)
{
	u64 size = recorder->events.aux_size, head = ring->frozen_head;
	const u8 *beyond = ring->frozen + head;

	if (*beyond || memcmp(beyond, beyond + 1, size - head - 1))
		copy_piece(recorder, ring, ring->frozen, head, size);
	else
		copy_piece(recorder, ring, ring->frozen, 0, head);
}

/* The program runs untraced while the buffers are copied, but not while they are saved. */
void drain_snapshot(struct recorder *recorder, bool resume)
{
	struct events *events = &recorder->events;

	events_switch(events, TRACE, false);
	vector_each(ring, &events->rings)
		freeze(ring, events->aux_size);
	events_switch(events, TRACE, resume);

	drain(recorder);
	vector_each(ring, &events->rings)
		if (ring->unsaved)
			copy_frozen(recorder, ring);
	finish_round(recorder);
}
