/* SPDX-License-Identifier: GPL-2.0 */
/* Writes perf.data so that it is readable whenever writing stops. */
#ifndef SOFTPT_WRITER_H
#define SOFTPT_WRITER_H

#include <sys/uio.h>

#include "format.h"
#include "util/alloc.h"

/* Events that were opened with the same attribute. */
struct event_set {
	const char *name;
	struct perf_event_attr attr;
	DECLARE_VECTOR(u64, ids);
};

/* What the file says about the recording as a whole. */
struct session {
	const struct event_set *sets;
	size_t nr_sets;
	u32 last_cpu, online_cpus;
	char **command_line;
};

struct writer {
	const char *path;
	int fd;
	struct file_header header;	/* data.size counts whole records only */
	u64 event_id;			/* one of the file's, for records that need one */
	u64 limit;			/* on the size; an append past it fails */
	int limit_error;		/* with this errno */
	int error;			/* the first errno; nothing is appended after it */
	char *features;			/* what will follow the data */
	size_t features_size;
	DECLARE_VECTOR(u8, build_ids);	/* one more of them, which grows */
};

void writer_create(struct writer *writer, const char *path, const struct session *session);
void writer_publish(struct writer *writer);
void writer_append_parts(struct writer *writer, const struct iovec *parts, int count);
void writer_append(struct writer *writer, const void *records, size_t size);
u64 writer_position(const struct writer *writer);
void writer_list_build_id(struct writer *writer, const char *name, const struct build_id *id);
void writer_commit(struct writer *writer);
void writer_close(struct writer *writer);

#endif
