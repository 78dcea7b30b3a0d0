// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <x86intrin.h>

#include "file_sink.h"
#include "save.h"
#include "util/message.h"

/* The reserve and the margin are an eighth of what there is at the start, up to these. */
#define MAX_RESERVE	(256 * MIB)
#define MAX_MARGIN	(16 * MIB)

#define UNLIMITED	(1ULL << 62)

static struct file_sink *to_file(struct sink *sink)
{
	return (void *)sink - offsetof(struct file_sink, sink);
}

/* f_bavail keeps root too out of the blocks that are reserved for it.  ramfs has no size. */
static u64 disk_free(const struct file_sink *file)
{
	struct statvfs disk;

	if (fstatvfs(file->writer.fd, &disk) || !disk.f_blocks)
		return UNLIMITED;
	return disk.f_bavail * disk.f_frsize;
}

/* Others write to the disk too.  If they fill it, we still try to write the margin. */
static void update_limit(struct file_sink *file)
{
	u64 free = disk_free(file);
	u64 limit = writer_position(&file->writer) +
		    max_u64(free - min_u64(free, file->reserve), file->margin);

	file->disk_is_limit = limit < file->max_size;
	file->writer.limit = min_u64(limit, file->max_size);
	file->writer.limit_error = file->disk_is_limit ? ENOSPC : EFBIG;
}

static bool has_room(struct file_sink *file, u64 size)
{
	if (writer_position(&file->writer) + size + file->margin >= file->writer.limit)
		file->sink.full = file->disk_is_limit ? "the disk is nearly full" :
							"it has reached --max-size";
	return !file->sink.full;
}

static void file_open(struct sink *sink, const struct session *session)
{
	struct file_sink *file = to_file(sink);

	writer_create(&file->writer, file->path, session);
	file->reserve = min_u64(disk_free(file) / 8, MAX_RESERVE);
	update_limit(file);
	file->margin = min_u64(file->writer.limit / 8, MAX_MARGIN);
}

static void file_ready(struct sink *sink)
{
	struct file_sink *file = to_file(sink);

	writer_commit(&file->writer);
	if (file->writer.error)
		die("cannot write %s: %s", file->path, strerror(file->writer.error));
}

static void file_started(struct sink *sink)
{
	writer_publish(&to_file(sink)->writer);
}

static void file_begin_round(struct sink *sink)
{
	if (sink->full)
		return;
	update_limit(to_file(sink));
	has_room(to_file(sink), 0);
}

static void file_records(struct sink *sink, const void *records, size_t size)
{
	struct writer *writer = &to_file(sink)->writer;

	writer_append(writer, records, size);
	sink->error = writer->error;
}

static void file_trace(struct sink *sink, int index, int cpu, const struct span *trace)
{
	static u8 padding[8];
	struct file_sink *file = to_file(sink);
	struct auxtrace_record record = {
		.header = { .type = RECORD_AUXTRACE, .size = sizeof(record) },
		.size = ROUND_UP(trace->size, sizeof(padding)),
		.offset = trace->offset,
		.tsc = __rdtsc(),
		.index = index,
		.tid = -1,
		.cpu = cpu,
	};
	struct iovec parts[] = { { &record, sizeof(record) }, trace->parts[0], trace->parts[1],
				 { padding, record.size - trace->size } };

	if (has_room(file, sizeof(record) + record.size))
		writer_append_parts(&file->writer, parts, ARRAY_SIZE(parts));
	sink->error = file->writer.error;
}

static void file_end_round(struct sink *sink)
{
	struct perf_event_header round = { .type = RECORD_FINISHED_ROUND, .size = sizeof(round) };
	struct writer *writer = &to_file(sink)->writer;

	writer_append(writer, &round, sizeof(round));
	writer_commit(writer);
	sink->error = writer->error;
}

/* The position is an offset in the file, so that perf can map the code from the file itself. */
static u64 file_put_code(struct sink *sink, const struct build_id *id, const u8 *bytes, size_t size)
{
	struct file_sink *file = to_file(sink);
	u64 position = writer_position(&file->writer) + sizeof(struct saved_record);

	sink->path = sink->path ?: realpath(file->path, NULL);
	save_record(sink, SAVED_CODE, id, position, bytes, size);
	return position;
}

static bool file_get_code(struct sink *sink, u64 position, u8 *bytes, size_t size)
{
	return pread(to_file(sink)->writer.fd, bytes, size, position) == (ssize_t)size;
}

static const struct sink_ops file_ops = {
	.open		= file_open,
	.ready		= file_ready,
	.started	= file_started,
	.begin_round	= file_begin_round,
	.records	= file_records,
	.trace		= file_trace,
	.end_round	= file_end_round,
	.put_code	= file_put_code,
	.get_code	= file_get_code,
};

/* A @max_size of 0 is no limit.  The caller closes the writer once the recorder has run. */
void file_sink_init(struct file_sink *file, const char *path, u64 max_size)
{
	*file = (struct file_sink){
		.sink.ops = &file_ops,
		.path = path,
		.max_size = max_size ?: UNLIMITED,
	};
}
