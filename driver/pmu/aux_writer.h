/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to an AUX buffer; the only code that calls perf_aux_output_*(). */
#ifndef SOFTPT_PMU_AUX_WRITER_H
#define SOFTPT_PMU_AUX_WRITER_H

#include <linux/perf_event.h>

#include "../core/pt/encoder.h"

struct spt_buffer;
struct spt_reader;

/*
 * Writes the trace of the event that is running on one CPU.
 *
 * Only that CPU uses it, with interrupts off and, unless a function says otherwise, not from an
 * NMI. Whatever publishes must be called outside a run (see spt_engine_sync()), because an engine
 * has been promised the encoder's room until then.
 */
struct spt_writer {
	struct perf_event *event;
	const struct spt_enc_config *config;
	const struct spt_ranges *ranges;
	struct spt_buffer *buffer;	/* with a reference; NULL if none is mapped */
	u8 *start;			/* the first byte that is not yet published */
	unsigned long head;		/* @start as a value of aux_head */
	unsigned long wakeup;		/* the aux_head at which perf wakes the reader */
	u64 flags;			/* for the next PERF_RECORD_AUX */
	unsigned long retry_at;		/* in jiffies; see begin_output() */
};

void spt_writer_start(struct spt_writer *w, struct perf_event *event,
		      const struct spt_enc_config *config, const struct spt_ranges *ranges);
void spt_writer_stop(struct spt_writer *w);
struct spt_encoder *spt_writer_encoder(struct spt_writer *w);
struct spt_encoder *spt_writer_reserve(struct spt_writer *w, bool may_wait, size_t headroom);
void spt_writer_commit(struct spt_writer *w, bool now);
size_t spt_writer_size(const struct spt_writer *w);
struct spt_reader *spt_writer_reader(struct spt_writer *w);
void spt_writer_flag(struct spt_writer *w, u64 flags);
void spt_writer_notify(struct spt_writer *w, u64 flags);
void spt_writer_gap(struct spt_writer *w);
void spt_writer_snapshot(struct spt_writer *w, struct perf_output_handle *sample, size_t size);

#endif /* SOFTPT_PMU_AUX_WRITER_H */
