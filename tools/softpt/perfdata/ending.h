/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How the recorded process ended.  perf refuses a record of a type that it does not know, but
 * passes over an update of an event, if the kind of update is new to it.
 *
 * And which processes crashed, which the driver says in the flags of AUX records.
 */
#ifndef SOFTPT_ENDING_H
#define SOFTPT_ENDING_H

#include "format.h"
#include "util/alloc.h"

#define ENDING_RECORD_TYPE	78			/* PERF_RECORD_EVENT_UPDATE */
#define ENDING_UPDATE		0x646e452074706f73ULL	/* "sopt End" */

enum process_state {
	PROCESS_UNRECORDED,	/* the recording is perf's, or is cut off */
	PROCESS_RUNNING,	/* the recording ended first */
	PROCESS_EXITED,
	PROCESS_KILLED,
	PROCESS_REAPED,		/* it ended, and its parent took the status before we could */
};

/* In @tid: the signal was one thread's, and that was not the main thread. */
#define ENDING_OTHER_THREAD	-1

struct process_end {
	u32 state;
	u32 code;	/* the exit status, or the signal */
	int pid;
	int tid;	/* the thread that got the signal, or 0 if it was the whole process's */
};

struct ending_record {
	struct perf_event_header header;
	u64 update;
	u64 event_id;	/* any of the file's */
	struct process_end end;
};

/* Only the first crashes are shown, and get a snapshot. */
#define MAX_CRASHES_SHOWN 8

struct crash {
	struct process_end end;
	bool has_address;
	u64 address;		/* of the fault */
	u64 ns;
	u64 announced;		/* as in struct crashes, at that point */
};

struct crashes {
	struct crash *at;	/* one for each process */
	size_t len, room;
	u64 announced;		/* bytes of trace, in all AUX records so far */
};

void crashes_note(struct crashes *crashes, const struct aux_record *aux, int pid, int tid, u64 ns);
const struct crash *crashes_find(const struct crashes *crashes, int pid);
char *crash_text(const struct crash *crash);

void ending_read(const union record *record, struct process_end *end);
bool ending_failed(const struct process_end *end);
char *ending_text(const struct process_end *end);

#endif
