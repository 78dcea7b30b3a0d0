// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <sys/statvfs.h>

#include "room.h"

/* Each is an eighth of what there is at the start, up to these. */
#define MAX_RESERVE	(256 * MIB)
#define MAX_MARGIN	(16 * MIB)

#define UNLIMITED	(1ULL << 62)

/* Root too keeps out of the blocks that are set aside for it.  ramfs has no size. */
static u64 disk_free(const struct room *room)
{
	struct statvfs disk;

	if (fstatvfs(room->writer->fd, &disk) || !disk.f_blocks)
		return UNLIMITED;
	return disk.f_bavail * disk.f_frsize;
}

/* Once the file is open.  A @max_size of 0 is no limit. */
void room_init(struct room *room, struct writer *writer, u64 max_size)
{
	room->writer = writer;
	room->max_size = max_size ?: UNLIMITED;
	room->reserve = min_u64(disk_free(room) / 8, MAX_RESERVE);
	room_measure(room);
	room->margin = min_u64(writer->limit / 8, MAX_MARGIN);
}

/* For each round, as others write to the disk too.  If they fill it, the margin is still tried. */
void room_measure(struct room *room)
{
	u64 free = disk_free(room), limit;

	if (room->spent)
		return;
	limit = writer_position(room->writer) +
		max_u64(free - min_u64(free, room->reserve), room->margin);
	room->disk_is_limit = limit < room->max_size;
	room->writer->limit = min_u64(limit, room->max_size);
	room->writer->limit_error = room->disk_is_limit ? ENOSPC : EFBIG;
}

/* Returns whether @size more bytes of trace may be written.  After one refusal, none may. */
bool room_take(struct room *room, u64 size)
{
	room->spent |= writer_position(room->writer) + size + room->margin >= room->writer->limit;
	return !room->spent;
}
