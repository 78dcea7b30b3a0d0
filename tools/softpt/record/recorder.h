/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A recorder traces a command or running processes, and moves records and trace from the kernel's
 * buffers to a sink.  It takes over SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGUSR2 by blocking them,
 * so a sink that has threads must start them in its open(), where they inherit that mask.
 */
#ifndef SOFTPT_RECORDER_H
#define SOFTPT_RECORDER_H

#include <signal.h>

#include "attach.h"
#include "cgroup_watch.h"
#include "clock.h"
#include "code/code.h"
#include "events.h"
#include "filter.h"
#include "job.h"
#include "kernel.h"
#include "perfdata/ending.h"
#include "poll_set.h"
#include "settings.h"
#include "sink.h"
#include "slowdown.h"
#include "trigger/stop.h"
#include "trigger/trigger.h"
#include "workload.h"

/* As env(1) and timeout(1) do, keep clear of the statuses that commands use. */
#define EXIT_RECORD_FAILED 125

struct recorder {
	const struct settings *settings;
	struct sink *sink;

	/* What is traced. */
	struct workload workload;
	struct attach attach;
	struct cgroup_watch cgroup;
	struct job job;
	struct filter filter;

	/* How it gets to the sink. */
	struct events events;
	struct record_clock clock;
	struct code code;
	struct kernel_copy kernel;
	struct history history;
	struct trigger trigger;
	struct stop stop;
	struct slowdown slowdown;

	struct poll_set watched;	/* the first is the pidfd of end.pid */
	sigset_t caught;
	int signals;			/* a signalfd */
	u64 linger_ns;			/* when to say that children outlive the command */
	size_t crashes_saved;

	/* The outcome. */
	struct process_end end;		/* of the command, or of the first process attached to */
	struct crashes crashes;
	DECLARE_VECTOR(char *, omissions);
	u64 trace_bytes;
	u64 losses;			/* times that a trace buffer was full */
	u64 gaps;			/* times that the driver could not follow the program */
	u64 lost_records;		/* as far as the kernel has reported */
};

/* recorder.c */
void recorder_run(struct recorder *recorder, const struct settings *settings, struct sink *sink);
int recorder_finish(struct recorder *recorder);

/* setup.c */
void recorder_start(struct recorder *recorder);
int recorder_add_thread(struct recorder *recorder, pid_t tid);

/* describe.c */
void describe_trace(struct recorder *recorder);
void describe_process(struct recorder *recorder, pid_t pid);
__printf(2, 3) void describe_omission(struct recorder *recorder, const char *fmt, ...);
void describe_omissions(struct recorder *recorder);
void describe_missed_cpus(struct recorder *recorder);

/* drain.c */
struct span ring_peek(const struct ring *ring);
void drain_write(struct recorder *recorder, struct ring *ring, const struct span *piece);
void drain_end_round(struct recorder *recorder);
void drain(struct recorder *recorder);
void drain_flushed(struct recorder *recorder);
void drain_snapshot(struct recorder *recorder, bool resume);

#endif
