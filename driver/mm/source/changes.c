// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/sched/signal.h>

#include "changes.h"

static u64 distance(struct spt_span a, struct spt_span b)
{
	return spt_spans_overlap(a, b) ? 0 : max(a.start, b.start) - min(a.end, b.end);
}

/* Extend the nearest member if that adds nothing else, or if there is no room for another. */
static void set_add(struct spt_span_set *set, struct spt_span span)
{
	struct spt_span *nearest = set->spans;
	unsigned int i;

	for (i = 1; i < set->nr; i++)
		if (distance(set->spans[i], span) < distance(*nearest, span))
			nearest = &set->spans[i];
	if (!set->nr || (distance(*nearest, span) && set->nr < ARRAY_SIZE(set->spans))) {
		set->spans[set->nr++] = span;
		return;
	}
	nearest->start = min(nearest->start, span.start);
	nearest->end = max(nearest->end, span.end);
}

static bool set_has_page(const struct spt_span_set *set, u64 page)
{
	unsigned int i;

	for (i = 0; i < set->nr; i++)
		if (spt_spans_overlap(set->spans[i], (struct spt_span){ page, page + PAGE_SIZE }))
			return true;
	return false;
}

/* An interval notifier is not told when an invalidation ends. This is the only way to learn it. */
static void wait_for_invalidations(struct spt_changes *changes)
{
	unsigned long seq = mmu_interval_read_begin(&changes->notifier);

	spin_lock(&changes->lock);
	if ((long)(seq - changes->seq) >= 0)
		changes->in_flight.nr = 0;
	spin_unlock(&changes->lock);
}

static void spt_changes_answer(struct work_struct *work)
{
	struct spt_changes *changes = container_of(work, struct spt_changes, waiter);
	unsigned int asked = atomic_read_acquire(&changes->nr_asked);

	wait_for_invalidations(changes);
	WRITE_ONCE(changes->nr_answered, asked);
	wake_up_all(&changes->answered);
}

/* @changes is all zeroes. */
void spt_changes_init(struct spt_changes *changes, struct spt_gate *gate)
{
	changes->gate = gate;
	INIT_WORK(&changes->waiter, spt_changes_answer);
	init_waitqueue_head(&changes->answered);
	spin_lock_init(&changes->lock);
}

/**
 * spt_changes_start() - follow the current address space
 * @changes: that follows none
 * @ops: of the notifier
 *
 * Context: Sleeps killably, and takes mmap_lock for writing.
 * Return: 0 or a negative errno. spt_changes_stop() has to follow in either case.
 */
int spt_changes_start(struct spt_changes *changes, const struct mmu_interval_notifier_ops *ops)
{
	/* mmu_interval_notifier_insert() would wait for the lock beyond SIGKILL. */
	int err = mmap_write_lock_killable(current->mm);

	if (err)
		return err;
	/* Any other kind of notifier makes each exit and exec wait for an SRCU grace period. */
	err = mmu_interval_notifier_insert_locked(&changes->notifier, current->mm, 0, ULONG_MAX,
						  ops);
	mmap_write_unlock(current->mm);
	if (err) {
		changes->notifier.mm = NULL;
		return err;
	}
	/* The notifier is not called until the invalidations that are in flight have ended. */
	return spt_changes_wait(changes, MAX_SCHEDULE_TIMEOUT) ? 0 : -EINTR;
}

/* Waits for the invalidations that are in flight, and forgets what was reported. */
void spt_changes_stop(struct spt_changes *changes)
{
	struct spt_span_set pending[SPT_NR_CHANGE_KINDS];

	cancel_work_sync(&changes->waiter);
	if (changes->notifier.mm)
		mmu_interval_notifier_remove(&changes->notifier);
	changes->notifier.mm = NULL;
	changes->in_flight.nr = 0;
	spt_changes_take(changes, pending);
}

/* For the notifier, at each call. @span is empty if the invalidation can replace no page. */
void spt_changes_note_invalidation(struct spt_changes *changes, struct spt_span span,
				   unsigned long seq)
{
	spin_lock(&changes->lock);
	mmu_interval_set_seq(&changes->notifier, seq);
	if (seq != changes->seq)
		changes->in_flight.nr = 0;
	changes->seq = seq;
	if (span.start < span.end)
		set_add(&changes->in_flight, span);
	spin_unlock(&changes->lock);
}

/* May the page be replaced with no further call to the notifier? */
bool spt_changes_in_flight(struct spt_changes *changes, u64 page)
{
	bool in_flight;

	spin_lock(&changes->lock);
	in_flight = set_has_page(&changes->in_flight, page);
	spin_unlock(&changes->lock);
	return in_flight;
}

/**
 * spt_changes_wait() - wait for the end of the invalidations that are in flight
 * @changes: of the current process
 * @timeout: in jiffies
 *
 * The kernel's own wait cannot be killed, and lasts until there is a moment with no invalidation
 * at all. If other threads could put that off, a worker does the waiting.
 *
 * Context: Sleeps, so hold neither mmap_lock nor spt_mm.lock.
 * Return: false if the thread has been killed.
 */
bool spt_changes_wait(struct spt_changes *changes, long timeout)
{
	unsigned int ticket;

	if (atomic_read(&current->mm->mm_users) == 1) {
		wait_for_invalidations(changes);
		return true;
	}
	ticket = atomic_inc_return(&changes->nr_asked);
	queue_work(system_long_wq, &changes->waiter);
	return wait_event_killable_timeout(changes->answered,
					   (int)(READ_ONCE(changes->nr_answered) - ticket) >= 0,
					   timeout) >= 0;
}

/**
 * spt_changes_add() - report a change; no thread runs a copy of that code after this
 * @changes: of the address space
 * @kind: of the change
 * @span: its addresses
 *
 * Context: Interrupts on. Does not sleep.
 */
void spt_changes_add(struct spt_changes *changes, enum spt_change_kind kind, struct spt_span span)
{
	spin_lock(&changes->lock);
	set_add(&changes->pending[kind], span);
	spt_gate_close(changes->gate, SPT_GATE_CHANGED);
	spin_unlock(&changes->lock);
	spt_gate_evict(changes->gate);
}

bool spt_changes_pending_at(struct spt_changes *changes, u64 page)
{
	bool pending;

	if (likely(!spt_gate_is_closed(changes->gate, SPT_GATE_CHANGED)))
		return false;
	spin_lock(&changes->lock);
	pending = set_has_page(&changes->pending[SPT_MAY_DIFFER], page);
	spin_unlock(&changes->lock);
	return pending;
}

/* @pending gets one set of each kind. The caller keeps the gate closed until it has acted. */
void spt_changes_take(struct spt_changes *changes, struct spt_span_set *pending)
{
	unsigned int kind;

	spin_lock(&changes->lock);
	for (kind = 0; kind < SPT_NR_CHANGE_KINDS; kind++) {
		pending[kind] = changes->pending[kind];
		changes->pending[kind].nr = 0;
	}
	spt_gate_open(changes->gate, SPT_GATE_CHANGED);
	spin_unlock(&changes->lock);
}
