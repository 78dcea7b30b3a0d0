// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "overlay.h"
#include "util/alloc.h"

bool is_on_overlay(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* The line of a mount in the list of @pid, or of ours if that is 0; or NULL. */
static char *find_mount(pid_t pid, u64 id)
{
	char *path = pid ? format("/proc/%d/mountinfo", pid) : format("/proc/self/mountinfo");
	FILE *mounts = fopen(path, "re");
	char *line = NULL;
	bool found = false;
	size_t room;

	free(path);
	if (!mounts)
		return NULL;
	while (!found && getline(&line, &room, mounts) > 0)
		found = strtoull(line, NULL, 10) == id;
	fclose(mounts);
	if (!found)
		free(line);
	return found ? line : NULL;
}

/* overlayfs shows the size and the times of the layer's file. */
static bool stands_for(const char *path, const struct statx *file)
{
	struct stat status;

	return *path == '/' && !strpbrk(path, " ,\n") && !stat(path, &status) &&
	       (u64)status.st_size == file->stx_size && status.st_ctime == file->stx_ctime.tv_sec &&
	       status.st_ctim.tv_nsec == file->stx_ctime.tv_nsec;
}

/* Tries the directories of each of a mount's @options that names layers. */
static char *search_layers(char *options, const char *inside, const struct statx *file)
{
	for (char *option; (option = strsep(&options, ",\n"));) {
		if (strncmp(option, "upperdir=", 9) && strncmp(option, "lowerdir", 8))
			continue;
		strsep(&option, "=");
		while (option) {
			char *path = format("%s/%s", strsep(&option, ":"), inside);

			if (stands_for(path, file))
				return path;
			free(path);
		}
	}
	return NULL;
}

/* Our path of the layer's file, or NULL.  @name is the path of @fd, as process @pid knows it. */
char *overlay_layer_file(int fd, const char *name, pid_t pid)
{
	char root[PATH_MAX], point[PATH_MAX], *mount, *inside, *found = NULL;
	struct statx file;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &file))
		return NULL;
	mount = find_mount(0, file.stx_mnt_id) ?: find_mount(pid, file.stx_mnt_id);
	if (mount && sscanf(mount, "%*s %*s %*s %4095s %4095s", root, point) == 2 &&
	    !strncmp(name, point, strlen(point))) {
		/* A bind mount of the file itself leaves nothing of @name. */
		name += strlen(point);
		inside = format("%s%s%s", root, *name ? "/" : "", name);
		found = search_layers(strrchr(mount, ' ') + 1, inside, &file);
		free(inside);
	}
	free(mount);
	return found;
}
