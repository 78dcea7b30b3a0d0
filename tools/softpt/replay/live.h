/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Feeds a recording while the program runs.  In each round the caller adds records, files and
 * trace, and then calls live_advance().  Nothing is kept once it is replayed.
 */
#ifndef SOFTPT_LIVE_H
#define SOFTPT_LIVE_H

#include "recording.h"

struct live {
	struct recording *recording;
	struct perf_event_attr attr;	/* of the event that makes the trace; the caller sets it */
};

void live_begin(struct live *live);
void live_add_records(struct live *live, const void *records, size_t size);
void live_add_trace(struct live *live, int cpu, u64 offset, u8 *bytes, u64 size);
void live_add_file(struct live *live, const struct mmap2_record *mapping, int fd);
void live_add_names(struct live *live, const char *name, int fd);
void live_add_code(struct live *live, const struct build_id *id, int fd);
void live_advance(struct live *live, u64 complete_ns);
void live_end(struct live *live);

#endif
