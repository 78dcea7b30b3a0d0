/* SPDX-License-Identifier: GPL-2.0 */
/* How the reader of a ring is getting on, as its control page shows. */
#ifndef SOFTPT_PMU_READER_H
#define SOFTPT_PMU_READER_H

#include <linux/perf_event.h>
#include <linux/workqueue.h>

/**
 * struct spt_reader - part of a struct spt_buffer; its open writer changes it
 * @page: with a reference; NULL if it is unknown. The reader can write any of it, and so make
 *	threads wait, which it can anyway by not reading.
 * @awaited: a thread has waited for it, since its tails were @tails
 * @tails: the sum of data_tail and aux_tail
 * @deadline: the jiffy by which that has to change
 * @work: looks at @page for the threads that wait for the data ring
 */
struct spt_reader {
	const struct perf_event_mmap_page *page;
	bool awaited;
	u64 tails;
	unsigned long deadline;
	struct delayed_work work;
};

void spt_reader_init(struct spt_reader *reader);
void spt_reader_set_page(struct spt_reader *reader, const struct perf_event_mmap_page *page);
void spt_reader_exit(struct spt_reader *reader);
void spt_reader_await(struct spt_reader *reader, unsigned long patience);
bool spt_reader_is_stuck(const struct spt_reader *reader);
bool spt_reader_watch_records(struct spt_reader *reader);

#endif /* SOFTPT_PMU_READER_H */
