/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A recording, and the state of its replay.  Of a file, one pass finds the trace, and a second
 * replays it in step with the records.  A live one is fed and replayed a round at a time (live.h).
 */
#ifndef SOFTPT_RECORDING_H
#define SOFTPT_RECORDING_H

#include "analysis/profile.h"
#include "observer.h"
#include "perfdata/ending.h"
#include "perfdata/reader.h"
#include "pipeline.h"
#include "progress.h"
#include "stream.h"
#include "util/alloc.h"

struct recording {
	struct profile profile;	/* what the replay makes of it */
	struct image image;
	const char *name;	/* for messages */
	struct reader reader;	/* zero if it is live */
	DECLARE_VECTOR(struct stream, streams);

	/* How it was made, and what it lacks. */
	struct decoding decoding;
	struct process_end end;
	struct crashes crashes;
	bool ordered;		/* the times of records and trace can be compared */
	bool has_kernel;	/* the event did not exclude it */
	char *filter;		/* the address filters as perf spells them, or "" */
	u64 losses, gaps;	/* as in struct recorder */
	u64 sideband_losses;	/* records, as the kernel told in passing */
	u64 final_losses;	/* records, as perf counted them at the end */
	u64 announced;		/* bytes of trace that the kernel says it wrote */
	DECLARE_VECTOR(int, missed_cpus);
	DECLARE_VECTOR(char *, omissions);	/* in the recorder's words */

	/* The state of the replay. */
	struct observers observers;
	DECLARE_VECTOR(struct queued, queue);	/* records that wait for their turn */
	u64 enqueued;
	void *threads;				/* a search tree of those that are alive */
	struct pipeline pipeline;
	struct progress_line progress;
	bool saw_exec;				/* before any instruction */
};

/* survey.c */
struct recording *recording_new(const char *name);
struct recording *recording_open(const char *path);
struct stream *recording_stream(struct recording *recording, const struct origin *origin);
struct stream *recording_add_stream(struct recording *recording, const struct origin *origin);
void recording_note(struct recording *recording, const union record *record,
		    const struct origin *origin);
void recording_configure(struct recording *recording, const struct perf_event_attr *trace,
			 const struct pt_info_record *info);

/* missing.c */
void missing_describe(struct recording *recording);

/* observe.c */
void recording_observe(struct recording *recording, struct observer *observer);
void recording_stop(struct recording *recording);

/* replay.c */
void recording_enqueue(struct recording *recording, const union record *record,
		       const struct origin *origin);
void recording_advance(struct recording *recording, u64 until_ns);
void recording_end(struct recording *recording);
void recording_replay(struct recording *recording);

#endif
