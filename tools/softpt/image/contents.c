// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "contents.h"

struct contents file_contents(const char *path)
{
	struct stat status;
	void *bytes;
	int fd;

	/* Even opening a device can have an effect. */
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return (struct contents){};
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return (struct contents){};
	bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	return bytes == MAP_FAILED ? (struct contents){} : (struct contents){ bytes, status.st_size };
}

/* @fd may have been opened with O_PATH. */
struct contents fd_contents(int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return file_contents(path);
}
