// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "elf/symbols.h"
#include "perfdata/saved.h"
#include "target.h"
#include "util/alloc.h"
#include "util/message.h"

/* A descriptor that becomes readable when the process has exited. */
int target_watch(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	if (fd < 0 && errno == ESRCH)
		die("there is no process %d", pid);
	if (fd < 0 && (errno == EINVAL || errno == ENOENT))
		die("%d is a thread; give the ID of its process", pid);
	if (fd < 0)
		die("cannot watch process %d: %m", pid);
	return fd;
}

/* An O_PATH descriptor, or -1.  Absolute symbolic links too stay below the process's root. */
int target_open(pid_t pid, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	char *root_path = format("/proc/%d/root", pid);
	int root = open(root_path, O_PATH | O_CLOEXEC), fd;

	free(root_path);
	if (root < 0)
		return -1;
	fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	close(root);
	return fd;
}

/* A name that leads us to the file for as long as @fd is open. */
char *target_fd_path(int fd)
{
	return format("/proc/self/fd/%d", fd);
}

/* Reopens an O_PATH descriptor for reading, if it is a file: opening a device has effects. */
int target_read(int handle)
{
	char *path = target_fd_path(handle);
	struct stat status;
	int fd = -1;

	if (!fstat(handle, &status) && S_ISREG(status.st_mode))
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (handle >= 0)
		close(handle);
	free(path);
	return fd;
}

/* As target_read(), if it is the file of @mapping.  On btrfs and overlayfs the devices differ. */
static int read_if_mapped(int handle, const struct mmap2_record *mapping, bool any_device)
{
	int fd = target_read(handle);
	char *path = target_fd_path(fd);
	struct stat status;
	struct build_id id;
	bool same;

	if (mapping->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		same = fd >= 0 && build_id_read(path, &id) && build_id_equal(&id, &mapping->build_id);
	else
		same = !fstat(fd, &status) && status.st_ino == mapping->inode &&
		       (any_device || status.st_dev == makedev(mapping->major, mapping->minor));
	free(path);
	if (!same && fd >= 0)
		close(fd);
	return same ? fd : -1;
}

/* Only root may follow map_files, but the program itself and open files are there for its owner. */
static int open_nameless(pid_t tid, const struct mmap2_record *mapping)
{
	char *pattern = format("/proc/%d/{map_files/%llx-*,exe,fd/*}", tid, mapping->start);
	char link[PATH_MAX];
	glob_t links = {};
	int fd = -1;

	glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &links);
	for (size_t i = 0; i < links.gl_pathc && fd < 0; i++) {
		ssize_t len = readlink(links.gl_pathv[i], link, sizeof(link) - 1);

		/* It may have gained a " (deleted)" since. */
		link[len < 0 ? 0 : len] = '\0';
		if (!strncmp(link, mapping->path, strlen(mapping->path)))
			fd = read_if_mapped(open(links.gl_pathv[i], O_PATH | O_CLOEXEC), mapping, true);
	}
	globfree(&links);
	free(pattern);
	return fd;
}

/*
 * Opens the file of @mapping for reading, or returns -1.  @ours is set if its path leads us to it,
 * which serves for a thread that has exited, and for a chroot, whose paths /proc shows as ours.
 */
int target_open_mapped(pid_t tid, const struct mmap2_record *mapping, bool *ours)
{
	int fd = read_if_mapped(open(mapping->path, O_PATH | O_CLOEXEC), mapping, false);
	struct stat theirs, here;

	*ours = fd >= 0;
	if (fd < 0)
		fd = read_if_mapped(target_open(tid, mapping->path), mapping, true);
	if (fd < 0)
		fd = open_nameless(tid, mapping);
	if (fd < 0)
		fd = read_if_mapped(open(mapping->path, O_PATH | O_CLOEXEC), mapping, true);
	*ours |= !fstat(fd, &theirs) && !stat(mapping->path, &here) &&
		 theirs.st_dev == here.st_dev && theirs.st_ino == here.st_ino;
	return fd;
}

/* The process's ID in its own namespace, or @pid if that cannot be told. */
pid_t target_inner_pid(pid_t pid)
{
	char *path = format("/proc/%d/status", pid), line[1024];
	FILE *status = fopen(path, "re");

	free(path);
	if (!status)
		return pid;
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "NSpid:\t", 7))
			pid = atoi(strrchr(line, '\t'));
	fclose(status);
	return pid;
}
