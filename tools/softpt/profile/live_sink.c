// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <fnmatch.h>
#include <malloc.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "live_sink.h"
#include "record/events.h"
#include "util/message.h"

/* The recorder waits while this much is queued.  The decoder may be working on as much again. */
#define MAX_QUEUED	(4 * MIB)
/* Of each binary that is copied, and of all. */
#define MAX_COPY	(16 * MIB)
#define MAX_COPIES	(128 * MIB)
/* No code has position 0, and the file must not pass for an ELF file. */
#define CODE_START	64

enum delivery_kind { RECORDS, TRACE_PIECE, MAPPED_FILE, NAMES, CODE, END_OF_ROUND, END_OF_RUN };

struct delivery {
	enum delivery_kind kind;
	void *bytes;
	u64 size;
	int number;		/* a CPU or a descriptor */
	u64 offset;		/* in the CPU's trace, or a round's complete_ns */
};

/* Calls an operation of the sink that gets a copy, if there is one and it has that. */
#define forward(self, op, ...) do {							\
	if ((self)->copy && (self)->copy->sink.ops->op) {				\
		struct sink *__copy = &(self)->copy->sink;				\
											\
		__copy->ops->op(__copy, ##__VA_ARGS__);					\
		(self)->sink.full = __copy->full;					\
		(self)->sink.error = __copy->error;					\
	}										\
} while (0)

static struct live_sink *to_live(struct sink *sink)
{
	return container_of(sink, struct live_sink, sink);
}

static void feed(struct live *live, struct delivery *item)
{
	switch (item->kind) {
	case RECORDS:
		live_add_records(live, item->bytes, item->size);
		break;
	case TRACE_PIECE:
		live_add_trace(live, item->number, item->offset, item->bytes, item->size);
		return;
	case MAPPED_FILE:
		live_add_file(live, item->bytes, item->number);
		break;
	case NAMES:
		live_add_names(live, item->bytes, item->number);
		break;
	case CODE:
		live_add_code(live, item->bytes, item->number);
		break;
	case END_OF_ROUND:
		live_advance(live, item->offset);
		break;
	case END_OF_RUN:
		live_end(live);
		break;
	}
	free(item->bytes);
}

static void *decode(void *context)
{
	struct live_sink *self = context;

	for (bool done = false; !done;) {
		struct deliveries taken;

		pthread_mutex_lock(&self->lock);
		while (!self->queue.len)
			pthread_cond_wait(&self->changed, &self->lock);
		taken = self->queue;
		self->queue = (struct deliveries){};
		pthread_cond_signal(&self->changed);
		pthread_mutex_unlock(&self->lock);

		vector_each(item, &taken) {
			feed(&self->live, item);
			done = item->kind == END_OF_RUN;
		}
		free(taken.at);
	}
	return NULL;
}

/* Takes item.bytes over. */
static void add(struct deliveries *list, struct delivery item)
{
	*vector_push(list) = item;
	list->bytes += item.size + sizeof(item);
}

static void *copy_of(const void *bytes, size_t size)
{
	return memcpy(must(malloc(size)), bytes, size);
}

static void submit_round(struct live_sink *self, enum delivery_kind last)
{
	if (self->new_code)
		add(&self->round, (struct delivery){
			.kind = CODE,
			.bytes = copy_of(&self->code_id, sizeof(self->code_id)),
			.number = self->code_fd,
		});
	self->new_code = false;
	add(&self->round, (struct delivery){ .kind = last, .offset = self->sink.complete_ns });

	pthread_mutex_lock(&self->lock);
	while (self->queue.bytes >= MAX_QUEUED)
		pthread_cond_wait(&self->changed, &self->lock);
	vector_each(item, &self->round)
		add(&self->queue, *item);
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
	self->round.len = 0;
	self->round.bytes = 0;
}

static int keep_open(int fd)
{
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		die("cannot keep the program's files open: %m; raise 'ulimit -Hn'");
	return fd;
}

static void on_open(struct sink *sink, const struct session *session)
{
	struct live_sink *self = to_live(sink);
	int error;

	if (self->copy)
		self->copy->sink.event_id = sink->event_id;
	forward(self, open, session);
	self->live.attr = session->sets[TRACE].attr;
	/* Otherwise glibc frees the pieces' pages after each round, and faults them in again. */
	mallopt(M_TRIM_THRESHOLD, 64 * MIB);
	mallopt(M_MMAP_THRESHOLD, 4 * MIB);
	error = pthread_create(&self->decoder, NULL, decode, self);
	if (error)
		die("cannot start the decoder: %s", strerror(error));
}

static void on_ready(struct sink *sink)
{
	forward(to_live(sink), ready);
}

static void on_started(struct sink *sink)
{
	forward(to_live(sink), started);
}

static void on_begin_round(struct sink *sink)
{
	forward(to_live(sink), begin_round);
}

static void on_records(struct sink *sink, const void *records, size_t size)
{
	forward(to_live(sink), records, records, size);
	add(&to_live(sink)->round,
	    (struct delivery){ .kind = RECORDS, .bytes = copy_of(records, size), .size = size });
}

static void on_trace(struct sink *sink, int index, int cpu, const struct span *trace)
{
	forward(to_live(sink), trace, index, cpu, trace);
	add(&to_live(sink)->round,
	    (struct delivery){ TRACE_PIECE, span_copy(trace), trace->size, cpu, trace->offset });
}

static void on_end_round(struct sink *sink)
{
	forward(to_live(sink), end_round);
	submit_round(to_live(sink), END_OF_ROUND);
}

/* With a copy, the code's positions are those in its file, so the decoder reads that. */
static u64 on_put_code(struct sink *sink, const struct build_id *id, const u8 *bytes, size_t size)
{
	struct live_sink *self = to_live(sink);
	struct sink *copy = self->copy ? &self->copy->sink : NULL;
	u64 position = CODE_START + self->code_size;

	if (self->code_fd < 0)
		self->code_fd = copy ? keep_open(self->copy->writer.fd) :
				       memfd_create("softpt", MFD_CLOEXEC);
	self->code_id = *id;
	self->new_code = true;
	if (copy) {
		position = copy->ops->put_code(copy, id, bytes, size);
		sink->path = copy->path;
	} else if (pwrite(self->code_fd, bytes, size, position) != (ssize_t)size) {
		die("cannot keep generated code: %m");
	}
	self->code_size += size;
	return position;
}

static bool on_get_code(struct sink *sink, u64 position, u8 *bytes, size_t size)
{
	return pread(to_live(sink)->code_fd, bytes, size, position) == (ssize_t)size;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

/*
 * A test suite may overwrite a program in place as soon as that has exited, which is before the
 * decoder has read it.  So the decoder gets a copy, unless the file is large or the system's.
 */
static int keep_file(struct live_sink *self, const char *path, int fd)
{
	struct stat status;
	int copy;

	if (starts(path, "/usr/") || !fnmatch(JITDUMP_PATTERN, path, 0) || fstat(fd, &status) ||
	    (u64)status.st_size > min_u64(MAX_COPY, MAX_COPIES - self->copied_bytes))
		return keep_open(fd);
	copy = memfd_create("softpt", MFD_CLOEXEC);
	if (sendfile(copy, fd, &(off_t){ 0 }, status.st_size) != status.st_size) {
		close(copy);
		return keep_open(fd);
	}
	self->copied_bytes += status.st_size;
	return copy;
}

/* Every process maps the C library, and a round can have thousands of processes. */
static void on_mapped_file(struct sink *sink, const struct mmap2_record *mapping, int fd)
{
	struct live_sink *self = to_live(sink);
	struct build_id id = mapping->build_id;
	char *key;

	/* Without a build ID, these bytes are the device and the inode. */
	id.size = BUILD_ID_MAX;
	key = build_id_path(mapping->path, &id, "");
	if (*(char **)must(tsearch(key, &self->sent_files, compare_texts)) != key) {
		free(key);
		return;
	}
	add(&self->round, (struct delivery){
		.kind = MAPPED_FILE,
		.bytes = copy_of(mapping, mapping->header.size),
		.number = keep_file(self, mapping->path, fd),
	});
}

static void on_perf_map(struct sink *sink, pid_t pid, int fd)
{
	add(&to_live(sink)->round, (struct delivery){
		.kind = NAMES, .bytes = format(PERF_MAP, pid), .number = keep_open(fd) });
}

static const struct sink_ops live_ops = {
	.open		= on_open,
	.ready		= on_ready,
	.started	= on_started,
	.begin_round	= on_begin_round,
	.records	= on_records,
	.trace		= on_trace,
	.end_round	= on_end_round,
	.put_code	= on_put_code,
	.get_code	= on_get_code,
	.mapped_file	= on_mapped_file,
	.perf_map	= on_perf_map,
};

/* The recorder must have flush_each_round set.  Observers can be added until it runs. */
void live_sink_init(struct live_sink *sink, struct file_sink *copy)
{
	*sink = (struct live_sink){
		.sink.ops = &live_ops,
		.copy = copy,
		.code_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	live_begin(&sink->live);
}

/* After recorder_run().  Returns when the recording's profile is finished. */
void live_sink_finish(struct live_sink *sink)
{
	submit_round(sink, END_OF_RUN);
	pthread_join(sink->decoder, NULL);
}
