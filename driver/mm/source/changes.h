/* SPDX-License-Identifier: GPL-2.0 */
/* What the MMU notifier has reported of an address space, until spt_mm.lock's holder takes it. */
#ifndef SOFTPT_MM_CHANGES_H
#define SOFTPT_MM_CHANGES_H

#include <linux/mmu_notifier.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "../../span.h"
#include "../gate.h"

/* Covers all that was added. Once it is full, that is more than was added. */
struct spt_span_set {
	unsigned int nr;
	struct spt_span spans[12];
};

enum spt_change_kind {
	SPT_MAY_DIFFER,		/* the pages have to be compared with what was translated */
	SPT_DIFFERS,		/* the code has to go */
	SPT_NR_CHANGE_KINDS
};

/**
 * struct spt_changes - changes to the code of one address space
 * @notifier: covers all of it
 * @gate: is closed while anything is @pending
 * @waiter: calls mmu_interval_read_begin() for threads that have to stay killable
 * @nr_asked: how often threads have queued it
 * @nr_answered: how many of those requests it has met
 * @answered: woken when that changes
 * @lock: for the rest
 * @pending: the addresses with translated code that have been reported
 * @in_flight: covers the invalidations that may not have ended
 * @seq: their sequence number, which changes only while none is in flight
 */
struct spt_changes {
	struct mmu_interval_notifier notifier;
	struct spt_gate *gate;
	struct work_struct waiter;
	atomic_t nr_asked;
	unsigned int nr_answered;
	wait_queue_head_t answered;

	spinlock_t lock;
	struct spt_span_set pending[SPT_NR_CHANGE_KINDS];
	struct spt_span_set in_flight;
	unsigned long seq;
};

void spt_changes_init(struct spt_changes *changes, struct spt_gate *gate);
int spt_changes_start(struct spt_changes *changes, const struct mmu_interval_notifier_ops *ops);
void spt_changes_stop(struct spt_changes *changes);

void spt_changes_note_invalidation(struct spt_changes *changes, struct spt_span span,
				   unsigned long seq);
bool spt_changes_in_flight(struct spt_changes *changes, u64 page);
bool spt_changes_wait(struct spt_changes *changes, long timeout);

void spt_changes_add(struct spt_changes *changes, enum spt_change_kind kind, struct spt_span span);
bool spt_changes_pending_at(struct spt_changes *changes, u64 page);
void spt_changes_take(struct spt_changes *changes, struct spt_span_set *pending);

#endif /* SOFTPT_MM_CHANGES_H */
