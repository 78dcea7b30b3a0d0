// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "fate.h"
#include "recorder.h"
#include "util/alloc.h"
#include "util/message.h"

/* About what a limit on the size costs. */
#define PIECE_SIZE (64 * KIB)

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_SIZE (sizeof(PSB) - 1)

/* The @size bytes of @whole that start @skip bytes into it. */
struct stretch stretch_narrow(const struct stretch *whole, u64 skip, u64 size)
{
	struct stretch piece = { .offset = whole->offset + skip, .size = size };

	for (int i = 0; i < 2; i++) {
		const struct iovec *part = &whole->parts[i];
		u64 skipped = min_u64(skip, part->iov_len);
		u64 taken = min_u64(size, part->iov_len - skipped);

		piece.parts[i] = (struct iovec){ part->iov_base + skipped, taken };
		skip -= skipped;
		size -= taken;
	}
	return piece;
}

u8 *stretch_copy(const struct stretch *trace)
{
	u8 *bytes = must(malloc(trace->size));

	memcpy(mempcpy(bytes, trace->parts[0].iov_base, trace->parts[0].iov_len),
	       trace->parts[1].iov_base, trace->parts[1].iov_len);
	return bytes;
}

struct stretch ring_peek(const struct ring *ring)
{
	struct stretch trace;

	trace.size = softpt_ring_peek(ring->buffers, trace.parts, &trace.offset);
	return trace;
}

static void count_losses(struct recorder *recorder, const struct aux_record *aux)
{
	recorder->losses += !!(aux->flags & PERF_AUX_FLAG_TRUNCATED);
	recorder->gaps += !!(aux->flags & PERF_AUX_FLAG_PARTIAL);
	if (aux->flags & SOFTPT_AUX_FLAG_DENIED)
		describe_omission(recorder, "a process was not traced once it had changed %s",
				  "its user or group; record with CAP_SYS_PTRACE");
}

/* Returns whether it belongs in the file. */
static bool inspect_record(struct recorder *recorder, struct ring *ring,
			   struct perf_event_header *header)
{
	struct sample_id *id = (struct sample_id *)((u8 *)header + header->size) - 1;

	id->time = clock_correct(&recorder->clock, id->time);
	if (header->type == PERF_RECORD_LOST) {
		recorder->lost_records += ((struct lost_record *)header)->count;
	} else if (events_is_visitor(&recorder->events, id->id)) {
		job_note_visitor(&recorder->job, (union record *)header, id->time);
		return false;
	}
	id->id = events_listed_id(&recorder->events, id->id, header->type);
	/* These may come from a thread that is not traced. */
	if (header->type == PERF_RECORD_TEXT_POKE || header->type == PERF_RECORD_LOST)
		return true;
	job_note(&recorder->job, (union record *)header, id->time);
	ring->last_tid = id->tid;
	if (recorder->history.size)
		history_note_thread(&recorder->history, ring->cpu, id->tid, id->time);
	if (header->type == PERF_RECORD_AUX) {
		fate_note(recorder, (struct aux_record *)header, id);
		count_losses(recorder, (struct aux_record *)header);
	}
	return true;
}

/* Returns whether there were any. */
static bool copy_records(struct recorder *recorder, struct ring *ring)
{
	static u64 batch[MAX_DATA_SIZE / sizeof(u64)];
	ssize_t size = softpt_ring_read(ring->buffers, batch, sizeof(batch));
	size_t kept = 0;

	if (size < 0)
		die("cannot read the kernel's records: %s", softpt_strerror(size));
	if (!size)
		return false;
	for (ssize_t at = 0; at < size;) {
		struct perf_event_header *header = (void *)batch + at;
		size_t length = header->size;

		if (inspect_record(recorder, ring, header) &&
		    !code_take(&recorder->code, (union record *)header)) {
			memmove((void *)batch + kept, header, length);
			kept += length;
		}
		at += length;
	}
	writer_append(&recorder->writer, batch, kept);
	return true;
}

void drain_write(struct recorder *recorder, struct ring *ring, const struct stretch *piece)
{
	static u8 padding[8];
	struct auxtrace_record record = {
		.header = { .type = RECORD_AUXTRACE, .size = sizeof(record) },
		.size = ROUND_UP(piece->size, sizeof(padding)),
		.offset = piece->offset,
		.tsc = __rdtsc(),
		.index = ring - recorder->events.rings.at,
		.tid = -1,
		.cpu = ring->cpu,
	};
	struct iovec parts[] = { { &record, sizeof(record) }, piece->parts[0], piece->parts[1],
				 { padding, record.size - piece->size } };

	if (!room_take(&recorder->room, sizeof(record) + record.size))
		return;
	writer_append_parts(&recorder->writer, parts, ARRAY_SIZE(parts));
	if (!recorder->writer.error)
		recorder->trace_bytes += piece->size;
}

/* The offset of the first PSB that is certain, or else @size. */
u64 find_psb(const u8 *bytes, u64 size)
{
	const u8 *psb = memmem(bytes, size, PSB, PSB_SIZE);

	/* The packet before it may end in the same two bytes, but none after it starts so. */
	for (; psb && psb + 2 + PSB_SIZE <= bytes + size; psb += 2)
		if (memcmp(psb + 2, PSB, PSB_SIZE))
			return psb - bytes;
	return size;
}

/* perf cannot decode a packet that straddles two pieces, so one ends at a PSB or at the head. */
static u64 next_piece_size(const struct stretch *pending)
{
	u64 size = min_u64(pending->size, PIECE_SIZE);
	struct stretch rest = stretch_narrow(pending, size, pending->size - size);
	u64 skip = find_psb(rest.parts[0].iov_base, rest.parts[0].iov_len);

	if (skip == rest.parts[0].iov_len)
		skip += find_psb(rest.parts[1].iov_base, rest.parts[1].iov_len);
	return size + skip;
}

static void copy_trace(struct recorder *recorder, struct ring *ring)
{
	struct stretch *pending = &ring->pending;

	while (pending->size) {
		struct stretch piece = stretch_narrow(pending, 0, next_piece_size(pending));

		if (recorder->history.size)
			history_add(&recorder->history, ring->cpu, &piece);
		else
			drain_write(recorder, ring, &piece);
		softpt_ring_consume(ring->buffers, piece.size);
		*pending = stretch_narrow(pending, piece.size, pending->size - piece.size);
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

	room_measure(&recorder->room);
	if (!room_take(&recorder->room, 0))
		return;
	if (!events->snapshot)
		vector_each(ring, &events->rings)
			ring->pending = ring_peek(ring);
	if (recorder->stop.wanted)
		stop_apply(&recorder->stop, events, &recorder->clock);
	code_begin_round(&recorder->code);
	clock_advance(&recorder->clock);
	vector_each(ring, &events->rings)
		wrote |= copy_records(recorder, ring);
	wrote |= code_end_round(&recorder->code);
	job_end_round(recorder);
	vector_each(ring, &events->rings) {
		wrote |= ring->pending.size > 0;
		copy_trace(recorder, ring);
	}
	if (wrote)
		finish_round(recorder);
}

/* Tracing must be off, so that the buffer holds still. */
static void freeze(struct ring *ring, u64 buffer_size)
{
	struct stretch now = ring_peek(ring), *frozen = &ring->frozen;
	u8 *copy = frozen->parts[0].iov_base ?: zalloc(buffer_size), *to = copy;

	ring->unsaved = now.size != frozen->size;
	for (int i = 0; i < 2; to += now.parts[i++].iov_len) {
		if (memcmp(to, now.parts[i].iov_base, now.parts[i].iov_len)) {
			memcpy(to, now.parts[i].iov_base, now.parts[i].iov_len);
			ring->unsaved = true;
		}
	}
	*frozen = (struct stretch){ { { copy, now.size } }, now.offset, now.size };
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
	/* Decoders drop what two snapshots have in common. */
	vector_each(ring, &events->rings)
		if (ring->unsaved)
			drain_write(recorder, ring, &ring->frozen);
	finish_round(recorder);
}
