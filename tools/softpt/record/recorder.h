/* SPDX-License-Identifier: GPL-2.0 */
/* Moves records and trace from the kernel's buffers to the file. */
#ifndef SOFTPT_RECORDER_H
#define SOFTPT_RECORDER_H

#include "clock.h"
#include "code.h"
#include "events.h"
#include "history.h"
#include "job.h"
#include "perfdata/ending.h"
#include "perfdata/writer.h"
#include "room.h"
#include "stepping.h"
#include "stop.h"

struct recorder {
	struct events events;
	struct trace_clock clock;
	struct writer writer;
	struct code code;
	struct stepping stepping;
	struct history history;
	struct stop stop;
	struct crashes crashes;
	struct job job;
	struct room room;
	DECLARE_VECTOR(char *, omissions);
	u64 trace_bytes;
	u64 losses;		/* times that a trace buffer was full */
	u64 gaps;		/* times that the driver lost sight of the program */
	u64 lost_records;	/* as far as the kernel has told */
};

/* describe.c */
void describe_trace(struct recorder *recorder);
void describe_process(struct recorder *recorder, pid_t pid);
__printf(2, 3) void describe_omission(struct recorder *recorder, const char *fmt, ...);
void describe_omissions(struct recorder *recorder);
void describe_missed_cpus(struct recorder *recorder);

/* drain.c */
struct stretch stretch_narrow(const struct stretch *whole, u64 skip, u64 size);
u8 *stretch_copy(const struct stretch *trace);
u64 find_psb(const u8 *bytes, u64 size);
struct stretch ring_peek(const struct ring *ring);
void drain_write(struct recorder *recorder, struct ring *ring, const struct stretch *piece);
void drain(struct recorder *recorder);
void drain_snapshot(struct recorder *recorder, bool resume);

#endif
