/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The events of a recording.  The kernel follows new threads and children only with events
 * that are bound to a CPU, so each thread has a pair on each CPU, and each CPU has one ring.
 */
#ifndef SOFTPT_EVENTS_H
#define SOFTPT_EVENTS_H

#include <softpt/softpt.h>

#include "perfdata/writer.h"
#include "span.h"
#include "util/alloc.h"

#define MAX_DATA_SIZE (512 * KIB)

enum event_kind {
	TRACE,
	/* Mappings, tasks and switches.  Separate, as it stays on while a snapshot is taken. */
	SIDEBAND,
	/* Changes to the kernel's code, by any thread; one for each CPU, if the kernel is traced. */
	PATCHES,
	/* Exits in a cgroup, also of untraced threads; one for each CPU.  The sink gets none. */
	CGROUP_EXITS,
	EVENT_KINDS
};

struct ring {
	int cpu;
	DECLARE_VECTOR(int, fds[EVENT_KINDS]);	/* the first trace event owns the buffers */
	struct softpt_ring *buffers;
	struct span pending;			/* the trace that is being copied */

	/* A copy of the last snapshot, and whether that differs from the one before. */
	struct span snapshot;
	bool unsaved;
};

struct events {
	/* Set by the caller. */
	struct softpt_pmu *pmu;
	u64 config, config1;
	int code_fd;		/* with SOFTPT_CODE */
	const char *filter, *filter_label;	/* as in struct filter */
	u64 aux_size;		/* 0 asks for the default, or as much of it as fits */
	bool snapshot;
	bool own_clock;
	bool kernel;
	const struct softpt_syscalls *syscalls;	/* with SOFTPT_SYSCALLS */

	struct event_set sets[EVENT_KINDS];
	DECLARE_VECTOR(struct ring, rings);
	DECLARE_VECTOR(pid_t, threads);	/* those that have not inherited their events */
	u64 data_size;
	u64 last_listed_id;	/* the file's header lacks events that were opened later */
};

void events_prepare(struct events *events, bool on_exec);
int events_add_thread(struct events *events, pid_t tid);
__noreturn void events_refused(const struct events *events, pid_t tid, int error);
void events_watch_cgroup(struct events *events, const char *path);
void events_connect(struct events *events);
bool events_is_cgroup_id(const struct events *events, u64 id);
u64 events_listed_id(const struct events *events, u64 id, u32 type);
bool events_hung_up(const struct events *events);
u64 events_lost_records(const struct events *events);
void events_flush(const struct events *events);
void events_enable(struct events *events, enum event_kind kind, bool on);
int events_missed_cpu(const struct events *events, int after);
void events_close(struct events *events);

#endif
