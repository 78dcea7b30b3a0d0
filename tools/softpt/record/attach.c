// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "recorder.h"
#include "target.h"
#include "util/message.h"
#include "util/text.h"

#define MAX_PASSES 32

struct thread {
	pid_t pid, tid;
};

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
pid_t attach_prepare(struct attach *attach, const struct targets *given)
{
	struct targets *targets = &attach->targets;
	struct pids pids;
	pid_t first;

	*targets = *given;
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
	*vector_push(&recorder->attach.refused) = pid;
	free(what);
}

/* What a pass over the threads found, in rising order of the need for another. */
enum pass_result {
	PASS_COMPLETE,
	PASS_SAW_EXIT,	/* a thread was gone, and may have left a child that has no events */
	PASS_OPENED,
};

/* The list is made before the first open, so on the @first pass EBUSY means another tracer. */
static enum pass_result open_threads(struct recorder *recorder, const struct pids *processes,
				     bool first)
{
	struct attach *attach = &recorder->attach;
	DECLARE_VECTOR(struct thread, threads) = {};
	enum pass_result result = PASS_COMPLETE;

	vector_each(pid, processes) {
		struct pids tids = procs_threads(*pid);

		vector_each(tid, &tids)
			if (!pids_have(&attach->tried, *tid))
				*vector_push(&threads) = (struct thread){ *pid, *tid };
		free(tids.at);
	}
	vector_each(thread, &threads) {
		int error = recorder_add_thread(recorder, thread->tid);

		*vector_push(&attach->tried) = thread->tid;
		if (!error)
			result = PASS_OPENED;
		else if (error == ESRCH)
			result = result ?: PASS_SAW_EXIT;
		else if (error == EBUSY && !first)
			continue;	/* it has inherited our events */
		else if (first && (error == EMFILE ||
				   pids_have(&attach->targets.pids, thread->pid)))
			events_refused(&recorder->events, thread->tid, error);
		else
			note_refusal(recorder, thread->pid, error);
	}
	free(threads.at);
	return result;
}

/* The events are left disabled. */
void attach_open(struct recorder *recorder)
{
	const struct targets *targets = &recorder->attach.targets;
	enum pass_result result = PASS_OPENED;

	if (targets->cgroup)
		events_watch_cgroup(&recorder->events, targets->cgroup);
	/* A thread that has no events yet can create another, so repeat until all have them. */
	for (int pass = 0; result != PASS_COMPLETE && pass < MAX_PASSES; pass++) {
		struct pids processes = list_processes(targets);

		result = open_threads(recorder, &processes, !pass);
		free(processes.at);
	}
	if (result == PASS_OPENED)
		describe_omission(recorder, "threads were born faster than they could be attached");
}

/* SIDEBAND must be on, so that the kernel reports whatever changes after we read /proc. */
static size_t describe_all(struct recorder *recorder, const struct pids *processes)
{
	size_t count = 0;

	vector_each(pid, processes) {
		bool traced = !pids_have(&recorder->attach.refused, *pid);

		job_add(&recorder->job, *pid, traced);
		if (traced)
			describe_process(recorder, *pid);
		count += traced;
	}
	return count;
}

/* Call this only once TRACE is on, so that each call that fires the trigger is in the trace. */
static void enable_probes(struct recorder *recorder, const struct pids *processes)
{
	if (!recorder->trigger.spec)
		return;
	uprobes_enable();
	vector_each(pid, processes)
		if (!pids_have(&recorder->attach.refused, *pid))
			uprobes_pin(*pid);
}

/* Once the sink is open.  Returns how many processes are traced. */
size_t attach_start(struct recorder *recorder)
{
	const struct targets *targets = &recorder->attach.targets;
	struct pids processes;
	size_t count;

	recorder->job.keeps_exited = targets->cgroup;
	events_enable(&recorder->events, SIDEBAND, true);
	/* List them again: a child may have inherited events while those wrote no FORK record. */
	processes = list_processes(targets);
	count = describe_all(recorder, &processes);
	code_write_existing(&recorder->code);
	events_enable(&recorder->events, CGROUP_EXITS, true);
	events_enable(&recorder->events, TRACE, true);
	enable_probes(recorder, &processes);
	free(processes.at);
	return count;
}

static void attach_newcomer(struct recorder *recorder, pid_t pid)
{
	struct attach *attach = &recorder->attach;
	struct pids one = { &pid, 1, 1 };
	size_t refusals = attach->refused.len;
	int passes = 0;

	attach->tried.len = 0;
	while (passes < MAX_PASSES && open_threads(recorder, &one, false) == PASS_OPENED)
		passes++;
	if (attach->refused.len > refusals)
		job_add(&recorder->job, pid, false);
	/* It has exited, or it has inherited events and we have yet to read its FORK record. */
	if (!passes)
		return;
	events_enable(&recorder->events, SIDEBAND, true);
	describe_all(recorder, &one);
	events_enable(&recorder->events, TRACE, true);
	enable_probes(recorder, &one);
	omit_process(recorder, pid, "entered the cgroup from outside, and its start was not traced");
}

/* Processes that have entered the cgroup, as by "docker exec" or "systemctl reload". */
void attach_newcomers(struct recorder *recorder)
{
	struct pids members = {};

	procs_add_cgroup(&members, recorder->attach.targets.cgroup);
	vector_each(pid, &members)
		if (!job_knows(&recorder->job, *pid))
			attach_newcomer(recorder, *pid);
	code_write_existing(&recorder->code);
	free(members.at);
}
