/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to an AUX buffer; the only code that calls perf_aux_output_*(). */
#ifndef SOFTPT_PMU_AUX_WRITER_H
#define SOFTPT_PMU_AUX_WRITER_H

#include <linux/perf_event.h>

#include "../core/pt/encoder.h"

struct spt_buffer;
struct spt_reader;

/**
 * struct spt_writer - one CPU's way into the buffer of its running event
 * @event: set by spt_writer_start()
 * @config: the event's
 * @ranges: the event's
 * @buffer: with a reference; NULL if the reader has mapped none that we may use
 * @start: where the trace begins that is not published yet
 * @head: the same place, as the reader counts
 * @wakeup: the head at which the reader is to be woken
 * @flags: PERF_AUX_FLAG_*, for the next record
 * @retry_at: the core found no space at all, and is not asked again before this jiffy
 *
 * Only its own CPU uses it, with interrupts off.
 */
struct spt_writer {
	struct perf_event *event;
	const struct spt_enc_config *config;
	const struct spt_ranges *ranges;
	struct spt_buffer *buffer;
	u8 *start;
	unsigned long head;
	unsigned long wakeup;
	u64 flags;
	unsigned long retry_at;
};

void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges);
void spt_writer_stop(struct spt_writer *w);
struct spt_encoder *spt_writer_encoder(struct spt_writer *w);
struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait, size_t spare);
void spt_writer_commit(struct spt_writer *w, bool now);
size_t spt_writer_size(const struct spt_writer *w);
struct spt_reader *spt_writer_reader(struct spt_writer *w);
void spt_writer_flag(struct spt_writer *w, u64 flags);
void spt_writer_announce(struct spt_writer *w, u64 flags);
void spt_writer_gap(struct spt_writer *w);
void spt_writer_snapshot(struct spt_writer *w, struct perf_output_handle *sample, size_t size);

#endif /* SOFTPT_PMU_AUX_WRITER_H */
