/* SPDX-License-Identifier: GPL-2.0 */
/* Writes perf.data so that it is readable whenever writing stops. */
#ifndef SOFTPT_WRITER_H
#define SOFTPT_WRITER_H

#include <sys/uio.h>

#include "events.h"

struct writer {
	const char *path;
	int fd;
	struct file_header header;	/* data.size counts whole records only */
	int error;			/* the first errno; nothing is appended after it */
	char *features;			/* what will follow the data */
	size_t features_size;
};

void writer_create(struct writer *writer, const char *path, const struct events *events,
		   char **command_line);
void writer_publish(struct writer *writer);
void writer_append_parts(struct writer *writer, const struct iovec *parts, int count);
void writer_append(struct writer *writer, const void *records, size_t size);
void writer_commit(struct writer *writer);
void writer_close(struct writer *writer);

#endif
