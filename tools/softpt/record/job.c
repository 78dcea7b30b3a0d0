// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "procs.h"
#include "recorder.h"
#include "util/text.h"

#define MAX_NAMED 3

struct process {
	pid_t pid;
	bool alive;	/* and also traced */
	bool in_exec;	/* it has a new name, and no code yet */
	char name[TASK_NAME_SIZE];
};

struct survivors {
	FILE *out;
	size_t count;
};

static int compare_processes(const void *a, const void *b)
{
	return compare_u64(((const struct process *)a)->pid, ((const struct process *)b)->pid);
}

static struct process *find(const struct job *job, pid_t pid)
{
	struct process **found = tfind(&(struct process){ .pid = pid }, &job->processes,
				       compare_processes);

	return found ? *found : NULL;
}

static struct process *begin(struct job *job, pid_t pid, const char *name)
{
	struct process new = { .pid = pid, .alive = true }, *process = find(job, pid);

	snprintf(new.name, sizeof(new.name), "%s", name);
	process = memcpy(process ?: zalloc(sizeof(new)), &new, sizeof(new));
	must(tsearch(process, &job->processes, compare_processes));
	return process;
}

static void forget(struct job *job, struct process *process)
{
	tdelete(process, &job->processes, compare_processes);
	free(process);
}

/* Adds a process that was running before we attached. */
void job_add(struct job *job, pid_t pid, bool traced)
{
	char *name = procs_name(pid);

	begin(job, pid, name ?: "")->alive = traced;
	free(name);
}

bool job_knows(const struct job *job, pid_t pid)
{
	return find(job, pid);
}

/* Sees each record of the traced threads. */
void job_note(struct job *job, const union record *record, u64 time)
{
	const struct task_record *task = &record->task;
	struct job_event event = { .time = time, .pid = task->pid };
	u32 type = record->header.type;

	if (type == PERF_RECORD_FORK && task->pid == task->tid) {
		event.change = JOB_FORK;
		event.parent = task->ppid;
	} else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		event.change = JOB_EXEC;
		snprintf(event.name, sizeof(event.name), "%s", record->comm.name);
	} else if (type == PERF_RECORD_MMAP2) {
		event.change = JOB_MAP;
	} else if (type == PERF_RECORD_EXIT && task->pid == task->tid) {
		event.change = JOB_EXIT;
	} else {
		return;
	}
	*vector_push(&job->queue) = event;
}

/* Sees each record of the CGROUP_EXITS. */
void job_note_cgroup_exit(struct job *job, const union record *record, u64 time)
{
	if (record->header.type == PERF_RECORD_EXIT && record->task.pid == record->task.tid)
		*vector_push(&job->queue) =
			(struct job_event){ time, JOB_CGROUP_EXIT, .pid = record->task.pid };
}

/* begin_new_exec() takes the events from a process that gains privileges, as an exit would. */
static void end(struct recorder *recorder, struct process *process)
{
	if (process->in_exec) {
		char *name = printable(process->name);

		describe_omission(recorder, "'%s' was not traced: %s; %s", name,
				  "it is set-user-ID or set-group-ID, has capabilities, or is unreadable",
				  "record as the user that it runs as");
		free(name);
	}
	process->alive = false;
	if (!recorder->job.keeps_exited)
		forget(&recorder->job, process);
}

/*
 * The cgroup's EXIT record follows the process's own.  Forget it then, or a newcomer that reuses
 * its ID would pass for traced.  One that lost its events in exec is still running.
 */
static void end_in_cgroup(struct recorder *recorder, struct process *process)
{
	if (!process)
		describe_omission(recorder, "a process entered the cgroup from outside, %s",
				  "and exited before it could be attached");
	else if (!process->in_exec)
		forget(&recorder->job, process);
}

static void follow(struct recorder *recorder, const struct job_event *event)
{
	struct job *job = &recorder->job;
	struct process *process = find(job, event->change == JOB_FORK ? event->parent : event->pid);

	if (event->change == JOB_FORK)
		begin(job, event->pid, process ? process->name : "");
	else if (event->change == JOB_EXEC)
		begin(job, event->pid, event->name)->in_exec = true;
	else if (event->change == JOB_MAP && process)
		process->in_exec = false;
	else if (event->change == JOB_EXIT && process)
		end(recorder, process);
	else if (event->change == JOB_CGROUP_EXIT)
		end_in_cgroup(recorder, process);
}

static int earliest_first(const void *left, const void *right)
{
	const struct job_event *a = left, *b = right;

	return compare_u64(a->time, b->time) ?: compare_u64(a->change, b->change);
}

/*
 * Call this after all rings have been read.  A process's records are spread over the rings of the
 * CPUs that it ran on, so each waits for one more round, in case an older one is still to come.
 */
void job_end_round(struct recorder *recorder)
{
	struct job *job = &recorder->job;
	size_t kept = 0;

	vector_sort(&job->queue, earliest_first);
	vector_each(event, &job->queue) {
		if (event->time > job->horizon)
			job->queue.at[kept++] = *event;
		else
			follow(recorder, event);
	}
	job->queue.len = kept;
	if (kept)
		job->horizon = job->queue.at[kept - 1].time;
}

/* After the last round. */
void job_finish(struct recorder *recorder)
{
	recorder->job.horizon = ~0ULL;
	job_end_round(recorder);
}

static void name_survivor(const void *node, VISIT visit, void *data)
{
	const struct process *process = *(struct process *const *)node;
	struct survivors *survivors = data;
	char *name;

	if ((visit != postorder && visit != leaf) || !process->alive ||
	    survivors->count++ >= MAX_NAMED)
		return;
	name = printable(process->name);
	fprintf(survivors->out, "%s%d (%s)", survivors->count > 1 ? ", " : "", process->pid, name);
	free(name);
}

/* Names the processes that are still traced, for a message. */
char *job_survivors(const struct job *job)
{
	size_t size;
	char *text;
	struct survivors survivors = { must(open_memstream(&text, &size)), 0 };

	twalk_r(job->processes, name_survivor, &survivors);
	if (!survivors.count)
		fputs("some of its children", survivors.out);
	else if (survivors.count > MAX_NAMED)
		fprintf(survivors.out, " and %zu more", survivors.count - MAX_NAMED);
	fclose(survivors.out);
	return text;
}
