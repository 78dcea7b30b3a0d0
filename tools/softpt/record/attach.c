// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "attach.h"
#include "target.h"
#include "util/message.h"
#include "util/text.h"

#define MAX_PASSES	32
#define SCAN_NS		100000000

struct thread {
	pid_t pid, tid;
};

/* The threads that have been tried, and the processes that refused. */
static struct pids tried, refused;

static struct pids list_processes(const struct targets *targets)
{
	struct pids pids = {};

	vector_each(pid, &targets->pids)
		if (!pids_have(&pids, *pid))
			*vector_push(&pids) = *pid;
	if (pids.len)
		procs_add_descendants(&pids);
	if (targets->cgroup)
		procs_add_cgroup(&pids, targets->cgroup);
	return pids;
}

/* Returns the first process: filters and triggers mean its program, and its end is recorded. */
pid_t attach_prepare(struct targets *targets)
{
	struct pids pids;
	pid_t first;

	vector_each(pid, &targets->pids)
		close(target_watch(*pid));
	if (targets->cgroup)
		targets->cgroup = procs_find_cgroup(targets->cgroup);
	if (targets->pids.len)
		return targets->pids.at[0];
	pids = list_processes(targets);
	if (!pids.len)
		die("there is no process in %s", targets->cgroup);
	first = pids.at[0];
	free(pids.at);
	return first;
}

static void omit_process(struct recorder *recorder, pid_t pid, const char *what)
{
	char *raw = procs_name(pid), *name = printable(raw ?: "gone");

	describe_omission(recorder, "process %d (%s) %s", pid, name, what);
	free(name);
	free(raw);
}

static void note_refusal(struct recorder *recorder, pid_t pid, int error)
{
	char *what = format("was not traced: %s",
			    error == EBUSY ? "it has another tracer" :
			    error == EACCES ? "that takes its owner, or root" : strerror(error));

	omit_process(recorder, pid, what);
	*vector_push(&refused) = pid;
	free(what);
}

/*
 * Returns whether a thread had no events.  The list is whole before the first open, so on the
 * @first pass no thread has inherited ours, and EBUSY means another tracer.
 */
static bool open_threads(struct recorder *recorder, const struct targets *targets,
			 const struct pids *processes, bool first)
{
	struct events *events = &recorder->events;
	DECLARE_VECTOR(struct thread, threads) = {};
	bool opened = false;

	vector_each(pid, processes) {
		struct pids tids = procs_threads(*pid);

		vector_each(tid, &tids)
			if (!pids_have(&tried, *tid))
				*vector_push(&threads) = (struct thread){ *pid, *tid };
		free(tids.at);
	}
	vector_each(thread, &threads) {
		int error = events_add_thread(events, thread->tid);

		*vector_push(&tried) = thread->tid;
		opened |= !error;
		if (!error || (error == EBUSY && !first))
			*vector_push(&events->threads) = thread->tid;
		else if (error == ESRCH)
			continue;
		else if (first && (error == EMFILE || pids_have(&targets->pids, thread->pid)))
			events_refused(events, thread->tid, error);
		else
			note_refusal(recorder, thread->pid, error);
	}
	free(threads.at);
	return opened;
}

/* The events are left disabled. */
void attach_open(struct recorder *recorder, const struct targets *targets)
{
	bool opened = true;

	events_prepare(&recorder->events, false);
	if (targets->cgroup)
		events_watch_cgroup(&recorder->events, targets->cgroup);
	/* A thread can be born to one that has no events yet. */
	for (int pass = 0; opened && pass < MAX_PASSES; pass++) {
		struct pids processes = list_processes(targets);

		opened = open_threads(recorder, targets, &processes, !pass);
		free(processes.at);
	}
	if (opened)
		describe_omission(recorder, "threads were born faster than they could be attached");
	events_connect(&recorder->events);
}

/* With SIDEBAND on, so that the kernel tells of whatever changes after this look. */
static size_t describe_all(struct recorder *recorder, const struct pids *processes)
{
	size_t count = 0;

	vector_each(pid, processes) {
		bool traced = !pids_have(&refused, *pid);

		job_add(&recorder->job, *pid, traced);
		if (traced)
			describe_process(recorder, *pid);
		count += traced;
	}
	return count;
}

/* Once the file is open.  Returns how many processes are traced. */
size_t attach_start(struct recorder *recorder, const struct targets *targets)
{
	struct pids processes;
	size_t count;

	recorder->job.remembers = targets->cgroup;
	events_switch(&recorder->events, SIDEBAND, true);
	/* Again, for those that have inherited events since, with no record of it. */
	processes = list_processes(targets);
	count = describe_all(recorder, &processes);
	free(processes.at);
	events_switch(&recorder->events, VISITORS, true);
	events_switch(&recorder->events, TRACE, true);
	return count;
}

static void attach_newcomer(struct recorder *recorder, const struct targets *targets, pid_t pid)
{
	struct pids one = { &pid, 1, 1 };
	size_t refusals = refused.len;
	int passes = 0;

	tried.len = 0;
	while (passes < MAX_PASSES && open_threads(recorder, targets, &one, false))
		passes++;
	if (refused.len > refusals)
		job_add(&recorder->job, pid, false);
	/* It has gone, or has inherited events and its FORK is on the way. */
	if (!passes)
		return;
	events_switch(&recorder->events, SIDEBAND, true);
	describe_all(recorder, &one);
	events_switch(&recorder->events, TRACE, true);
	omit_process(recorder, pid, "entered the cgroup from outside, and its start was not traced");
}

/* Such as "docker exec" and "systemctl reload" start. */
void attach_newcomers(struct recorder *recorder, const struct targets *targets)
{
	struct pids members = {};
	static u64 next_scan;

	if (!targets->cgroup || clock_now() < next_scan)
		return;
	procs_add_cgroup(&members, targets->cgroup);
	vector_each(pid, &members)
		if (!job_knows(&recorder->job, *pid))
			attach_newcomer(recorder, targets, *pid);
	free(members.at);
	next_scan = clock_now() + SCAN_NS;
}
