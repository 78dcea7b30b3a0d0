// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "saved.h"

/* Returns false, with errno set, unless @path is a regular file that can be read. */
bool content_id(const char *path, struct build_id *id)
{
	static u8 part[64 * KIB];
	struct {
		u32 size, crc, adler;
	} sums = { .adler = 1 };
	struct stat status;
	ssize_t size;
	int fd;

	if (stat(path, &status))
		return false;
	errno = S_ISREG(status.st_mode) ? EFBIG : ENOEXEC;
	if (!S_ISREG(status.st_mode) || (u64)status.st_size > SAVED_MAX_FILE)
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return false;
	for (off_t left = status.st_size; (size = read(fd, part, min_u64(left, sizeof(part)))) > 0;
	     left -= size) {
		sums.size += size;
		sums.crc = crc32(sums.crc, part, size);
		sums.adler = adler32(sums.adler, part, size);
	}
	close(fd);
	if (size < 0)
		return false;
	*id = (struct build_id){ .size = BUILD_ID_MAX, .bytes = CONTENT_ID };
	memcpy(id->bytes + strlen(CONTENT_ID), &sums, sizeof(sums));
	return true;
}
