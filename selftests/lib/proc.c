// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc.h"

void wait_a_moment(__u64 since, const char *condition)
{
	if (now_ns() - since > 60000000000ULL)
		die("timed out waiting until %s", condition);
	usleep(2000);
}

char task_state(pid_t pid)
{
	char path[32], text[128];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	MUST(read_text(path, text, sizeof(text)));
	return strrchr(text, ')')[2];
}

size_t cache_mappings(pid_t pid, struct mapping *mappings, size_t max)
{
	char line[PATH_MAX];
	size_t count = 0;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "r");
	if (!maps)
		die("cannot read %s", line);
	while (count < max && fgets(line, sizeof(line), maps)) {
		/* The test itself may well be in a directory called softpt. */
		const char *name = strrchr(line, '/') ?: line;
		unsigned long start, end;
		char mode[5];

		if (strstr(name, "softpt") && sscanf(line, "%lx-%lx %4s", &start, &end, mode) == 3)
			mappings[count++] = (struct mapping) { (__u8 *)start, end - start, mode[1] == 'w' };
	}
	fclose(maps);
	return count;
}

size_t mapped_runs(const struct mapping *mapping, struct mapping *runs, size_t max)
{
	size_t pages = mapping->size / PAGE_BYTES, count = 0;
	int pagemap = MUST(open("/proc/self/pagemap", O_RDONLY));
	__u64 *entries = calloc(pages, sizeof(*entries));

	MUST(pread(pagemap, entries, pages * sizeof(*entries),
		   ADDR(mapping->start) / PAGE_BYTES * sizeof(*entries)));
	for (size_t i = 0; i < pages; i++) {
		/* The highest bit says that the page is present. */
		if (!(entries[i] >> 63))
			continue;
		if (!i || !(entries[i - 1] >> 63)) {
			if (count == max)
				break;
			runs[count++] = (struct mapping) {
				mapping->start + i * PAGE_BYTES, 0, mapping->writable,
			};
		}
		runs[count - 1].size += PAGE_BYTES;
	}
	free(entries);
	close(pagemap);
	return count;
}

__u64 keyed_number(const char *path, const char *key)
{
	char text[KIB(8)], *rest = text, *line;

	MUST(read_text(path, text, sizeof(text)));
	while ((line = strsep(&rest, "\n"))) {
		if (!strncmp(line, key, strlen(key)))
			return strtoull(line + strlen(key), NULL, 10);
	}
	die("%s has no %s", path, key);
}

static ssize_t write_own_memory(const void *at, const void *bytes, size_t size)
{
	int memory = MUST(open("/proc/self/mem", O_RDWR));
	ssize_t written = pwrite(memory, bytes, size, ADDR(at));

	close(memory);
	return written;
}

bool can_force_writes(void)
{
	static const char read_only = 1;

	return write_own_memory(&read_only, &read_only, 1) == 1;
}

void force_write(void *at, const void *bytes, size_t size)
{
	MUST(write_own_memory(at, bytes, size));
}
