/* SPDX-License-Identifier: GPL-2.0 */
/* A recording: one pass finds its trace, and a second replays it in step with its records. */
#ifndef SOFTPT_RECORDING_H
#define SOFTPT_RECORDING_H

#include "perfdata/ending.h"
#include "perfdata/reader.h"
#include "stream.h"
#include "util/alloc.h"

struct recording {
	struct reader reader;
	struct decoding decoding;
	DECLARE_VECTOR(struct stream, streams);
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
};

/* survey.c */
void recording_open(struct recording *recording, const char *path);
struct stream *recording_stream(struct recording *recording, const struct origin *origin);

/* missing.c */
void missing_describe(const struct recording *recording);

/* replay.c */
void recording_replay(struct recording *recording);

#endif
