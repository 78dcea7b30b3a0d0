// SPDX-License-Identifier: GPL-2.0
/* A file is FOLDER/ID/LEAF in the cache, and .build-id/I/D is a link to its directory. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/symbols.h"
#include "id_cache.h"
#include "record/target.h"
#include "util/alloc.h"
#include "util/file.h"

/* A failure shows when @path itself is made. */
static void make_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
}

/* Under another name first, so that a file that is there is whole. */
static bool write_file(const char *path, id_cache_filler fill, void *context)
{
	char *draft = format("%s.XXXXXX", path);
	int fd = mkostemp(draft, O_CLOEXEC), error;
	bool done = fd >= 0 && fill(fd, context) && !rename(draft, path);

	error = errno;
	if (fd >= 0) {
		close(fd);
		if (!done)
			unlink(draft);
	}
	free(draft);
	errno = error;
	return done;
}

/* A hard link to @original will do, unless that is NULL. */
static bool add(const struct build_id *id, const char *folder, const char *leaf,
		const char *original, id_cache_filler fill, void *context)
{
	char hex[2 * BUILD_ID_MAX + 1] = "", *link, *target, *path;
	const char *cache = build_id_cache();
	bool done;

	errno = ENOENT;
	if (!cache)
		return false;
	for (int i = 0; i < id->size; i++)
		sprintf(hex + 2 * i, "%02x", id->bytes[i]);
	link = build_id_path(cache, id, "");
	target = format("../..%s/%s", folder, hex);
	path = format("%s/%s", link, leaf);
	done = !access(path, R_OK);
	if (!done) {
		free(path);
		path = format("%s%s/%s/%s", cache, folder, hex, leaf);
		make_parents(path);
		make_parents(link);
		unlink(link);
		done = ((original && !linkat(AT_FDCWD, original, AT_FDCWD, path, AT_SYMLINK_FOLLOW)) ||
			write_file(path, fill, context)) && (!symlink(target, link) || errno == EEXIST);
	}
	free(link);
	free(target);
	free(path);
	return done;
}

static bool copy_file(int to, void *from)
{
	struct stat status;
	off_t at = 0;

	if (fstat(*(int *)from, &status))
		return false;
	errno = ENODATA;
	while (at < status.st_size)
		if (sendfile(to, *(int *)from, &at, status.st_size - at) <= 0)
			return false;
	return true;
}

/* @folder is an absolute path with no "..".  Returns false, with errno set, on failure. */
bool id_cache_add(const struct build_id *id, const char *folder, const char *leaf, int fd)
{
	char *original = target_fd_path(fd);
	struct stat status;
	/* A link would keep a set-user-ID program usable after its removal. */
	bool may_link = !fstat(fd, &status) && !(status.st_mode & (S_ISUID | S_ISGID));
	bool done = add(id, folder, leaf, may_link ? original : NULL, copy_file, &fd);

	free(original);
	return done;
}

/* Likewise, for a file that exists nowhere else. */
bool id_cache_make(const struct build_id *id, const char *folder, const char *leaf,
		   id_cache_filler fill, void *context)
{
	return add(id, folder, leaf, NULL, fill, context);
}
