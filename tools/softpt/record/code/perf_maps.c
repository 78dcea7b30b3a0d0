// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "perf_maps.h"
#include "record/save.h"
#include "record/target.h"
#include "util/file.h"
#include "util/message.h"

/* Each of the times that are compared is rounded down to a second. */
#define ROUNDING_SECONDS 3

/* 0 if the process has gone. */
static time_t start_of(pid_t pid)
{
	char *path = format("/proc/%d/stat", pid), *line = read_line(path);
	const char *field = line ? strrchr(line, ')') : NULL;
	struct timespec uptime;
	time_t start = 0;

	/* From the end of the second field to the start of the 22nd. */
	for (int i = 2; field && i < 22; i++)
		field = strchr(field + 1, ' ');
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	if (field)
		start = time(NULL) - uptime.tv_sec + atoll(field) / sysconf(_SC_CLK_TCK);
	free(line);
	free(path);
	return start;
}

/* The directory has the effective user, even where the files in it have become root's. */
static uid_t user_of(pid_t pid)
{
	char *path = format("/proc/%d", pid);
	struct stat status;
	uid_t user = stat(path, &status) ? 0 : status.st_uid;

	free(path);
	return user;
}

/* The process runs code that has no symbols.  It and its /tmp may be gone when its map is whole. */
void perf_maps_note(struct perf_maps *maps, pid_t pid)
{
	struct perf_map map = {
		.pid = pid,
		.tmp = target_open(pid, "/tmp"),
		.user = user_of(pid),
		.started = start_of(pid) ?: start_of(getpid()),
	};

	map.inner_pid = map.tmp < 0 ? pid : target_inner_pid(pid);
	if (fd_is_file(map.tmp, "/tmp")) {
		close(map.tmp);
		map.tmp = -1;
	}
	*vector_push(maps) = map;
}

/* Why @fd cannot be taken for the map of that process, or NULL.  Anyone can write to /tmp. */
static const char *why_untrusted(const struct perf_map *map, int fd)
{
	struct stat status;

	if (fstat(fd, &status) ||
	    (status.st_uid && status.st_uid != map->user && status.st_uid != geteuid()))
		return "is another user's";
	if (status.st_mtime + ROUNDING_SECONDS < map->started)
		return "is older than the process";
	return NULL;
}

static int open_map(const struct perf_map *map)
{
	char *inner = format(PERF_MAP, map->inner_pid);
	int fd = target_read(openat(map->tmp, map->tmp < 0 ? inner : basename(inner),
				    O_PATH | O_NOFOLLOW | O_CLOEXEC));

	free(inner);
	return fd;
}

/* Process @pid, which has been noted, has new code.  A live sink needs its names now. */
void perf_maps_deliver(struct perf_maps *maps, pid_t pid, struct sink *sink)
{
	struct perf_map *map = &maps->at[maps->len - 1];
	int fd;

	if (!sink->ops->perf_map)
		return;
	while (map > maps->at && map->pid != pid)
		map--;
	fd = map->delivered ? -1 : open_map(map);
	if (fd < 0)
		return;
	map->delivered = !why_untrusted(map, fd);
	if (map->delivered)
		sink->ops->perf_map(sink, pid, fd);
	close(fd);
}

/* If there is no usable map, save an empty one, so that the report does not look in /tmp. */
static void save_map(const struct perf_map *map, struct sink *sink)
{
	char *name = format(PERF_MAP, map->pid), *inner = format(PERF_MAP, map->inner_pid);
	int fd = open_map(map);
	const char *problem = fd < 0 ? NULL : why_untrusted(map, fd);

	if (fd >= 0 && !problem && !save_file(sink, SAVED_FILE, name, &(struct build_id){}, fd))
		problem = "cannot be saved";
	if (problem)
		say("%s %s, so the code of process %d gets no names from it", inner, problem,
		    map->pid);
	if (problem || fd < 0)
		save_bytes(sink, name, NULL, 0);
	if (fd >= 0)
		close(fd);
	free(name);
	free(inner);
}

/* Newest first: the report takes the first map of a name, and an exec can change the user. */
void perf_maps_save(const struct perf_maps *maps, struct sink *sink)
{
	for (size_t i = maps->len; i--;)
		save_map(&maps->at[i], sink);
}
