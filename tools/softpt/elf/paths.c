// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "paths.h"
#include "util/alloc.h"

/* Takes out "." and "dir/..", so that a header has one name however it was included. */
static void tidy_path(char *path)
{
	char *root = path + (*path == '/'), *out = root;
	int depth = 0;

	for (char *rest = root, *part; (part = strsep(&rest, "/"));) {
		size_t len = strlen(part);
		bool up = !strcmp(part, "..");

		if (up && depth) {
			depth--;
			out = memrchr(root, '/', out - root) ?: root;
		} else if (len && strcmp(part, ".")) {
			depth += !up;
			if (out > root)
				*out++ = '/';
			memmove(out, part, len);
			out += len;
		}
	}
	*out = '\0';
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Equal paths are the same pointer, and last for ever.  @directory may be NULL. */
const char *source_path(const char *directory, const char *name)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static void *paths;
	char *path, *found;

	if (!name)
		return NULL;
	/* libdw has put the directory before some names already. */
	if (*name == '/' || !directory || (*directory == '.' && strstr(name, directory) == name))
		path = must(strdup(name));
	else
		path = format("%s/%s", directory, name);
	tidy_path(path);
	/* softpt diff replays two recordings at once. */
	pthread_mutex_lock(&lock);
	found = *(char **)must(tsearch(path, &paths, compare_paths));
	pthread_mutex_unlock(&lock);
	if (found != path)
		free(path);
	return found;
}
