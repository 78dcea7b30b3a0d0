/* SPDX-License-Identifier: GPL-2.0 */
/* Tracks the progress of a ring's reader, through the control page. */
#ifndef SOFTPT_PMU_READER_H
#define SOFTPT_PMU_READER_H

#include <linux/perf_event.h>
#include <linux/workqueue.h>

/* Part of a struct spt_buffer. Only the buffer's writer changes it, with interrupts off. */
struct spt_reader {
	/*
	 * With a reference; NULL if unknown. The reader can write all of it and so make threads
	 * wait, but it can do that anyway by not reading.
	 */
	const struct perf_event_mmap_page *page;
	bool waited_for;		/* @tails and @deadline are valid */
	u64 tails;			/* data_tail + aux_tail when the wait began */
	unsigned long deadline;		/* in jiffies, for that sum to change */
	struct delayed_work work;	/* polls for those that wait on the data ring */
};

void spt_reader_init(struct spt_reader *reader);
void spt_reader_set_page(struct spt_reader *reader, const struct perf_event_mmap_page *page);
void spt_reader_exit(struct spt_reader *reader);
void spt_reader_await(struct spt_reader *reader, unsigned long timeout);
bool spt_reader_is_stuck(const struct spt_reader *reader);
bool spt_reader_watch_records(struct spt_reader *reader);

#endif /* SOFTPT_PMU_READER_H */
