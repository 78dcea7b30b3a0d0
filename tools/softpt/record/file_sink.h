/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sink that writes perf.data.  It keeps the file within --max-size, and never fills the disk:
 * trace stops short of the writer's limit, so that the records that end a recording still fit.
 */
#ifndef SOFTPT_FILE_SINK_H
#define SOFTPT_FILE_SINK_H

#include "sink.h"

struct file_sink {
	struct sink sink;
	struct writer writer;
	const char *path;
	u64 max_size;
	u64 reserve;		/* of the disk, for other programs */
	u64 margin;		/* of the file, for its last records */
	bool disk_is_limit;	/* and not @max_size */
};

void file_sink_init(struct file_sink *file, const char *path, u64 max_size);

#endif
