// SPDX-License-Identifier: GPL-2.0
/* The replay: records in order of time, each after the trace that led up to it. */
#include <stdlib.h>
#include <string.h>

#include "observe.h"
#include "util/alloc.h"

#define END_OF_TIME (~0ULL)

struct queued {
	struct origin origin;
	u64 serial;
	union record *record;
};

/* Decodes every stream up to @ns, the one that is furthest behind first. */
static void decode_until(struct recording *recording, u64 ns)
{
	for (;;) {
		struct stream *behind = NULL;
		u64 until = ns;

		vector_each(stream, &recording->streams) {
			if (stream->finished || stream->ns > until)
				continue;
			if (behind)
				until = max_u64(behind->ns, stream->ns);
			if (!behind || stream->ns < behind->ns)
				behind = stream;
		}
		if (!behind || recording->observers.stopped)
			return;
		stream_run(behind, recording, until);
	}
}

static void map_code(struct recording *recording, const struct mmap2_record *map)
{
	if ((map->header.misc & PERF_RECORD_MISC_MMAP_DATA) || (int)map->pid < 0)
		return;
	space_map(&thread_get(recording, map->pid, map->tid)->process->space,
		  (struct mapping){ map->start, map->size, map->offset,
				    { binary_mapped(&recording->image, map) } });
}

static void patch_code(struct recording *recording, const struct text_poke_record *poke)
{
	if (kernel_patch(&recording->image, poke))
		threads_forget_code(recording, poke->address, poke->address + poke->new_size);
}

static void run_thread(struct stream *stream, int pid, int tid)
{
	if (stream && stream->cpu >= 0) {
		stream->pid = pid;
		stream->tid = tid;
	}
}

/* These say when something happened to a thread, and so mean nothing out of order. */
static void apply_timed(struct recording *recording, const union record *record,
			const struct origin *origin)
{
	struct stream *stream = recording_stream(recording, origin);
	struct thread *thread = thread_find(recording, origin->tid);
	bool out = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT;

	switch (record->header.type) {
	case PERF_RECORD_ITRACE_START:
		run_thread(stream, record->itrace_start.pid, record->itrace_start.tid);
		break;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		if (thread)
			notify(recording, schedule, thread, origin->time, out,
			       record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
		if (!out)
			run_thread(stream, origin->pid, origin->tid);
		else if (thread && stream && stream->in_hole)
			stream_lose_thread(thread);
		break;
	case PERF_RECORD_AUX:
		if (thread && (record->aux.flags & PERF_AUX_FLAG_TRUNCATED))
			stream_lose_thread(thread);
		break;
	case PERF_RECORD_EXIT:
		thread = thread_find(recording, record->task.tid);
		if (thread)
			thread_exit(thread, END_EXIT);
		break;
	}
}

static void apply(struct recording *recording, const union record *record,
		  const struct origin *origin)
{
	bool exec = record->header.misc & PERF_RECORD_MISC_COMM_EXEC;

	/* These two are frequent, and change nothing that a step reads. */
	if (record->header.type != PERF_RECORD_SWITCH &&
	    record->header.type != PERF_RECORD_ITRACE_START)
		pipeline_drain(&recording->pipeline);
	if (record->header.type == PERF_RECORD_COMM && exec && !recording->profile.tree.count)
		recording->saw_exec = true;
	notify(recording, record, record, origin);
	if (record->header.type == PERF_RECORD_MMAP2)
		map_code(recording, &record->mmap2);
	else if (record->header.type == PERF_RECORD_COMM)
		thread_rename(recording, &record->comm, exec && recording->ordered);
	else if (record->header.type == PERF_RECORD_FORK)
		thread_fork(recording, &record->task);
	else if (record->header.type == PERF_RECORD_TEXT_POKE)
		patch_code(recording, &record->text_poke);
	else if (recording->ordered)
		apply_timed(recording, record, origin);
}

static bool matters(const struct recording *recording, const union record *record)
{
	if (recording->observers.records)
		return record->header.type != RECORD_AUXTRACE;
	switch (record->header.type) {
	case PERF_RECORD_AUX:
		return record->aux.flags & PERF_AUX_FLAG_TRUNCATED;
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_TEXT_POKE:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return true;
	default:
		return false;
	}
}

static int compare_queued(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return compare_u64(a->origin.time, b->origin.time) ?: compare_u64(a->serial, b->serial);
}

static void apply_queue(struct recording *recording, u64 until_ns)
{
	size_t kept = 0;

	vector_sort(&recording->queue, compare_queued);
	vector_each(item, &recording->queue) {
		if (item->origin.time > until_ns) {
			recording->queue.at[kept++] = *item;
			continue;
		}
		if (recording->ordered && item->origin.time)
			decode_until(recording, item->origin.time - 1);
		if (!recording->observers.stopped)
			apply(recording, item->record, &item->origin);
		free(item->record);
	}
	recording->queue.len = kept;
}

/* Keeps a copy of @record until its time has come. */
void recording_enqueue(struct recording *recording, const union record *record,
		       const struct origin *origin)
{
	size_t size = record->header.size;

	/* The NUL behind it ends any string in it. */
	if (matters(recording, record))
		*vector_push(&recording->queue) = (struct queued){
			*origin, recording->enqueued++, memcpy(zalloc(size + 1), record, size) };
}

/* All records and all trace up to @until_ns must be there. */
void recording_advance(struct recording *recording, u64 until_ns)
{
	apply_queue(recording, until_ns);
	decode_until(recording, until_ns);
	pipeline_drain(&recording->pipeline);
}

/* Replays all that is left, and finishes the profile. */
void recording_end(struct recording *recording)
{
	recording_advance(recording, END_OF_TIME);
	progress_hide(&recording->progress);
	pipeline_finish(&recording->pipeline);
	threads_exit(recording);
	missing_describe(recording);
	profile_finish(&recording->profile, INSTRUCTIONS);
}

/* Replays a file. */
void recording_replay(struct recording *recording)
{
	struct reader *reader = &recording->reader;
	u64 latest = 0, settled = 0;

	reader_rewind(reader);
	while (!recording->observers.stopped && reader_next(reader)) {
		/* A round empties each CPU's ring, so what the last but one held is complete. */
		if (reader->record.header.type == RECORD_FINISHED_ROUND) {
			apply_queue(recording, settled);
			settled = latest;
		} else if (matters(recording, &reader->record)) {
			recording_enqueue(recording, &reader->record, &reader->origin);
			latest = max_u64(latest, reader->origin.time);
		}
	}
	recording_end(recording);
}
