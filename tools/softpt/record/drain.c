// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "decode/psb.h"
#include "ending.h"
#include "recorder.h"
#include "util/alloc.h"
#include "util/message.h"

/* Trace is delivered in pieces of about this size, so a full sink loses at most that much. */
#define PIECE_SIZE (64 * KIB)

struct span ring_peek(const struct ring *ring)
{
	struct span trace;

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

/* Corrects its time and ID, and shows it to all who follow records.  Returns whether to keep it. */
static bool inspect_record(struct recorder *recorder, struct ring *ring,
			   struct perf_event_header *header)
{
	struct sample_id *id = (struct sample_id *)((u8 *)header + header->size) - 1;

	id->time = clock_correct(&recorder->clock, id->time);
	if (header->type == PERF_RECORD_LOST) {
		recorder->lost_records += ((struct lost_record *)header)->count;
	} else if (events_is_cgroup_id(&recorder->events, id->id)) {
		job_note_cgroup_exit(&recorder->job, (union record *)header, id->time);
		return false;
	}
	id->id = events_listed_id(&recorder->events, id->id, header->type);
	/* These may come from a thread that is not traced. */
	if (header->type == PERF_RECORD_TEXT_POKE || header->type == PERF_RECORD_LOST)
		return true;
	job_note(&recorder->job, (union record *)header, id->time);
	if (recorder->history.size)
		history_note_thread(&recorder->history, ring->cpu, id->tid, id->time);
	if (header->type == PERF_RECORD_AUX) {
		crashes_inspect(recorder, (struct aux_record *)header, id);
		count_losses(recorder, (struct aux_record *)header);
	}
	return true;
}

/* Returns whether the ring had any. */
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
	if (kept)
		sink_records(recorder->sink, batch, kept);
	return true;
}

void drain_write(struct recorder *recorder, struct ring *ring, const struct span *piece)
{
	struct sink *sink = recorder->sink;

	if (sink->full)
		return;
	sink->ops->trace(sink, ring - recorder->events.rings.at, ring->cpu, piece);
	if (!sink->full && !sink->error)
		recorder->trace_bytes += piece->size;
}

/* perf cannot decode a packet that straddles two pieces, so each ends at a PSB or at the head. */
static u64 next_piece_size(const struct span *pending)
{
	u64 size = min_u64(pending->size, PIECE_SIZE);
	struct span rest = span_slice(pending, size, pending->size - size);
	u64 skip = psb_find(rest.parts[0].iov_base, rest.parts[0].iov_len);

	if (skip == rest.parts[0].iov_len)
		skip += psb_find(rest.parts[1].iov_base, rest.parts[1].iov_len);
	return size + skip;
}

static void copy_trace(struct recorder *recorder, struct ring *ring)
{
	struct span *pending = &ring->pending;

	while (pending->size) {
		struct span piece = span_slice(pending, 0, next_piece_size(pending));

		if (recorder->history.size)
			history_add(&recorder->history, ring->cpu, &piece);
		else
			drain_write(recorder, ring, &piece);
		softpt_ring_consume(ring->buffers, piece.size);
		*pending = span_slice(pending, piece.size, pending->size - piece.size);
	}
}

void drain_end_round(struct recorder *recorder)
{
	recorder->sink->ops->end_round(recorder->sink);
}

/* One round.  Records go first, so that wherever a file ends, they explain all of its trace. */
void drain(struct recorder *recorder)
{
	struct events *events = &recorder->events;
	struct sink *sink = recorder->sink;
	bool wrote = false;

	if (sink->ops->begin_round)
		sink->ops->begin_round(sink);
	if (sink->full)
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
		drain_end_round(recorder);
}

/* A round that includes the trace of the threads that are running. */
void drain_flushed(struct recorder *recorder)
{
	u64 now_ns = clock_trace_now(&recorder->clock);

	events_flush(&recorder->events);
	recorder->sink->complete_ns = now_ns;
	drain(recorder);
}

/* Tracing must be off, so that the driver does not overwrite the buffer meanwhile. */
static void copy_snapshot(struct ring *ring, u64 buffer_size)
{
	struct span now = ring_peek(ring), *copied = &ring->snapshot;
	u8 *copy = copied->parts[0].iov_base ?: zalloc(buffer_size), *to = copy;

	ring->unsaved = now.size != copied->size;
	for (int i = 0; i < 2; to += now.parts[i++].iov_len) {
		if (memcmp(to, now.parts[i].iov_base, now.parts[i].iov_len)) {
			memcpy(to, now.parts[i].iov_base, now.parts[i].iov_len);
			ring->unsaved = true;
		}
	}
	*copied = (struct span){ { { copy, now.size } }, now.offset, now.size };
}

/* The program runs untraced while the buffers are copied, but not while they are saved. */
void drain_snapshot(struct recorder *recorder, bool resume)
{
	struct events *events = &recorder->events;

	events_enable(events, TRACE, false);
	vector_each(ring, &events->rings)
		copy_snapshot(ring, events->aux_size);
	events_enable(events, TRACE, resume);

	drain(recorder);
	/* Decoders drop what two snapshots have in common. */
	vector_each(ring, &events->rings)
		if (ring->unsaved)
			drain_write(recorder, ring, &ring->snapshot);
	drain_end_round(recorder);
}
