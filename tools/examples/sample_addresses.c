// SPDX-License-Identifier: GPL-2.0
/*
 * Sample the data addresses of this program's own stores. The counter disables
 * itself after a batch of samples and sends a signal; the handler drains the ring
 * and asks for the next batch.
 *
 * This example does without libsoftpt, to show the system calls.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PMU_DIR		"/sys/bus/event_source/devices/softcount/"
#define PAGE_BYTES	4096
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

static int read_number(const char *path, const char *format)
{
	FILE *file = fopen(path, "r");
	int number;

	if (!file)
		err(1, "%s (is the softpt module loaded?)", path);
	if (fscanf(file, format, &number) != 1)
		errx(1, "%s: unexpected contents", path);
	fclose(file);
	return number;
}

static void open_sampler(void)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	struct f_owner_ex owner = { .type = F_OWNER_TID, .pid = gettid() };
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = read_number(PMU_DIR "type", "%i"),
		.config = read_number(PMU_DIR "events/stores", "event=%i"),
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_ADDR,
		.disabled = 1,
		.exclude_kernel = 1,
	};

	fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		err(1, "perf_event_open (without root, kernel.perf_event_paranoid must be <= 2)");
	page = mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		err(1, "mmap (see kernel.perf_event_mlock_kb)");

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
	if (ioctl(fd, PERF_EVENT_IOC_REFRESH, BATCH))
		err(1, "cannot start the counter");
	fill_table();
	if (fcntl(fd, F_SETFL, 0))	/* or a last signal could restart the counter */
		err(1, "cannot stop the signals");
	if (ioctl(fd, PERF_EVENT_IOC_DISABLE, 0))
		err(1, "cannot stop the counter");
	drain();

	for (int row = 0; row < ROWS; row++)
		printf("row %d: %lu samples\n", row, row_samples[row]);
	printf("elsewhere: %lu samples\n", other_samples);
	printf("full batches: %lu\n", batches);
	return 0;
}
