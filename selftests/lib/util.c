// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "util.h"

void die(const char *format, ...)
{
	int error = errno;
	va_list args;

	va_start(args, format);
	fputs("# ", stderr);
	vfprintf(stderr, format, args);
	fprintf(stderr, " (errno: %s)\n", strerror(error));
	va_end(args);
	abort();
}

long must(long result, const char *what)
{
	if (result < 0)
		die("%s returned %ld", what, result);
	return result;
}

void *grow(void *items, size_t *capacity, size_t count, size_t item_size)
{
	if (count <= *capacity)
		return items;
	*capacity = 2 * count + 64;
	items = reallocarray(items, *capacity, item_size);
	if (!items)
		die("no memory for %zu items", count);
	return items;
}

int read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY);
	ssize_t length;

	if (fd < 0)
		return -errno;
	length = read(fd, text, size - 1);
	if (length < 0)
		length = -errno;
	close(fd);
	if (length < 0)
		return length;
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return 0;
}

int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	int error;

	if (fd < 0)
		return -errno;
	error = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return error;
}

char *prog_path(const char *name)
{
	char *self = realpath("/proc/self/exe", NULL);
	char *path;

	if (!self)
		die("cannot find the running test");
	MUST(asprintf(&path, "%s/progs/%s", dirname(self), name));
	free(self);
	return path;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

int wait_for(pid_t pid)
{
	int status;

	MUST(TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)));
	return status;
}

void wait_for_stop(pid_t pid)
{
	int status;

	MUST(waitpid(pid, &status, WUNTRACED));
	REQUIRE(WIFSTOPPED(status));
}

void pin_to_cpu(pid_t pid, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(sched_setaffinity(pid, sizeof(set), &set));
}

__u64 now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
