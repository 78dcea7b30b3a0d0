/* SPDX-License-Identifier: GPL-2.0 */
/* Our part of an AUX area. */
#ifndef SOFTPT_PMU_AUX_BUFFER_H
#define SOFTPT_PMU_AUX_BUFFER_H

#include <linux/perf_event.h>

#include "../core/pt/encoder.h"
#include "reader.h"

/**
 * struct spt_buffer - an AUX area; all from @full on belongs to its one open writer
 * @refs: the ring's until pmu->free_aux(), and the open writer's
 * @unused: in the list of those to be freed
 * @rcu: for spt_buffer_find()
 * @unmapped: pmu->free_aux() has been called
 * @ring: the perf ring that it is part of; only for comparing
 * @base: the pages, mapped twice in a row, so that the encoder never sees the wrap. Each
 *	has a reference of ours.
 * @size: of the pages, once; a power of two
 * @snapshot: the newest trace overwrites the oldest
 * @full: the reader has been told of a loss, which is still going on
 * @torn: the last writer could not publish what it had written
 * @woken_at: the head when a thread last began to wait for room
 * @reader: who empties it, and the data ring
 * @enc: the stream's state. It is the buffer's, because inherited events share it.
 */
struct spt_buffer {
	refcount_t refs;
	struct llist_node unused;
	struct rcu_head rcu;
	bool unmapped;
	const struct perf_buffer *ring;
	u8 *base;
	size_t size;
	bool snapshot;
	bool full;
	bool torn;
	unsigned long woken_at;
	struct spt_reader reader;
	struct spt_encoder enc;
};

void *spt_buffer_create(struct perf_event *event, void **pages, int nr_pages, bool snapshot);
void spt_buffer_put(struct spt_buffer *buffer);
void spt_buffer_destroy(void *buffer);
void spt_buffers_exit(void);
struct spt_buffer *spt_buffer_find(const struct perf_buffer *ring);
bool spt_buffer_is_rewound(const struct spt_buffer *buffer, struct perf_output_handle *handle);

#endif /* SOFTPT_PMU_AUX_BUFFER_H */
