// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "spill.h"
#include "util/alloc.h"
#include "util/message.h"

/* Only whole blocks can be given back. */
#define BLOCK_SIZE (4 * KIB)

static int create(const char *beside)
{
	char *path = format("%s.XXXXXX", beside);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	free(path);
	return fd;
}

/* Returns false if there is no room.  It leaves enough for a snapshot of all that it holds. */
bool spill_put(struct spill *spill, const u8 *bytes, u64 size, u64 *place)
{
	u64 held = spill->held + size;
	struct statvfs disk;

	spill->fd = spill->fd ?: create(spill->beside);
	if (held > SPILL_MAX_SIZE || fstatvfs(spill->fd, &disk) ||
	    disk.f_bavail * disk.f_frsize < 2 * held + 256 * MIB ||
	    pwrite(spill->fd, bytes, size, spill->end) != (ssize_t)size)
		return false;
	*place = spill->end;
	spill->end += ROUND_UP(size, BLOCK_SIZE);
	spill->held = held;
	return true;
}

void spill_get(const struct spill *spill, u8 *bytes, u64 size, u64 place)
{
	if (pread(spill->fd, bytes, size, place) != (ssize_t)size)
		die("cannot read trace back from a temporary file beside %s: %m", spill->beside);
}

void spill_drop(struct spill *spill, u64 size, u64 place)
{
	spill->held -= size;
	if (!spill->held && !ftruncate(spill->fd, 0))
		spill->end = 0;
	else
		fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, place,
			  ROUND_UP(size, BLOCK_SIZE));
}
