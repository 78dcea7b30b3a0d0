// SPDX-License-Identifier: GPL-2.0
/*
 * Sample the data addresses of this program's own stores. The counter disables
 * itself after a batch of samples and sends a signal; the handler drains the ring
 * and asks for the next batch.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>

#include "pmu.h"

#define PERIOD		101
#define BATCH		50
#define RING_BYTES	PAGE_BYTES	/* a batch must fit */
#define ROWS		4
#define COLUMNS		10100

static int table[ROWS][COLUMNS];
static unsigned long row_samples[ROWS], other_samples, batches;
static struct perf_event_mmap_page *page;
static int fd;

/* Records are made of 8-byte words, so only a word's offset needs wrapping. */
static const void *ring_word(__u64 offset)
{
	return (const char *)page + page->data_offset + offset % page->data_size;
}

static void account(__u64 address)
{
	__u64 offset = address - (uintptr_t)table;

	if (offset < sizeof(table))
		row_samples[offset / sizeof(table[0])]++;
	else
		other_samples++;
}

static void drain(void)
{
	__u64 head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	const struct perf_event_header *header;

	for (__u64 at = page->data_tail; at < head; at += header->size) {
		header = ring_word(at);
		if (header->type == PERF_RECORD_SAMPLE)
			account(*(const __u64 *)ring_word(at + sizeof(*header)));
	}
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
}

/* Each sample signals, with POLL_IN; the last of a batch does with POLL_HUP. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
	(void)signal;
	(void)context;
	if (info->si_code != POLL_HUP)
		return;
	drain();
	batches++;
	ioctl(fd, PERF_EVENT_IOC_REFRESH, BATCH);
}

static void open_sampler(void)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	struct f_owner_ex owner = { .type = F_OWNER_TID, .pid = gettid() };
	struct perf_event_attr attr = softcount_attr("stores");

	attr.sample_period = PERIOD;
	attr.sample_type = PERF_SAMPLE_ADDR;
	fd = event_open(&attr, -1);
	page = event_map(fd, PAGE_BYTES + RING_BYTES, 0);

	/* Real-time signals queue, so a pending POLL_IN cannot swallow the POLL_HUP. */
	if (sigaction(SIGRTMIN, &action, NULL) || fcntl(fd, F_SETSIG, SIGRTMIN) ||
	    fcntl(fd, F_SETOWN_EX, &owner) || fcntl(fd, F_SETFL, O_ASYNC))
		err(1, "cannot ask for signals");
}

/* Row n gets n + 1 quarters of its columns written. */
static void fill_table(void)
{
	for (int row = 0; row < ROWS; row++)
		for (int column = 0; column < (row + 1) * COLUMNS / ROWS; column++)
			__atomic_store_n(&table[row][column], column, __ATOMIC_RELAXED);
}

int main(void)
{
	open_sampler();
	event_ioctl(fd, PERF_EVENT_IOC_REFRESH, BATCH);
	fill_table();
	if (fcntl(fd, F_SETFL, 0))	/* or a last signal could restart the counter */
		err(1, "cannot stop the signals");
	event_ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	drain();

	for (int row = 0; row < ROWS; row++)
		printf("row %d: %lu samples\n", row, row_samples[row]);
	printf("elsewhere: %lu samples\n", other_samples);
	printf("full batches: %lu\n", batches);
	return 0;
}
