// SPDX-License-Identifier: GPL-2.0
/* A tracer's threads do random things to the same few events, without waiting for each other. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "attr.h"
#include "lib/event.h"
#include "lib/foster_ring.h"
#include "lib/unprivileged.h"

#define SLOTS	5
#define THREADS	2

/* An event and a buffer, not always of that event: a mapping keeps a closed event alive. */
struct slot {
	int fd;
	pid_t pid;
	int cpu;
	bool removable;			/* exec or hotplug may remove it with no word to us */
	unsigned int offlinings;	/* the board's, when the event was opened */
	pthread_mutex_t mapping;	/* protects the rest, so that we touch no unmapped page */
	struct perf_event_mmap_page *page;
	void *aux;
	size_t page_size, aux_size;
};

static struct slot slots[SLOTS];
static bool is_root;
/*
 * The perf core lets an event join a leader that exec or hotplug has removed, and then uses that
 * leader after it is freed, whatever the PMU. So nothing joins an event that may have gone that
 * way. This lock keeps a descriptor's number from being reused meanwhile.
 */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static int hotplug_lock;

static void replace_event(struct slot *slot, int fd)
{
	fd = __atomic_exchange_n(&slot->fd, fd, __ATOMIC_RELAXED);
	if (fd >= 0)
		close(fd);
}

static void close_event(struct slot *slot, uint64_t *rng)
{
	replace_event(slot, -1);
}

static void unmap_aux(struct slot *slot)
{
	if (slot->aux)
		munmap(slot->aux, slot->aux_size);
	slot->aux = NULL;
}

static void unmap(struct slot *slot, uint64_t *rng)
{
	pthread_mutex_lock(&slot->mapping);
	if (rng_one_in(rng, 2))
		unmap_aux(slot);
	if (slot->page)
		munmap(slot->page, slot->page_size);
	slot->page = NULL;
	unmap_aux(slot);
	pthread_mutex_unlock(&slot->mapping);
}

static void *map_or_null(size_t size, int prot, int fd, off_t offset)
{
	void *area = mmap(NULL, size, prot, MAP_SHARED, fd, offset);

	if (area == MAP_FAILED)
		return NULL;
	tally(MAPS, 1);
	return area;
}

static void map(struct slot *slot, uint64_t *rng)
{
	int aux_prot = rng_one_in(rng, 3) ? PROT_READ : PROT_READ | PROT_WRITE;

	pthread_mutex_lock(&slot->mapping);
	if (!slot->page) {
		slot->page_size = PAGE_BYTES + (PAGE_BYTES << rng_below(rng, 3));
		slot->page = map_or_null(slot->page_size, PROT_READ | PROT_WRITE, slot->fd, 0);
	}
	unmap_aux(slot);
	if (slot->page) {
		slot->page->aux_offset = slot->page_size;
		slot->page->aux_size = slot->aux_size = PAGE_BYTES << rng_below(rng, 7);
		slot->aux = map_or_null(slot->aux_size, aux_prot, slot->fd, slot->page_size);
	}
	pthread_mutex_unlock(&slot->mapping);
}

static bool may_join(const struct slot *leader)
{
	return !leader->removable && (leader->pid >= 0 || leader->offlinings == board->offlinings);
}

/* The caller holds @opening. */
static bool open_into(struct slot *slot, const struct perf_event_attr *attr, pid_t pid, int cpu,
		      int group)
{
	int fd = event_open(attr, pid, cpu, group);

	if (fd < 0)
		return false;
	tally(OPENS, 1);
	tally(MEMBERS, group >= 0);
	slot->pid = pid;
	slot->cpu = cpu;
	slot->removable = attr->remove_on_exec && pid > 0;
	slot->offlinings = board->offlinings;
	replace_event(slot, fd);
	return true;
}

static void redirect(struct slot *slot, const struct slot *to)
{
	tally(REDIRECTS, !ioctl(slot->fd, PERF_EVENT_IOC_SET_OUTPUT, to->fd));
}

static void open_event(struct slot *slot, uint64_t *rng)
{
	const struct slot *other = &slots[rng_below(rng, SLOTS)];
	pid_t pid = board->victims[rng_below(rng, VICTIMS)].tids[rng_one_in(rng, 4)];
	int cpu = rng_below(rng, sysconf(_SC_NPROCESSORS_CONF));
	bool beside_other = rng_one_in(rng, 3), steady, joins, opened;
	struct perf_event_attr attr;

	pthread_mutex_lock(&opening);
	if (beside_other) {
		pid = other->pid;
		cpu = other->cpu;
	} else if (rng_one_in(rng, 7)) {
		pid = -1;
	} else if (rng_one_in(rng, 20)) {
		pid = 0;
	} else if (!rng_one_in(rng, 4)) {
		cpu = -1;
	}
	/* Root's per-CPU event could stall the very process that would kill this one. */
	attr = random_attr(rng, !is_root || pid >= 0);
	/* perf will not map an inherited event that has no CPU, but it will redirect one. */
	attr.inherit &= cpu >= 0 || attr.type != board->trace_type || beside_other ||
			rng_one_in(rng, 4);
	/* Without the lock, the open races with hotplug, and has no part in a group. */
	steady = pid >= 0 || !flock(hotplug_lock, LOCK_SH | LOCK_NB);
	joins = beside_other && steady && may_join(other) && !rng_one_in(rng, 3);
	opened = open_into(slot, &attr, pid, cpu, joins ? other->fd : -1);
	if (opened && !steady)
		slot->removable = true;
	flock(hotplug_lock, LOCK_UN);
	pthread_mutex_unlock(&opening);

	if (!opened || rng_one_in(rng, 8))
		return;
	unmap(slot, rng);
	if (beside_other && rng_one_in(rng, 2))
		redirect(slot, other);
	else
		map(slot, rng);
	ioctl(slot->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* Makes a group on a child of our own, which waits for that before it execs. */
static void exec_under_a_group(struct slot *slot, uint64_t *rng)
{
	int size = 2 + rng_below(rng, 2), leader = -1, go[2];
	pid_t pid;
	char byte;

	if (!rng_one_in(rng, 8))
		return;
	pthread_mutex_lock(&opening);
	MUST(pipe2(go, O_CLOEXEC));
	pid = fork();
	if (!pid) {
		close(go[1]);
		if (!read(go[0], &byte, 1))
			execl(clean_start, "clean_start", NULL);
		_exit(0);
	}
	for (int i = 0; pid > 0 && i < size; i++) {
		struct slot *member = &slots[(slot - slots + i) % SLOTS];
		struct perf_event_attr attr = random_attr(rng, false);

		attr.remove_on_exec = rng_one_in(rng, 2);
		if (open_into(member, &attr, pid, -1, leader) && leader < 0)
			leader = member->fd;
	}
	close(go[0]);
	close(go[1]);
	pthread_mutex_unlock(&opening);
	/* Nobody waits for it, so its exit races with all that follows. */
	tally(GROUP_EXECS, leader >= 0);
}

/* Maps the slot's buffers again through a dummy event, which then takes its event's place. */
static void foster_buffers(struct slot *slot, uint64_t *rng)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
	};
	void *page = NULL, *aux = NULL;
	int fd = -1;

	if (!foster_ring_is_possible())
		return;
	pthread_mutex_lock(&opening);
	pthread_mutex_lock(&slot->mapping);
	if (slot->aux)
		fd = event_open(&attr, slot->pid, slot->cpu, -1);
	if (fd >= 0 && !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, slot->fd))
		page = map_or_null(slot->page_size, PROT_READ | PROT_WRITE, fd, 0);
	if (page)
		aux = map_or_null(slot->aux_size, PROT_READ | PROT_WRITE, fd, slot->page_size);
	if (aux) {
		unmap_aux(slot);
		munmap(slot->page, slot->page_size);
		slot->page = page;
		slot->aux = aux;
		slot->removable = slot->pid < 0;
		replace_event(slot, fd);
		tally(FOSTERED_AREAS, 1);
	} else if (fd >= 0) {
		if (page)
			munmap(page, slot->page_size);
		close(fd);
	}
	pthread_mutex_unlock(&slot->mapping);
	pthread_mutex_unlock(&opening);
}

static void control(struct slot *slot, uint64_t *rng)
{
	static const unsigned long requests[] = {
		PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ENABLE,
		PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_RESET, PERF_EVENT_IOC_REFRESH,
		PERF_EVENT_IOC_PAUSE_OUTPUT,
	};
	__u64 period = random_number(rng);

	if (rng_one_in(rng, 10))
		ioctl(slot->fd, PERF_EVENT_IOC_PERIOD, &period);
	else if (rng_one_in(rng, 20))
		redirect(slot, &slots[rng_below(rng, SLOTS)]);
	else if (rng_one_in(rng, 20))
		prctl(rng_one_in(rng, 2) ? PR_TASK_PERF_EVENTS_DISABLE :
					   PR_TASK_PERF_EVENTS_ENABLE);
	else
		tally(IOCTLS, !ioctl(slot->fd, rng_pick(rng, requests), rng_below(rng, 2)));
}

static void set_filter(struct slot *slot, uint64_t *rng)
{
	char text[1024];

	random_filter(rng, text, sizeof(text));
	tally(FILTERS, !event_set_filter(slot->fd, text));
}

static void consume(struct slot *slot, uint64_t *rng)
{
	struct perf_event_mmap_page *page;

	pthread_mutex_lock(&slot->mapping);
	page = slot->page;
	if (page) {
		tally(TRACE_BYTES, MIN(page->aux_head - page->aux_tail, page->aux_head));
		tally(SAMPLE_BYTES, page->data_head - page->data_tail);
		page->data_tail = page->data_head;
		page->aux_tail = page->aux_head;
		if (rng_one_in(rng, 8))
			page->aux_tail += random_number(rng) * (rng_one_in(rng, 2) ? 1 : -1);
	}
	pthread_mutex_unlock(&slot->mapping);
}

static void wait_and_read(struct slot *slot, uint64_t *rng)
{
	__u64 values[64];

	poll(&(struct pollfd) { .fd = slot->fd, .events = POLLIN }, 1, rng_below(rng, 10));
	if (read(slot->fd, values, sizeof(values)) < 0)
		usleep(100);
}

static void ask_for_signals(struct slot *slot, uint64_t *rng)
{
	fcntl(slot->fd, F_SETOWN, getpid());
	fcntl(slot->fd, F_SETFL, O_ASYNC);
}

static void *act(void *seed)
{
	static void (*const actions[])(struct slot *, uint64_t *) = {
		open_event, open_event, open_event, close_event, map, unmap, control, control,
		control, set_filter, consume, consume, consume, consume, wait_and_read,
		wait_and_read, wait_and_read, wait_and_read, ask_for_signals,
		exec_under_a_group, foster_buffers,
	};
	uint64_t rng = ADDR(seed);

	for (;;) {
		struct slot *slot = &slots[rng_below(&rng, SLOTS)];

		if (!board->hands_off) {
			rng_pick(&rng, actions)(slot, &rng);
			continue;
		}
		for (slot = slots; slot < slots + SLOTS; slot++) {
			close_event(slot, &rng);
			unmap(slot, &rng);
		}
		usleep(10000);
	}
	return NULL;
}

void run_tracer(int index, uint64_t seed)
{
	pthread_t thread;

	is_root = !index;
	hotplug_lock = open_hotplug_lock();
	if (!is_root)
		drop_privileges(0);
	signal(SIGIO, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	for (int i = 0; i < SLOTS; i++)
		slots[i] = (struct slot) { .fd = -1, .mapping = PTHREAD_MUTEX_INITIALIZER };
	for (int i = 1; i < THREADS; i++)
		pthread_create(&thread, NULL, act, (void *)rng_next(&seed));
	act((void *)seed);
}
