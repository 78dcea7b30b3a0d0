// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

#include "image/jit_names.h"
#include "live.h"

void live_begin(struct live *live)
{
	struct recording *recording = recording_new("the trace");

	recording->decoding.live = true;
	recording->decoding.reference_tsc = __rdtsc();
	recording->image.live = true;
	/* The recorder prints its own progress line. */
	recording->progress.quiet = true;
	live->recording = recording;
}

/* The recorder's events all end their records alike. */
static struct origin origin_of(const union record *record)
{
	struct sample_id id;

	if (record->header.type >= RECORD_USER_FIRST)
		return (struct origin){ .tid = -1, .pid = -1, .cpu = -1 };
	memcpy(&id, record->bytes + record->header.size - sizeof(id), sizeof(id));
	return (struct origin){ .time = id.time, .tid = id.tid, .pid = id.pid, .cpu = id.cpu };
}

static struct stream *stream_of(struct live *live, int cpu)
{
	return recording_add_stream(live->recording, &(struct origin){ .tid = -1, .cpu = cpu });
}

static void add_record(struct live *live, const union record *record)
{
	struct recording *recording = live->recording;
	struct origin origin = origin_of(record);

	if (record->header.type == RECORD_AUXTRACE_INFO) {
		const struct pt_info_record *info = &record->pt_info;

		recording->filter = must(strndup(info->filter, info->filter_len));
		recording_configure(recording, &live->attr, info);
	}
	/* A switch can be replayed before the CPU has any trace. */
	if (origin.time)
		stream_of(live, origin.cpu);
	if (record->header.type == PERF_RECORD_AUX && (record->aux.flags & PERF_AUX_FLAG_TRUNCATED))
		*vector_push(&stream_of(live, origin.cpu)->window.losses) =
			record->aux.offset + record->aux.size;
	recording_note(recording, record, &origin);
	recording_enqueue(recording, record, &origin);
}

/* Whole records of the recorder's. */
void live_add_records(struct live *live, const void *records, size_t size)
{
	for (const void *at = records; at < records + size;
	     at += ((const struct perf_event_header *)at)->size)
		add_record(live, at);
}

/* Takes @bytes over. */
void live_add_trace(struct live *live, int cpu, u64 offset, u8 *bytes, u64 size)
{
	struct stream *stream = stream_of(live, cpu);

	window_add(&stream->window, (struct piece){ offset, size, 0, bytes }, false);
	stream->finished = false;
	live->recording->decoding.size += size;
}

/* The file of a mapping, which may be deleted before it is read.  Takes @fd over. */
void live_add_file(struct live *live, const struct mmap2_record *mapping, int fd)
{
	struct binary *binary = binary_mapped(&live->recording->image, mapping);

	if (is_jitdump(binary))
		live_add_names(live, binary->name, fd);
	else if (binary->held_path)
		close(fd);
	else
		binary->held_path = format("/proc/self/fd/%d", fd);
}

/* A perf map or a jitdump, which its process goes on writing.  Takes @fd over. */
void live_add_names(struct live *live, const char *name, int fd)
{
	saved_add_growing(&live->recording->image.saved, name, fd);
}

/* The file @fd has the generated code, and has grown. */
void live_add_code(struct live *live, const struct build_id *id, int fd)
{
	struct image *image = &live->recording->image;

	image->saved.code_id = *id;
	image->saved.fd = fd;
	vector_each(binary, &image->binaries)
		if ((*binary)->generated)
			binary_unload(*binary);
}

/* All that is older than @complete_ns has been added. */
void live_advance(struct live *live, u64 complete_ns)
{
	live->recording->image.round++;
	if (complete_ns)
		recording_advance(live->recording, complete_ns - 1);
}

/* Nothing more will be added. */
void live_end(struct live *live)
{
	struct recording *recording = live->recording;

	recording->image.round++;
	recording->decoding.live = false;
	vector_each(stream, &recording->streams)
		stream->finished = false;
	recording_end(recording);
}
