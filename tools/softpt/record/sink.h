/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a recorder delivers: to a perf.data file, or to a decoder while the program runs.
 *
 * Delivery is in rounds, on the thread that called recorder_run().  A round has records first and
 * then trace, and the records describe every mapping, task and switch that its trace needs.  Each
 * CPU's records and trace are in order, but the CPUs are not merged: the driver publishes a running
 * thread's trace late, so one CPU's can be older than another's of an earlier round.
 *
 * Arguments are valid only during a call.  While a call blocks, the kernel's buffers fill up, and
 * the traced threads wait (see --lossy and --max-wait).
 */
#ifndef SOFTPT_SINK_H
#define SOFTPT_SINK_H

#include "perfdata/writer.h"
#include "span.h"

struct sink;

struct sink_ops {
	/* The events are open, and nothing is traced yet.  RECORD_AUXTRACE_INFO comes next. */
	void (*open)(struct sink *sink, const struct session *session);
	/* Optional.  The first records are in: the last chance to die() before tracing starts. */
	void (*ready)(struct sink *sink);
	/* Optional.  The command has been executed, or the attach is complete. */
	void (*started)(struct sink *sink);
	/* Optional.  May set sink->full, in which case nothing is read from the kernel. */
	void (*begin_round)(struct sink *sink);
	/* One or more whole records, as in perf.data: the kernel's, and those of perfdata/. */
	void (*records)(struct sink *sink, const void *records, size_t size);
	/* Trace that ends with a whole packet.  @index counts the CPUs from 0, without holes. */
	void (*trace)(struct sink *sink, int index, int cpu, const struct span *trace);
	/* Left out if the round had nothing. */
	void (*end_round)(struct sink *sink);

	/*
	 * Keeps generated code, and returns its position, which is never 0.  The MMAP2 records
	 * that map the code have @id as their build ID, and the position as their offset.  The
	 * same bytes are kept only once, and never change.
	 */
	u64 (*put_code)(struct sink *sink, const struct build_id *id, const u8 *bytes, size_t size);
	bool (*get_code)(struct sink *sink, u64 position, u8 *bytes, size_t size);
	/*
	 * Optional.  Comes before each MMAP2 record of a file that the recorder has open, even if
	 * that is deleted or in a container.  @fd is the recorder's, so dup() it to keep it.
	 */
	void (*mapped_file)(struct sink *sink, const struct mmap2_record *mapping, int fd);
	/* Optional.  Likewise, the perf map of process @pid, as soon as it has one. */
	void (*perf_map)(struct sink *sink, pid_t pid, int fd);
};

struct sink {
	const struct sink_ops *ops;
	/* The sink sets either of these to end the recording. */
	const char *full;	/* completes "the recording was cut short, as ..." */
	int error;		/* an errno */
	const char *path;	/* of a file with generated code at its positions; or NULL */

	/* Set by the recorder. */
	u64 event_id;		/* for records that need an ID */
	u64 complete_ns;	/* at end_round(), all that is older than this has been delivered */
};

static inline void sink_records(struct sink *sink, const void *records, size_t size)
{
	sink->ops->records(sink, records, size);
}

#endif
