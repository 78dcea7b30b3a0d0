// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cgroup_watch.h"
#include "clock.h"
#include "procs.h"
#include "util/message.h"

#define SCAN_INTERVAL_NS	100000000
#define RING_SIZE		(4 * KIB)

/* A watch on a directory reports writes to its files, and new cgroups in it. */
static void watch_directory(const char *path, void *context)
{
	struct cgroup_watch *watch = context;

	if (inotify_add_watch(watch->inotify, path, IN_MODIFY | IN_CREATE) < 0 && errno != ENOENT)
		die("cannot watch %s: %m; raise fs.inotify.max_user_watches", path);
}

/* The records are never looked at.  A watermark of one byte makes each of them wake us up. */
static void watch_execs(struct cgroup_watch *watch, int directory, int cpu)
{
	struct softpt_ring_opts opts = { .size = sizeof(opts), .data_size = RING_SIZE };
	struct perf_event_attr attr;
	int fd, err;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	attr.disabled = 0;
	attr.comm = 1;
	attr.watermark = 1;
	attr.wakeup_watermark = 1;
	fd = syscall(SYS_perf_event_open, &attr, directory, cpu, -1,
		     PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
	if (fd < 0 && errno == ENODEV)
		return;		/* the CPU is offline */
	err = fd < 0 ? -errno : softpt_ring_open(fd, &opts, vector_push(&watch->exec_rings));
	if (err)
		die("cannot watch %s: %s", watch->path, strerror(-err));
	*vector_push(&watch->exec_fds) = fd;
}

/* The caller polls @watch->inotify and @watch->exec_fds. */
void cgroup_watch_open(struct cgroup_watch *watch, const char *path, const struct events *events)
{
	int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	watch->path = path;
	watch->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (directory < 0 || watch->inotify < 0)
		die("cannot watch %s: %m", path);
	procs_each_cgroup(path, watch_directory, watch);
	vector_each(ring, &events->rings)
		watch_execs(watch, directory, ring->cpu);
	close(directory);
}

/* Returns whether the cgroup's processes should be listed now. */
bool cgroup_watch_poll(struct cgroup_watch *watch)
{
	u64 discarded[RING_SIZE / sizeof(u64)], now = clock_now();
	bool changed = false;

	while (read(watch->inotify, discarded, sizeof(discarded)) > 0)
		changed = true;
	if (changed)
		procs_each_cgroup(watch->path, watch_directory, watch);
	vector_each(ring, &watch->exec_rings)
		changed |= softpt_ring_read(*ring, discarded, sizeof(discarded)) > 0;
	if (!changed && now < watch->next_scan_ns)
		return false;
	watch->next_scan_ns = now + SCAN_INTERVAL_NS;
	return true;
}
