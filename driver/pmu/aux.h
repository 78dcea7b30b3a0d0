/* SPDX-License-Identifier: GPL-2.0 */
/* The AUX buffer, and the only code that calls perf_aux_output_*(). */
#ifndef SOFTPT_TRACE_BUFFER_H
#define SOFTPT_TRACE_BUFFER_H

#include <linux/perf_event.h>

#include "../core/pt/encoder.h"

struct spt_buffer;

/**
 * struct spt_writer - one CPU's way into the buffer of its running event
 * @event: set by spt_writer_start()
 * @config: likewise
 * @ranges: likewise
 * @handle: the transaction, while @buffer is set
 * @buffer: NULL if the client has mapped none
 * @start: where the transaction began
 * @retry_at: the core found no space at all, and is not asked again before this jiffy
 *
 * Only its own CPU uses it, with interrupts off. The core sees to it that a
 * buffer has one transaction at a time, and keeps it alive meanwhile.
 */
struct spt_writer {
	struct perf_event *event;
	const struct spt_enc_config *config;
	const struct spt_ranges *ranges;
	struct perf_output_handle handle;
	struct spt_buffer *buffer;
	u8 *start;
	unsigned long retry_at;
};

void *spt_buffer_create(void **pages, int nr_pages, bool snapshot);
void spt_buffer_destroy(void *buffer);

void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges);

/* End the flow and show the client all that is written. */
void spt_writer_stop(struct spt_writer *w);

/* The encoder, with or without room, or NULL if there is no buffer. */
struct spt_encoder *spt_writer_encoder(struct spt_writer *w);

/*
 * The encoder, with room for the thread to make progress; valid until the next
 * call on @w. If the buffer is full: with @may_wait, ERR_PTR(-EAGAIN); without,
 * NULL, and the client is told of the loss. Also NULL if there is no buffer.
 */
struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait);

/* Something was written: show it to the client if that is due. */
void spt_writer_commit(struct spt_writer *w);

/* Some execution is missing from the trace, though not for lack of space. */
void spt_writer_gap(struct spt_writer *w);

/* Copy the newest @size bytes into a sample; padding, unless this is a snapshot buffer. */
void spt_writer_snapshot(struct spt_writer *w, struct perf_output_handle *sample, size_t size);

#endif /* SOFTPT_TRACE_BUFFER_H */
