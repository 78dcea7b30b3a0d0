/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps the file within --max-size, and off the last of the disk.  Trace stops somewhat short of
 * the writer's limit, so that what ends a recording still fits.
 */
#ifndef SOFTPT_ROOM_H
#define SOFTPT_ROOM_H

#include "perfdata/writer.h"

struct room {
	struct writer *writer;
	u64 max_size;
	u64 reserve;		/* of the disk, for other programs */
	u64 margin;		/* of the file, for its end */
	bool disk_is_limit;
	bool spent;		/* the recording has to end */
};

void room_init(struct room *room, struct writer *writer, u64 max_size);
void room_measure(struct room *room);
bool room_take(struct room *room, u64 size);

#endif
