/* SPDX-License-Identifier: GPL-2.0 */
/* Decodes the trace of one CPU or one thread, a little at a time. */
#ifndef SOFTPT_STREAM_H
#define SOFTPT_STREAM_H

#include "decode/decoder.h"
#include "gaps.h"
#include "thread.h"
#include "window.h"

/* How the trace was made, and what decoding it has come across. */
struct decoding {
	struct trace_rates rates;
	struct tsc_conversion conv;
	u64 reference_tsc;	/* any TSC value from around then */
	bool timed;
	bool live;		/* more trace may come */
	bool snapshots;		/* trace is missing between stretches by design */

	u64 size, done;		/* bytes of trace */
	u64 first_ns;
	struct gaps gaps;
};

struct stream {
	int cpu;		/* -1 for a thread's stream */
	int pid, tid;		/* what is running, as far as the records have been read */
	struct window window;
	u64 ns;			/* the time of what comes next */
	bool finished;		/* all of its trace is decoded, as far as that has come */
	bool in_hole;		/* what runs now is not in the trace */

	struct decoder decoder;
	enum event event;	/* it waits for its time to come */
	bool enabled;
	int running_pid, running_tid;	/* if @enabled; otherwise the last that did */
	struct function *function;	/* that ran last before tracing went off */
	struct open_gap gap;
};

void stream_lose_thread(struct thread *thread);
void stream_run(struct stream *stream, struct recording *recording, u64 until_ns);

#endif
