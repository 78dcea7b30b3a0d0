/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the processes of a recording through the kernel's records, to find untraced ones. */
#ifndef SOFTPT_JOB_H
#define SOFTPT_JOB_H

#include <sys/types.h>

#include "perfdata/format.h"
#include "util/alloc.h"

#define TASK_NAME_SIZE 16

enum job_change { JOB_FORK, JOB_EXEC, JOB_MAP, JOB_EXIT, JOB_CGROUP_EXIT };

struct job_event {
	u64 time;
	enum job_change change;
	pid_t pid, parent;
	char name[TASK_NAME_SIZE];
};

struct job {
	bool keeps_exited;		/* until the cgroup's own EXIT record */
	void *processes;	/* a tree, by ID */
	DECLARE_VECTOR(struct job_event, queue);
	u64 horizon;		/* the newest time of the round before: all that is older is here */
};

struct recorder;

void job_add(struct job *job, pid_t pid, bool traced);
bool job_knows(const struct job *job, pid_t pid);
void job_note(struct job *job, const union record *record, u64 time);
void job_note_cgroup_exit(struct job *job, const union record *record, u64 time);
void job_end_round(struct recorder *recorder);
void job_finish(struct recorder *recorder);
char *job_survivors(const struct job *job);

#endif
