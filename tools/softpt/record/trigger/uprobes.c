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
	u64 time, id;
	u64 abi, sp;
};

struct hit_ring {
	enum site_kind kind;
	int cpu, owner;
	struct softpt_ring *buffer;
	u32 last_tid;		/* of the last sample that was kept */
	u64 last_id;
};

/* See uprobes_pin(). */
struct pin {
	pid_t pid;
	int fds[SITE_KINDS];
};

static const char *const names[SITE_KINDS] = { "entry", "exit" };

/* Global for atexit(): definitions in tracefs outlive the process unless it removes them. */
static int definitions = -1;
static long ids[SITE_KINDS];
static DECLARE_VECTOR(int, fds);
static DECLARE_VECTOR(struct hit_ring, rings);
static DECLARE_VECTOR(struct pin, pins);
static size_t nr_enabled, last_thread;	/* indexes into @fds */
static bool own_clock;

/* The kernel refuses to remove probes that are in use. */
static void undefine(pid_t owner)
{
	for (int kind = 0; kind < SITE_KINDS; kind++)
		dprintf(definitions, "-:" GROUP "/%s\n", owner, names[kind]);
}

/* The probes of a recorder that was killed never fire, but keep their file open. */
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

/* Returns the descriptor, or a negative errno. */
static int open_event(struct perf_event_attr *attr, pid_t tid, int cpu)
{
	int fd = softpt_event_open(attr, tid, cpu, -1);

	/* These are the thread's problem, which the caller reports as it does for a trace event. */
	if (fd < 0 && fd != -ESRCH && fd != -EACCES && fd != -EMFILE)
		die("cannot put a probe into thread %d: %s; choose another --trigger", tid,
		    strerror(-fd));
	if (fd >= 0)
		*vector_push(&fds) = fd;
	return fd;
}

/* Events can share a ring only if they have the same clock. */
static void init_attr(struct perf_event_attr *attr, u32 type, u64 config)
{
	softpt_event_init(attr, sizeof(*attr), type, config);
	attr->use_clockid = own_clock;
	attr->clockid = own_clock ? RECORD_CLOCK : 0;
}

/* An event of our own thread owns the ring, so that the probes on it can come and go. */
static void open_ring(struct hit_ring *ring)
{
	struct softpt_ring_opts opts = { .size = sizeof(opts), .data_size = RING_SIZE };
	struct perf_event_attr attr;
	int err;

	init_attr(&attr, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	ring->owner = open_event(&attr, 0, ring->cpu);
	err = ring->owner < 0 ? ring->owner : softpt_ring_open(ring->owner, &opts, &ring->buffer);
	if (err)
		die("cannot map a buffer for the trigger: %s", strerror(-err));
}

/* Adds to @watched the descriptors that wake up when a ring is half full. */
void uprobes_open(const struct events *events, struct poll_set *watched)
{
	own_clock = events->own_clock;
	for (int kind = 0; kind < SITE_KINDS && ids[kind]; kind++)
		vector_each(ring, &events->rings)
			*vector_push(&rings) = (struct hit_ring){ .kind = kind, .cpu = ring->cpu };
	vector_each(ring, &rings) {
		open_ring(ring);
		poll_set_add(watched, ring->owner);
	}
	nr_enabled = fds.len;
}

/* Returns 0 or an errno. */
static int open_probe(const struct hit_ring *ring, pid_t tid, bool on_exec)
{
	struct perf_event_attr attr;
	int fd;

	init_attr(&attr, PERF_TYPE_TRACEPOINT, ids[ring->kind]);
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			   PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = 1 << PERF_REG_X86_SP;
	attr.inherit = 1;
	attr.task = ring->kind == SITE_ENTRY;
	attr.enable_on_exec = on_exec;
	fd = open_event(&attr, tid, ring->cpu);
	if (fd < 0)
		return -fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner))
		die("cannot share a buffer between probes: %m");
	return 0;
}

/*
 * At a context switch, perf swaps the events of two tasks if one's are an exact clone of the
 * other's, and uprobe_perf_filter() takes a probe out of a process that no event targets.  An event
 * that is not inherited keeps a child's events from being a clone.
 */
static int prevent_swaps(pid_t tid)
{
	struct perf_event_attr attr;
	int fd;

	init_attr(&attr, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	fd = open_event(&attr, tid, -1);
	return fd < 0 ? -fd : 0;
}

/* Returns 0 or an errno.  Unless @on_exec, the probes wait for uprobes_enable(). */
int uprobes_add_thread(pid_t tid, bool on_exec)
{
	int error;

	last_thread = fds.len;
	error = prevent_swaps(tid);
	vector_each(ring, &rings)
		error = error ?: open_probe(ring, tid, on_exec);
	return error;
}

/* Undoes the last uprobes_add_thread(). */
void uprobes_drop_thread(void)
{
	while (fds.len > last_thread)
		close(fds.at[--fds.len]);
}

/* The new ones, in reverse: exits first, so that no call that is seen to begin can end unseen. */
void uprobes_enable(void)
{
	for (size_t i = fds.len; i > nr_enabled; i--)
		ioctl(fds.at[i - 1], PERF_EVENT_IOC_ENABLE, 0);
	nr_enabled = fds.len;
}

/*
 * A grandchild's events are a clone in spite of prevent_swaps(), so it can exit with the events
 * that target its parent or a sibling.  To keep the probes in a process that has inherited them,
 * give it events that stay its own, and are never enabled.
 */
void uprobes_pin(pid_t pid)
{
	struct pin *pin = vector_push(&pins);
	struct perf_event_attr attr;

	pin->pid = pid;
	for (int kind = 0; kind < SITE_KINDS; kind++) {
		init_attr(&attr, PERF_TYPE_TRACEPOINT, ids[kind]);
		pin->fds[kind] = ids[kind] ? softpt_event_open(&attr, pid, -1, -1) : -1;
	}
	if (pin->fds[SITE_ENTRY] < 0)
		pins.len--;
}

static void unpin(struct pin *pin)
{
	for (int kind = 0; kind < SITE_KINDS; kind++)
		if (pin->fds[kind] >= 0)
			close(pin->fds[kind]);
	*pin = pins.at[--pins.len];
}

/*
 * A thread that is born during an attach can inherit its parent's probes and then get its own.
 * Both write a sample for each hit, one after the other, so keep those of only one.
 */
static bool is_duplicate(struct hit_ring *ring, const struct sample *sample)
{
	if (sample->tid == ring->last_tid && sample->id != ring->last_id)
		return true;
	ring->last_tid = sample->tid;
	ring->last_id = sample->id;
	return false;
}

static void note_task(const struct task_record *task, u64 ns, struct hits *hits)
{
	if (task->header.type == PERF_RECORD_FORK) {
		if (task->pid == task->tid)
			uprobes_pin(task->pid);
		return;
	}
	*vector_push(hits) = (struct hit){ .ns = ns, .tid = task->tid, .exited = true };
	vector_each(pin, &pins)
		if (pin->pid == (pid_t)task->tid)
			unpin(pin);
}

/* Adds to @hits, in no order.  Returns how many were lost. */
u64 uprobes_read(const struct record_clock *clock, struct hits *hits)
{
	static u64 batch[RING_SIZE / sizeof(u64)];
	const struct sample *sample;
	u64 lost = 0;

	vector_each(ring, &rings) {
		ssize_t size = softpt_ring_read(ring->buffer, batch, RING_SIZE);

		if (size < 0)
			die("cannot read the trigger's records: %s", softpt_strerror(size));
		for (ssize_t at = 0; at < size; at += sample->header.size) {
			const struct task_record *task = (void *)batch + at;

			sample = (void *)batch + at;
			if (sample->header.type == PERF_RECORD_LOST)
				lost += ((const struct lost_record *)sample)->count;
			else if (sample->header.type == PERF_RECORD_SAMPLE &&
				 !is_duplicate(ring, sample))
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
	while (pins.len)
		unpin(pins.at);
	undefine(getpid());
	close(definitions);
	definitions = -1;
}
