/* SPDX-License-Identifier: GPL-2.0 */
/* Moves records and trace from the kernel's buffers to the file. */
#ifndef SOFTPT_RECORDER_H
#define SOFTPT_RECORDER_H

#include "clock.h"
#include "events.h"
#include "perfdata/writer.h"
#include "stepping.h"

struct recorder {
	struct events events;
	struct trace_clock clock;
	struct writer writer;
	struct stepping stepping;
	u64 trace_bytes;
	u64 losses;		/* times that a trace buffer was full */
	u64 gaps;		/* times that the driver lost sight of the program */
	u64 sideband_losses;
};

/* describe.c */
void describe_trace(struct recorder *recorder);
void describe_process(struct recorder *recorder, pid_t pid);
void add_build_id(struct mmap2_record *mapping, pid_t tid);

/* drain.c */
void drain(struct recorder *recorder);
void drain_snapshot(struct recorder *recorder, bool resume);

#endif
