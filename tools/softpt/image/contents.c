// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "contents.h"

struct known {
	struct binary *binary;
	struct contents contents;
};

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

static int compare_known(const void *a, const void *b)
{
	return compare_u64((uintptr_t)((const struct known *)a)->binary,
			   (uintptr_t)((const struct known *)b)->binary);
}

struct contents binary_contents(struct binary *binary)
{
	static void *files;
	struct known key = { .binary = binary };
	struct known **slot = must(tsearch(&key, &files, compare_known));

	if (*slot == &key) {
		if (binary_locate(binary))
			key.contents = file_contents(binary->path);
		*slot = zalloc(sizeof(key));
		**slot = key;
	}
	return (*slot)->contents;
}
