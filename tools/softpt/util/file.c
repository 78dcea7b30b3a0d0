// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "alloc.h"
#include "file.h"

/* The first line of a file without its newline, or NULL. */
char *read_line(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[4096];
	bool found;

	if (!file)
		return NULL;
	found = fgets(line, sizeof(line), file);
	fclose(file);
	return found ? must(strndup(line, strcspn(line, "\n"))) : NULL;
}

long read_long(const char *path, long otherwise)
{
	char *line = read_line(path);
	long value = line ? strtol(line, NULL, 10) : otherwise;

	free(line);
	return value;
}

bool fd_is_file(int fd, const char *path)
{
	struct stat a, b;

	return !fstat(fd, &a) && !stat(path, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Where perf keeps files by build ID, or NULL if there is no such place. */
const char *build_id_cache(void)
{
	static const char *dir;
	const char *home = getenv("HOME");

	if (!dir && home && *home)
		dir = format("%s/.debug", home);
	return dir;
}
