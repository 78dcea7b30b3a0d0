// SPDX-License-Identifier: GPL-2.0
#include <asm/perf_regs.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "uprobes.h"
#include "util/file.h"
#include "util/message.h"

#define TRACEFS		"/sys/kernel/tracing"
#define GROUP		"softpt_%d"
#define RING_SIZE	(512 * KIB)

struct sample {
	struct perf_event_header header;
	u32 pid, tid;
	u64 time;
	u64 abi, sp;
};

struct hit_ring {
	enum site_kind kind;
	int cpu, owner;
	struct softpt_ring *buffer;
};

static const char *const names[SITE_KINDS] = { "entry", "exit" };

/* Global, as they outlive the process unless it removes them however it exits. */
static int definitions = -1;
static long ids[SITE_KINDS];
static DECLARE_VECTOR(int, fds);
static DECLARE_VECTOR(struct hit_ring, rings);

/* The kernel refuses while they are in use. */
static void undefine(pid_t owner)
{
	for (int kind = 0; kind < SITE_KINDS; kind++)
		dprintf(definitions, "-:" GROUP "/%s\n", owner, names[kind]);
}

/* Those of a recorder that was killed do nothing, but keep their file open. */
static void undefine_orphans(void)
{
	DIR *groups = opendir(TRACEFS "/events");
	struct dirent *entry;
	pid_t owner;

	while (groups && (entry = readdir(groups)))
		if (sscanf(entry->d_name, GROUP, &owner) == 1 && owner > 0 &&
		    (owner == getpid() || (kill(owner, 0) && errno == ESRCH)))
			undefine(owner);
	if (groups)
		closedir(groups);
}

void uprobes_define(const struct sites *sites)
{
	definitions = open(TRACEFS "/uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (definitions < 0 && errno == ENOENT)
		die("--trigger needs CONFIG_UPROBE_EVENTS, and: mount -t tracefs nodev " TRACEFS);
	if (definitions < 0)
		die("--trigger needs root, for uprobes (%m); for the first call, any user can give --snapshot --filter='stop %s'",
		    sites->function);
	undefine_orphans();
	atexit(uprobes_close);

	for (int kind = 0; kind < SITE_KINDS && sites->offsets[kind].len; kind++) {
		char *path = format(TRACEFS "/events/" GROUP "/%s/id", getpid(), names[kind]);

		vector_each(offset, &sites->offsets[kind])
			if (dprintf(definitions, "p:" GROUP "/%s %s:%#llx\n", getpid(), names[kind],
				    sites->path, *offset) < 0)
				die("cannot probe '%s': %m; see " TRACEFS "/error_log",
				    sites->function);
		ids[kind] = read_long(path, 0);
		if (!ids[kind])
			die("cannot read %s", path);
		free(path);
	}
}

/* Returns -1 if the thread has exited. */
static int open_event(struct perf_event_attr *attr, pid_t tid, int cpu)
{
	int fd = softpt_event_open(attr, tid, cpu, -1);

	if (fd == -ESRCH)
		return -1;
	if (fd == -EMFILE)
		die("too many open files for the trigger; raise 'ulimit -Hn'");
	if (fd < 0)
		die("cannot put a probe into thread %d: %s; choose another --trigger", tid,
		    strerror(-fd));
	*vector_push(&fds) = fd;
	return fd;
}

static void open_ring(struct perf_event_attr *attr, const struct events *events,
		      struct hit_ring ring, void (*watch)(int fd))
{
	struct softpt_ring_opts opts = { .size = sizeof(opts), .data_size = RING_SIZE };

	vector_each(tid, &events->threads) {
		int fd = open_event(attr, *tid, ring.cpu), err = 0;

		if (fd < 0)
			continue;
		if (!ring.buffer) {
			ring.owner = fd;
			err = softpt_ring_open(fd, &opts, &ring.buffer);
		} else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring.owner)) {
			err = -errno;
		}
		if (err)
			die("cannot map a buffer for the trigger: %s", strerror(-err));
		watch(fd);
	}
	if (ring.buffer)
		*vector_push(&rings) = ring;
}

/*
 * perf swaps the events of two tasks at a switch if both are whole copies, and a probe is taken
 * out of a process that no event names.  A child that lacks one event is no whole copy.
 */
static void prevent_swaps(const struct events *events)
{
	struct perf_event_attr attr;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	vector_each(tid, &events->threads)
		open_event(&attr, *tid, -1);
}

/* Calls @watch with each descriptor that wakes up when its buffer is half full. */
void uprobes_open(const struct events *events, bool on_exec, void (*watch)(int fd))
{
	struct perf_event_attr attr;

	prevent_swaps(events);
	for (int kind = 0; kind < SITE_KINDS && ids[kind]; kind++) {
		softpt_event_init(&attr, sizeof(attr), PERF_TYPE_TRACEPOINT, ids[kind]);
		attr.sample_period = 1;
		attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
		attr.sample_regs_user = 1 << PERF_REG_X86_SP;
		attr.inherit = 1;
		attr.enable_on_exec = on_exec;
		attr.use_clockid = events->own_clock;
		attr.clockid = events->own_clock ? RECORD_CLOCK : 0;
		vector_each(ring, &events->rings)
			open_ring(&attr, events, (struct hit_ring){ .kind = kind, .cpu = ring->cpu },
				  watch);
	}
}

/* Exits first, so that no call that is seen to begin can end unseen. */
void uprobes_enable(void)
{
	for (size_t i = fds.len; i--;)
		ioctl(fds.at[i], PERF_EVENT_IOC_ENABLE, 0);
}

/* Adds to @hits, in no order.  Returns how many were lost. */
u64 uprobes_read(const struct trace_clock *clock, struct hits *hits)
{
	static u64 batch[RING_SIZE / sizeof(u64)];
	const struct sample *sample;
	u64 lost = 0;

	vector_each(ring, &rings) {
		ssize_t size = softpt_ring_read(ring->buffer, batch, sizeof(batch));

		if (size < 0)
			die("cannot read the trigger's records: %s", softpt_strerror(size));
		for (ssize_t at = 0; at < size; at += sample->header.size) {
			sample = (void *)batch + at;
			if (sample->header.type == PERF_RECORD_LOST)
				lost += batch[at / sizeof(u64) + 2];
			else if (sample->header.type == PERF_RECORD_SAMPLE)
				*vector_push(hits) = (struct hit){
					clock_correct(clock, sample->time), sample->sp, sample->tid,
					ring->cpu, ring->kind };
		}
	}
	return lost;
}

void uprobes_close(void)
{
	if (definitions < 0)
		return;
	vector_each(ring, &rings)
		softpt_ring_close(ring->buffer);
	vector_each(fd, &fds)
		close(*fd);
	undefine(getpid());
	close(definitions);
	definitions = -1;
}
