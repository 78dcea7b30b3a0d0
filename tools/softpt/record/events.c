// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "advice.h"
#include "events.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

#define PRESENT_CPUS	"/sys/devices/system/cpu/present"

/* The lowest CPU above @after that the machine has, online or not; or -1. */
static int next_present_cpu(const char *list, int after)
{
	char *rest = (char *)list;

	do {
		int first = strtol(rest, &rest, 10);
		int last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;

		if (last > after)
			return first > after ? first : after + 1;
	} while (*rest++ == ',');
	return -1;
}

/* A CPU that is offline gets events too, as it may come online. */
static void add_cpus(struct events *events)
{
	char *list = read_line(PRESENT_CPUS);

	if (!list)
		die("cannot list the CPUs; mount /sys");
	for (int cpu = -1; (cpu = next_present_cpu(list, cpu)) >= 0;)
		*vector_push(&events->rings) = (struct ring){ .cpu = cpu };
	free(list);
}

static bool has_ring(const struct events *events, int cpu)
{
	vector_each(ring, &events->rings)
		if (ring->cpu == cpu)
			return true;
	return false;
}

/* The lowest CPU above @after that was plugged in since the events were opened, or -1. */
int events_missed_cpu(const struct events *events, int after)
{
	char *list = read_line(PRESENT_CPUS);

	do
		after = list ? next_present_cpu(list, after) : -1;
	while (after >= 0 && has_ring(events, after));
	free(list);
	return after;
}

/* Unless @on_exec, the events wait for events_enable(). */
void events_prepare(struct events *events, bool on_exec)
{
	struct perf_event_attr *sideband = &events->sets[SIDEBAND].attr;
	struct perf_event_attr *patches = &events->sets[PATCHES].attr;
	struct perf_event_attr *cgroup_exits = &events->sets[CGROUP_EXITS].attr;
	struct rlimit files;

	events->sets[TRACE].name = events->kernel ? "intel_pt//" : "intel_pt//u";
	events->sets[SIDEBAND].name = "dummy:u";
	events->sets[PATCHES].name = "dummy:u";
	softpt_event_init(&events->sets[TRACE].attr, PERF_ATTR_SIZE_VER7,
			  softpt_pmu_type(events->pmu), events->config);
	events->sets[TRACE].attr.config1 = events->config1 | events->code_fd;
	events->sets[TRACE].attr.config2 = (uintptr_t)events->syscalls;
	events->sets[TRACE].attr.exclude_kernel = !events->kernel;
	softpt_event_init(patches, PERF_ATTR_SIZE_VER7, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	*cgroup_exits = *patches;
	patches->text_poke = 1;
	cgroup_exits->task = 1;
	softpt_event_init(sideband, PERF_ATTR_SIZE_VER7, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	sideband->mmap = 1;
	sideband->mmap2 = 1;
	sideband->build_id = 1;
	sideband->comm = 1;
	sideband->comm_exec = 1;
	sideband->task = 1;
	sideband->context_switch = 1;
	for (int kind = 0; kind < EVENT_KINDS; kind++) {
		struct perf_event_attr *attr = &events->sets[kind].attr;

		attr->sample_period = 1;
		attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				    PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
		attr->sample_id_all = 1;
		attr->inherit = kind < PATCHES;
		attr->enable_on_exec = on_exec && kind < PATCHES;
		attr->use_clockid = events->own_clock;
		attr->clockid = events->own_clock ? RECORD_CLOCK : 0;
	}
	add_cpus(events);

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

void events_refused(const struct events *events, pid_t tid, int error)
{
	long paranoid = read_long(PARANOID_PATH, 0);

	if (error == EACCES && events->kernel)
		die(KERNEL_NEEDS_ROOT);
	if (error == EPERM && events->kernel)
		die("the kernel is locked down, so it cannot be traced; boot without lockdown");
	if (error == EACCES && paranoid > PARANOID_MAX)
		die("perf_event_paranoid is %ld, so only root can trace: " PARANOID_FIX, paranoid);
	if (error == EACCES)
		die("no permission to trace %d; be its owner, or root", tid);
	if (error == EBUSY)
		die("%d is being traced already; stop the other tracer", tid);
	if (error == EOPNOTSUPP && events->config & SOFTPT_LOSSLESS)
		die("the module cannot make a thread wait on this kernel; update it, or use --lossy");
	if (error == EMFILE)
		die("too many open files: each thread takes two or more for each CPU; %s",
		    "raise 'ulimit -Hn'");
	die("cannot trace %d: %s; run 'softpt doctor'", tid, strerror(error));
}

/* A descriptor, or a negative errno.  @target is a thread, or for CGROUP_EXITS a cgroup. */
static int open_event(const struct events *events, int cpu, enum event_kind kind, int target)
{
	struct perf_event_attr attr = events->sets[kind].attr;
	int fd;

	/* Not in the file's attributes, where a perf older than 6.0 would refuse it. */
	attr.read_format = PERF_FORMAT_LOST;
	fd = syscall(SYS_perf_event_open, &attr, target, cpu, -1,
		     PERF_FLAG_FD_CLOEXEC | (kind == CGROUP_EXITS ? PERF_FLAG_PID_CGROUP : 0));
	return fd < 0 ? -errno : fd;
}

static void share_ring(const struct ring *ring, int fd)
{
	int owner = ring->fds[TRACE].at[0];

	if (fd != owner && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner))
		die("cannot share a buffer between events: %m");
}

static void keep_event(struct events *events, struct ring *ring, enum event_kind kind, int fd)
{
	*vector_push(&ring->fds[kind]) = fd;
	if (ioctl(fd, PERF_EVENT_IOC_ID, vector_push(&events->sets[kind].ids)))
		die("cannot read an event's ID: %m");
	if (kind == TRACE && events->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, events->filter))
		die("the kernel refuses the filter '%s': %m", events->filter);
	if (ring->buffers)
		share_ring(ring, fd);
}

/* The trace event goes last, so that a child that inherits it has the other one too. */
static int open_pair(struct events *events, struct ring *ring, pid_t tid)
{
	int sideband = open_event(events, ring->cpu, SIDEBAND, tid), trace;

	if (sideband < 0)
		return -sideband;
	trace = open_event(events, ring->cpu, TRACE, tid);
	if (trace < 0) {
		close(sideband);
		return -trace;
	}
	keep_event(events, ring, TRACE, trace);
	keep_event(events, ring, SIDEBAND, sideband);
	return 0;
}

/* Returns 0 or an errno.  That is EBUSY if it has a trace event on each CPU, perhaps inherited. */
int events_add_thread(struct events *events, pid_t tid)
{
	int result = EBUSY;

	vector_each(ring, &events->rings) {
		int error = open_pair(events, ring, tid);

		if (error && error != EBUSY)
			return error;
		result = error ? result : 0;
	}
	if (!result)
		*vector_push(&events->threads) = tid;
	return result;
}

/* A CPU that is offline takes no event of its own. */
static int open_on_cpus(struct events *events, enum event_kind kind, int target)
{
	vector_each(ring, &events->rings) {
		int fd = open_event(events, ring->cpu, kind, target);

		if (fd >= 0)
			keep_event(events, ring, kind, fd);
		else if (fd != -ENODEV)
			return -fd;
	}
	return 0;
}

void events_watch_cgroup(struct events *events, const char *path)
{
	int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = dir < 0 ? errno : open_on_cpus(events, CGROUP_EXITS, dir);

	if (error == EACCES)
		die("--cgroup needs root, to see what enters it; any user can give its processes to -p");
	/* Cgroups get perf_event only once the root has enabled any controller, as systemd does. */
	if (error == ENOENT)
		die("%s lacks the perf_event controller; give a cgroup of v2, and enable one: %s", path,
		    "echo +pids > /sys/fs/cgroup/cgroup.subtree_control");
	if (error)
		die("cannot watch %s: %s", path, strerror(error));
	close(dir);
}

static void unmap_rings(struct events *events)
{
	vector_each(ring, &events->rings) {
		softpt_ring_close(ring->buffers);
		ring->buffers = NULL;
	}
}

/* Returns 0 or an errno. */
static int map_rings(struct events *events)
{
	struct softpt_ring_opts opts = {
		.size = sizeof(opts),
		.data_size = events->data_size,
		.aux_size = events->aux_size,
		.flags = events->snapshot ? SOFTPT_RING_SNAPSHOT : 0,
	};

	vector_each(ring, &events->rings) {
		int err = softpt_ring_open(ring->fds[TRACE].at[0], &opts, &ring->buffers);

		if (err)
			return -err;
	}
	return 0;
}

/* Halve what the user has not fixed until it fits the locked-memory limit. */
static void fit_rings(struct events *events)
{
	bool fixed = events->aux_size;
	int error;

	events->aux_size = events->aux_size ?: DEFAULT_BUFFER;
	events->data_size = MAX_DATA_SIZE;
	while ((error = map_rings(events))) {
		unmap_rings(events);
		/* The driver's refusal arrives as ENOMEM too. */
		if (error == ENOMEM && geteuid())
			die("cannot map trace buffers of %s: memory is short, or else " PERFMON_FIX,
			    bytes_text(events->aux_size).s);
		if (error != EPERM)
			die("cannot map trace buffers of %s: %s; try a smaller --buffer",
			    bytes_text(events->aux_size).s, strerror(error));
		if (!fixed && events->aux_size > events->data_size)
			events->aux_size /= 2;
		else if (events->data_size > SMALLEST_BUFFERS / 2)
			events->data_size /= 2;
		else
			die("buffers of %s for each CPU exceed the locked-memory limit; %s",
			    bytes_text(events->aux_size).s, MEMLOCK_FIX);
	}
}

/* After the first threads have been added. */
void events_connect(struct events *events)
{
	int error = events->kernel ? open_on_cpus(events, PATCHES, -1) : 0;

	if (error)
		events_refused(events, -1, error);
	vector_each(ring, &events->rings)
		if (!ring->fds[TRACE].len)
			die("nothing is left to trace: the processes have exited, or are not yours");
	fit_rings(events);

	for (int kind = 0; kind < EVENT_KINDS; kind++) {
		vector_each(ring, &events->rings)
			vector_each(fd, &ring->fds[kind])
				share_ring(ring, *fd);
		vector_each(id, &events->sets[kind].ids)
			events->last_listed_id = max_u64(events->last_listed_id, *id);
	}
}

bool events_is_cgroup_id(const struct events *events, u64 id)
{
	vector_each(known, &events->sets[CGROUP_EXITS].ids)
		if (*known == id)
			return true;
	return false;
}

/* The ID to write into a record of @type.  perf refuses one that the file's header lacks. */
u64 events_listed_id(const struct events *events, u64 id, u32 type)
{
	bool trace = type == PERF_RECORD_AUX || type == PERF_RECORD_ITRACE_START;

	if (id <= events->last_listed_id && !events_is_cgroup_id(events, id))
		return id;
	return events->sets[trace ? TRACE : SIDEBAND].ids.at[0];
}

/* An event hangs up once its thread, and all that have inherited it, have exited. */
bool events_hung_up(const struct events *events)
{
	vector_each(ring, &events->rings) {
		vector_each(fd, &ring->fds[TRACE]) {
			struct pollfd event = { .fd = *fd };

			if (poll(&event, 1, 0) <= 0)
				return false;
		}
	}
	return true;
}

/* An inherited event's lost records count as its parent's. */
u64 events_lost_records(const struct events *events)
{
	struct { u64 count, lost; } reading;
	u64 lost = 0;

	vector_each(ring, &events->rings) {
		for (int kind = 0; kind < EVENT_KINDS; kind++) {
			vector_each(fd, &ring->fds[kind]) {
				if (read(*fd, &reading, sizeof(reading)) != sizeof(reading))
					die("cannot read an event: %m");
				lost += reading.lost;
			}
		}
	}
	return lost;
}

/* The driver publishes a running thread's trace when its event is read. */
void events_flush(const struct events *events)
{
	u64 values[8];

	vector_each(ring, &events->rings)
		vector_each(fd, &ring->fds[TRACE])
			if (read(*fd, values, sizeof(values)) < 0)
				die("cannot ask the driver for the newest trace: %m");
}

void events_enable(struct events *events, enum event_kind kind, bool on)
{
	vector_each(ring, &events->rings)
		vector_each(fd, &ring->fds[kind])
			ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void events_close(struct events *events)
{
	unmap_rings(events);
	vector_each(ring, &events->rings)
		for (int kind = 0; kind < EVENT_KINDS; kind++)
			vector_each(fd, &ring->fds[kind])
				close(*fd);
}
