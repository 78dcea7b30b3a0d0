// SPDX-License-Identifier: GPL-2.0
/*
 * A reader makes room with a mere store, so somebody has to poll. For the data ring that cannot
 * be the threads that wait: each time they woke, their context switches would fill it further.
 */
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/wait_bit.h>

#include "reader.h"

static u64 tails_of(const struct spt_reader *reader)
{
	const struct perf_event_mmap_page *page = reader->page;

	return page ? READ_ONCE(page->data_tail) + READ_ONCE(page->aux_tail) : 0;
}

/* The other half is for what threads do in the kernel, where they cannot wait. */
static bool lags_in_records(const struct spt_reader *reader)
{
	const struct perf_event_mmap_page *page = reader->page;

	return page && READ_ONCE(page->data_head) - READ_ONCE(page->data_tail) >
		       READ_ONCE(page->data_size) / 2;
}

static bool has_moved(const struct spt_reader *reader)
{
	return !READ_ONCE(reader->awaited) || READ_ONCE(reader->tails) != tails_of(reader);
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

	/* A thread that comes later starts this again, as it plans once more on the queue. */
	if (wq_has_sleeper(__var_waitqueue(reader)) && lags_in_records(reader) &&
	    !spt_reader_is_stuck(reader))
		schedule_delayed_work(&reader->work, 1);
	else
		wake_waiters(reader);
}

/**
 * spt_reader_init() - prepare a reader, whose page is not known yet
 * @reader: zeroed
 *
 * Context: Any.
 */
void spt_reader_init(struct spt_reader *reader)
{
	INIT_DELAYED_WORK(&reader->work, spt_reader_poll);
}

/**
 * spt_reader_set_page() - give a reader that has none its ring's control page
 * @reader: the reader
 * @page: or NULL. @reader->work may look at it after the ring has gone.
 *
 * Context: Interrupts off, in the buffer's writer.
 */
void spt_reader_set_page(struct spt_reader *reader, const struct perf_event_mmap_page *page)
{
	if (page)
		get_page(virt_to_page(page));
	reader->page = page;
}

/**
 * spt_reader_exit() - release those that wait; they use @reader only as a key
 * @reader: whose buffer has no writer left
 *
 * Context: Process context. May sleep.
 */
void spt_reader_exit(struct spt_reader *reader)
{
	cancel_delayed_work_sync(&reader->work);
	wake_waiters(reader);
	if (reader->page)
		put_page(virt_to_page(reader->page));
}

/**
 * spt_reader_await() - note that a thread is about to wait
 * @reader: that it waits for
 * @patience: in jiffies, counted from the first wait since the reader last took anything
 *
 * Context: Interrupts off, in the buffer's writer.
 */
void spt_reader_await(struct spt_reader *reader, unsigned long patience)
{
	if (!has_moved(reader))
		return;
	WRITE_ONCE(reader->deadline, jiffies + patience);
	WRITE_ONCE(reader->tails, tails_of(reader));
	WRITE_ONCE(reader->awaited, true);
}

/**
 * spt_reader_is_stuck() - has the patience of spt_reader_await() run out?
 * @reader: in question
 *
 * Context: Any.
 * Return: true from then until the reader takes something.
 */
bool spt_reader_is_stuck(const struct spt_reader *reader)
{
	return !has_moved(reader) && time_is_before_jiffies(READ_ONCE(reader->deadline));
}

/**
 * spt_reader_watch_records() - is the data ring too full for a thread to go on?
 * @reader: of the ring
 *
 * If so, wake_up_var(@reader) follows once it has room, or the reader is stuck or gone. perf's
 * default watermark has woken the reader by now.
 *
 * Context: Interrupts off, in the buffer's writer.
 * Return: true if so.
 */
bool spt_reader_watch_records(struct spt_reader *reader)
{
	if (!lags_in_records(reader))
		return false;
	schedule_delayed_work(&reader->work, 1);
	return true;
}
