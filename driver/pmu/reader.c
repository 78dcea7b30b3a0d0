// SPDX-License-Identifier: GPL-2.0
/*
 * A reader frees space with a plain store, which wakes nobody, so somebody has to poll. For the
 * data ring a work item does: if the waiting threads polled, the records of their context switches
 * would fill the ring further.
 */
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/wait_bit.h>

#include "reader.h"

/* Both tails only grow, so their sum changes whenever the reader consumes anything. */
static u64 sum_of_tails(const struct spt_reader *reader)
{
	const struct perf_event_mmap_page *page = reader->page;

	return page ? READ_ONCE(page->data_tail) + READ_ONCE(page->aux_tail) : 0;
}

/* The other half is kept for records that threads cause in the kernel, where they cannot wait. */
static bool data_ring_is_half_full(const struct spt_reader *reader)
{
	const struct perf_event_mmap_page *page = reader->page;

	return page && READ_ONCE(page->data_head) - READ_ONCE(page->data_tail) >
		       READ_ONCE(page->data_size) / 2;
}

static bool has_progressed(const struct spt_reader *reader)
{
	return !READ_ONCE(reader->waited_for) || READ_ONCE(reader->tails) != sum_of_tails(reader);
}

static void wake_waiters(struct spt_reader *reader)
{
	/* wake_up_var() looks for waiters with no lock. Pairs with prepare_to_wait(). */
	smp_mb();
	wake_up_var(reader);
}

static void spt_reader_poll(struct work_struct *work)
{
	struct spt_reader *reader = container_of(work, struct spt_reader, work.work);

	/*
	 * It is safe to stop when nobody waits: a thread makes its plan again after it has joined
	 * the wait queue, and spt_reader_watch_records() then restarts the polling.
	 */
	if (wq_has_sleeper(__var_waitqueue(reader)) && data_ring_is_half_full(reader) &&
	    !spt_reader_is_stuck(reader))
		schedule_delayed_work(&reader->work, 1);
	else
		wake_waiters(reader);
}

void spt_reader_init(struct spt_reader *reader)
{
	INIT_DELAYED_WORK(&reader->work, spt_reader_poll);
}

/* @page may be NULL. Takes a reference, since spt_reader_poll() can run after the ring is freed. */
void spt_reader_set_page(struct spt_reader *reader, const struct perf_event_mmap_page *page)
{
	if (page)
		get_page(virt_to_page(page));
	reader->page = page;
}

/* Wakes the waiting threads, which use @reader only as a key, so it can be freed. May sleep. */
void spt_reader_exit(struct spt_reader *reader)
{
	cancel_delayed_work_sync(&reader->work);
	wake_waiters(reader);
	if (reader->page)
		put_page(virt_to_page(reader->page));
}

/*
 * A thread is about to wait. The @timeout, in jiffies, runs from the first wait since the reader
 * last consumed anything, so later waits do not extend it.
 */
void spt_reader_await(struct spt_reader *reader, unsigned long timeout)
{
	if (!has_progressed(reader))
		return;
	WRITE_ONCE(reader->deadline, jiffies + timeout);
	WRITE_ONCE(reader->tails, sum_of_tails(reader));
	WRITE_ONCE(reader->waited_for, true);
}

/* True from the timeout of spt_reader_await() until the reader consumes something. Any context. */
bool spt_reader_is_stuck(const struct spt_reader *reader)
{
	return !has_progressed(reader) && time_is_before_jiffies(READ_ONCE(reader->deadline));
}

/*
 * Returns true if a thread must wait for room in the data ring. wake_up_var(@reader) then follows
 * once there is room, or the reader is stuck or gone. perf's default watermark, half of the ring,
 * has already woken the reader.
 */
bool spt_reader_watch_records(struct spt_reader *reader)
{
	if (!data_ring_is_half_full(reader))
		return false;
	schedule_delayed_work(&reader->work, 1);
	return true;
}
