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
#define RING_SIZE	(2 * MIB)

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

/* A process that was born since the probes were opened; see hold(). */
struct held {
	pid_t pid;
	int fds[SITE_KINDS];
};

static const char *const names[SITE_KINDS] = { "entry", "exit" };

/* Global, as they outlive the process unless it removes them however it exits. */
static int definitions = -1;
static long ids[SITE_KINDS];
static DECLARE_VECTOR(int, fds);
static DECLARE_VECTOR(struct hit_ring, rings);
static DECLARE_VECTOR(struct held, holds);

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

static void open_probe(struct hit_ring *ring, const struct events *events, pid_t tid, bool on_exec,
		       void (*watch)(int fd))
{
	struct softpt_ring_opts opts = { .size = sizeof(opts), .data_size = RING_SIZE };
	struct perf_event_attr attr;
	int fd, err = 0;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_TRACEPOINT, ids[ring->kind]);
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = 1 << PERF_REG_X86_SP;
	attr.inherit = 1;
	attr.task = ring->kind == SITE_ENTRY;
	attr.enable_on_exec = on_exec;
	attr.use_clockid = events->own_clock;
	attr.clockid = events->own_clock ? RECORD_CLOCK : 0;
	fd = open_event(&attr, tid, ring->cpu);
	if (fd < 0)
		return;
	if (!ring->buffer) {
		ring->owner = fd;
		err = softpt_ring_open(fd, &opts, &ring->buffer);
	} else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner)) {
		err = -errno;
	}
	if (err)
		die("cannot map a buffer for the trigger: %s", strerror(-err));
	watch(fd);
}

/*
 * perf swaps the events of two tasks at a switch if both are whole copies, and a probe is taken
 * out of a process that no event names.  A child that lacks one event is no whole copy.
 */
static void prevent_swaps(pid_t tid)
{
	struct perf_event_attr attr;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	open_event(&attr, tid, -1);
}

/*
 * For the threads that are new since the last call.  Calls @watch with each descriptor that wakes
 * up when its buffer is half full.
 */
void uprobes_open(const struct events *events, bool on_exec, void (*watch)(int fd))
{
	static size_t done;

	for (int kind = 0; !done && kind < SITE_KINDS && ids[kind]; kind++)
		vector_each(ring, &events->rings)
			*vector_push(&rings) = (struct hit_ring){ .kind = kind, .cpu = ring->cpu };
	for (; done < events->threads.len; done++) {
		prevent_swaps(events->threads.at[done]);
		vector_each(ring, &rings)
			open_probe(ring, events, events->threads.at[done], on_exec, watch);
	}
}

/* Those that are new.  Exits first, so that no call that is seen to begin can end unseen. */
void uprobes_enable(void)
{
	static size_t done;

	for (size_t i = fds.len; i > done; i--)
		ioctl(fds.at[i - 1], PERF_EVENT_IOC_ENABLE, 0);
	done = fds.len;
}

/*
 * A grandchild is a whole copy in spite of prevent_swaps(), and can exit with the events that name
 * its parent or a sibling.  So each process gets some that stay its own, and are never enabled.
 */
static void hold(pid_t pid)
{
	struct held *held = vector_push(&holds);
	struct perf_event_attr attr;

	held->pid = pid;
	for (int kind = 0; kind < SITE_KINDS; kind++) {
		softpt_event_init(&attr, sizeof(attr), PERF_TYPE_TRACEPOINT, ids[kind]);
		held->fds[kind] = ids[kind] ? softpt_event_open(&attr, pid, -1, -1) : -1;
	}
	if (held->fds[SITE_ENTRY] < 0)
		holds.len--;
}

static void release(struct held *held)
{
	for (int kind = 0; kind < SITE_KINDS; kind++)
		if (held->fds[kind] >= 0)
			close(held->fds[kind]);
	*held = holds.at[--holds.len];
}

static void note_task(const struct task_record *task, u64 ns, struct hits *hits)
{
	if (task->header.type == PERF_RECORD_FORK) {
		if (task->pid == task->tid)
			hold(task->pid);
		return;
	}
	*vector_push(hits) = (struct hit){ .ns = ns, .tid = task->tid, .gone = true };
	vector_each(held, &holds)
		if (held->pid == (pid_t)task->tid)
			release(held);
}

/* Adds to @hits, in no order.  Returns how many were lost. */
u64 uprobes_read(const struct trace_clock *clock, struct hits *hits)
{
	static u64 batch[RING_SIZE / sizeof(u64)];
	const struct sample *sample;
	u64 lost = 0;

	vector_each(ring, &rings) {
		ssize_t size = ring->buffer ? softpt_ring_read(ring->buffer, batch, RING_SIZE) : 0;

		if (size < 0)
			die("cannot read the trigger's records: %s", softpt_strerror(size));
		for (ssize_t at = 0; at < size; at += sample->header.size) {
			const struct task_record *task = (void *)batch + at;

			sample = (void *)batch + at;
			if (sample->header.type == PERF_RECORD_LOST)
				lost += batch[at / sizeof(u64) + 2];
			else if (sample->header.type == PERF_RECORD_SAMPLE)
				*vector_push(hits) = (struct hit){
					clock_correct(clock, sample->time), sample->sp, sample->tid,
					.kind = ring->kind };
			else if (sample->header.type == PERF_RECORD_FORK ||
				 sample->header.type == PERF_RECORD_EXIT)
				note_task(task, clock_correct(clock, task->time), hits);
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
	while (holds.len)
		release(holds.at);
	undefine(getpid());
	close(definitions);
	definitions = -1;
}
