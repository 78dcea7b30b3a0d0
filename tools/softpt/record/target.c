// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target.h"
#include "util/alloc.h"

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
