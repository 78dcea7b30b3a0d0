// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clock.h"
#include "cures.h"
#include "events.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

#define ATTACH_PASSES	8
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

/* One that is offline gets events too, as it may come online. */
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

static void prepare(struct events *events, bool on_exec)
{
	struct perf_event_attr *sideband = &events->sets[SIDEBAND].attr;
	struct perf_event_attr *patches = &events->sets[PATCHES].attr;
	struct rlimit files;

	events->sets[TRACE].name = events->kernel ? "intel_pt//" : "intel_pt//u";
	events->sets[SIDEBAND].name = "dummy:u";
	events->sets[PATCHES].name = "dummy:u";
	softpt_event_init(&events->sets[TRACE].attr, PERF_ATTR_SIZE_VER7,
			  softpt_pmu_type(events->pmu), events->config);
	events->sets[TRACE].attr.config1 = events->code_fd;
	events->sets[TRACE].attr.config2 = (uintptr_t)events->syscalls;
	events->sets[TRACE].attr.exclude_kernel = !events->kernel;
	softpt_event_init(patches, PERF_ATTR_SIZE_VER7, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	patches->text_poke = 1;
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
		attr->inherit = kind != PATCHES;
		attr->enable_on_exec = on_exec && kind != PATCHES;
		attr->use_clockid = events->own_clock;
		attr->clockid = events->own_clock ? RECORD_CLOCK : 0;
	}
	add_cpus(events);

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

static __noreturn void cannot_open(const struct events *events, pid_t tid, int error)
{
	long paranoid = read_long(PARANOID_PATH, 0);

	if (error == EACCES && events->kernel)
		die(KERNEL_NEEDS_ROOT);
	if (error == EPERM && events->kernel)
		die("the kernel is locked down, so it cannot be traced; boot without lockdown");
	if (error == EACCES && paranoid > PARANOID_MAX)
		die("perf_event_paranoid is %ld, so only root can trace: " PARANOID_CURE, paranoid);
	if (error == EACCES)
		die("no permission to trace %d; be its owner, or root", tid);
	if (error == EBUSY)
		die("%d is being traced already; stop the other tracer", tid);
	if (error == EMFILE)
		die("too many open files: each thread takes two for each CPU; raise 'ulimit -Hn'");
	die("cannot trace %d: %s; run 'softpt doctor'", tid, strerror(error));
}

static bool open_event(struct events *events, struct ring *ring, enum event_kind kind, pid_t tid,
		       bool may_have_inherited)
{
	int fd = softpt_event_open(&events->sets[kind].attr, tid, ring->cpu, -1);

	if (fd == -ESRCH || (fd == -EBUSY && may_have_inherited))
		return false;
	/* That CPU is offline. */
	if (fd == -ENODEV && kind == PATCHES)
		return false;
	if (fd < 0)
		cannot_open(events, tid, -fd);
	*vector_push(&ring->fds[kind]) = fd;
	if (ioctl(fd, PERF_EVENT_IOC_ID, vector_push(&events->sets[kind].ids)))
		die("cannot read an event's ID: %m");
	if (kind == TRACE && events->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, events->filter))
		die("the kernel refuses the filter '%s': %m", events->filter);
	return true;
}

static void open_thread(struct events *events, pid_t tid, bool may_have_inherited)
{
	*vector_push(&events->threads) = tid;
	vector_each(ring, &events->rings)
		if (open_event(events, ring, TRACE, tid, may_have_inherited))
			open_event(events, ring, SIDEBAND, tid, false);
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
		if (error != EPERM)
			die("cannot map trace buffers of %s: %s; try a smaller --buffer",
			    bytes_text(events->aux_size).s, strerror(error));
		if (!fixed && events->aux_size > events->data_size)
			events->aux_size /= 2;
		else if (events->data_size > SMALLEST_BUFFERS / 2)
			events->data_size /= 2;
		else
			die("buffers of %s for each CPU exceed the locked-memory limit; %s",
			    bytes_text(events->aux_size).s, MEMLOCK_CURE);
	}
}

static void connect_rings(struct events *events, pid_t pid)
{
	vector_each(ring, &events->rings)
		if (!ring->fds[SIDEBAND].len)
			die("process %d has exited", pid);
	if (events->kernel)
		vector_each(ring, &events->rings)
			open_event(events, ring, PATCHES, -1, false);
	fit_rings(events);

	vector_each(ring, &events->rings) {
		int owner = ring->fds[TRACE].at[0];

		for (int kind = 0; kind < EVENT_KINDS; kind++)
			vector_each(fd, &ring->fds[kind])
				if (*fd != owner && ioctl(*fd, PERF_EVENT_IOC_SET_OUTPUT, owner))
					die("cannot share a buffer between events: %m");
	}
}

void events_open_on_exec(struct events *events, pid_t pid)
{
	prepare(events, true);
	open_thread(events, pid, false);
	connect_rings(events, pid);
}

static bool has_thread(const struct events *events, pid_t tid)
{
	vector_each(known, &events->threads)
		if (*known == tid)
			return true;
	return false;
}

/* Returns whether there were any.  One born since the first open may have inherited events. */
static bool open_new_threads(struct events *events, pid_t pid)
{
	char *path = format("/proc/%d/task", pid);
	size_t known = events->threads.len;
	DIR *dir = opendir(path);
	struct dirent *entry;

	free(path);
	if (!dir)
		return false;
	while ((entry = readdir(dir))) {
		pid_t tid = atoi(entry->d_name);

		if (tid && !has_thread(events, tid))
			open_thread(events, tid, events->sets[TRACE].ids.len);
	}
	closedir(dir);
	return events->threads.len > known;
}

/* The events are left disabled. */
void events_attach(struct events *events, pid_t pid)
{
	prepare(events, false);
	/* A thread can be born to one that has no events yet. */
	for (int pass = 0; pass < ATTACH_PASSES; pass++)
		if (!open_new_threads(events, pid))
			break;
	connect_rings(events, pid);
}

void events_switch(struct events *events, enum event_kind kind, bool on)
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
