/* SPDX-License-Identifier: GPL-2.0 */
/* The driver's private data for a perf AUX area. */
#ifndef SOFTPT_PMU_AUX_BUFFER_H
#define SOFTPT_PMU_AUX_BUFFER_H

#include <linux/perf_event.h>

#include "../core/pt/encoder.h"
#include "reader.h"

/* Only the one writer that has the buffer open may touch @full and the fields after it. */
struct spt_buffer {
	refcount_t refs;		/* the ring's until free_aux(), and a writer's */
	struct llist_node unused;	/* in unused_buffers, once @refs is 0 */
	struct rcu_head rcu;
	bool unmapped;			/* pmu->free_aux() has been called */
	const struct perf_buffer *ring;	/* only for comparing */
	u8 *base;			/* the pages, mapped twice in a row */
	size_t size;			/* of one mapping; a power of two */
	bool snapshot;			/* new trace overwrites the oldest */
	bool full;			/* trace is being lost, and the reader was told */
	bool publish_failed;		/* the last writer's final bytes were lost */
	unsigned long woken_at;		/* the head at the last wake_reader() */
	struct spt_reader reader;
	struct spt_encoder enc;		/* here because inherited events share a stream */
};

void *spt_buffer_create(struct perf_event *event, void **pages, int nr_pages, bool snapshot);
void spt_buffer_put(struct spt_buffer *buffer);
void spt_buffer_destroy(void *buffer);
void spt_buffers_exit(void);
struct spt_buffer *spt_buffer_find(const struct perf_buffer *ring);
bool spt_buffer_is_rewound(const struct spt_buffer *buffer, struct perf_output_handle *handle);

#endif /* SOFTPT_PMU_AUX_BUFFER_H */
