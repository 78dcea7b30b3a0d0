/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the records of a perf.data file, trusting nothing in it. */
#ifndef SOFTPT_READER_H
#define SOFTPT_READER_H

#include <stdio.h>
#include <sys/stat.h>

#include "format.h"
#include "util/alloc.h"

/* When and where a record of the kernel's was made; 0 or -1 for what it does not say. */
struct origin {
	u64 time;
	int tid, pid, cpu;
};

struct event_id {
	u64 id;
	size_t attr;		/* its index */
	int cpu;		/* -1 unless the file tells */
};

struct reader {
	const char *path;
	FILE *file;
	struct stat status;
	struct file_header header;
	DECLARE_VECTOR(struct perf_event_attr, attrs);
	DECLARE_VECTOR(struct event_id, ids);
	u64 next, end;		/* file offsets: of the next record, and behind the last good one */
	char *damage;		/* what is wrong with the file, or NULL */

	/* The current record. */
	union record record;
	struct origin origin;
	struct section trace;	/* in the file, of an auxtrace record or a sample */
};

void reader_open(struct reader *reader, const char *path);
void reader_rewind(struct reader *reader);
bool reader_next(struct reader *reader);
void reader_build_ids(struct reader *reader,
		      void (*found)(void *context, const char *name, const struct build_id *id),
		      void *context);
bool reader_intel_cpu(struct reader *reader, unsigned int *family, unsigned int *model);

#endif
