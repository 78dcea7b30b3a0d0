/* SPDX-License-Identifier: GPL-2.0 */
/* Decodes the trace of one CPU or one thread, a little at a time. */
#ifndef SOFTPT_STREAM_H
#define SOFTPT_STREAM_H

#include "thread.h"
#include "util/alloc.h"
#include "window.h"

/* How the trace was made, and what decoding it has come across. */
struct decoding {
	struct pt_config config;
	struct tsc_conversion conv;
	u64 reference_tsc;	/* any TSC value from around then */
	bool timed;

	u64 overflows;
	u64 errors;		/* other than code that is not to be had */
	int first_error;
	u64 unmapped;		/* an address at which the recording shows no code */
	DECLARE_VECTOR(struct binary *, missed);
};

struct stream {
	int cpu;		/* -1 for a thread's stream */
	int pid, tid;		/* what is running, as far as the records have been read */
	struct window window;
	u64 ns;			/* the time of what comes next */
	bool finished;
	bool in_hole;		/* what runs now is not in the trace */

	struct pt_block_decoder *decoder;
	int status;		/* libipt's; negative until it has a PSB to start from */
	u64 search_from;	/* where to look for that PSB */
	struct pt_event event;
	bool has_event;		/* @event waits for its time to come */
	bool enabled;
	int running_pid, running_tid;	/* if @enabled */
	struct block *branch;	/* a conditional one, which waits for its destination */
	u64 branch_at, branch_tsc;
	u64 offset, idle_blocks;
};

void stream_run(struct stream *stream, struct decoding *decoding, u64 until_ns);

#endif
