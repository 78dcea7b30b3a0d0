// SPDX-License-Identifier: GPL-2.0
/*
 * A fuzzer makes one random sequence of calls after another. The events of a sequence share a CPU
 * and two tasks, so that the kernel accepts most calls that involve two of them.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/event.h"
#include "lib/foster_ring.h"
#include "lib/jit.h"
#include "lib/unprivileged.h"
#include "stress.h"

#define SLOTS	5

struct area {
	void *at;
	size_t size;
};

/* An event and two mappings, not always of that event: a mapping keeps a closed event alive. */
static struct slot {
	int fd;
	pid_t pid;
	bool traces, inherited;
	bool removable;		/* by exec, with no word to us */
	bool redirected;
	struct area ring, aux;
} slots[SLOTS];

static struct sequence {
	volatile struct tracee *tracees[2];
	pid_t pids[2];
	int cpu;
	int code[2];		/* the pipe for code_fd */
	int go;			/* closing it has pids[0] exec; or -1 */
	bool steady;		/* we have the hotplug lock */
	size_t ring_size, aux_size;
	volatile bool over;
} seq;

static int hotplug_lock, null, full_socket[2];
static bool may_foster, roams;
static __thread bool is_racer;
static __thread uint64_t rng;

static bool one_in(unsigned int n)
{
	return rng_one_in(&rng, n);
}

static struct slot *any_slot(void)
{
	return &slots[rng_below(&rng, SLOTS)];
}

static void close_event(struct slot *slot)
{
	close(slot->fd);
	slot->fd = -1;
}

/* Mostly one that has an AUX area. */
static struct slot *any_mapped_slot(void)
{
	struct slot *slot = any_slot();

	for (int i = 0; i < 2 * SLOTS && !slot->aux.at; i++)
		slot = any_slot();
	return slot;
}

static void unmap(struct area *area)
{
	if (area->at)
		MUST(munmap(area->at, area->size));
	area->at = NULL;
}

static void unmap_ring(struct slot *slot)
{
	unmap(&slot->ring);
}

static void unmap_aux(struct slot *slot)
{
	unmap(&slot->aux);
}

static bool map(const struct slot *slot, struct area *area, size_t size, int prot, off_t offset)
{
	void *at = MAP_FAILED;

	if (may_foster || !slot->redirected)
		at = mmap(NULL, size, prot, MAP_SHARED, slot->fd, offset);
	if (at == MAP_FAILED)
		return false;
	unmap(area);
	*area = (struct area) { at, size };
	tally(MAPS, 1);
	return true;
}

static void map_ring(struct slot *slot)
{
	struct perf_event_mmap_page *page;

	if (!map(slot, &slot->ring, seq.ring_size, PROT_RW, 0))
		return;
	page = slot->ring.at;
	page->aux_offset = seq.ring_size;
	page->aux_size = seq.aux_size;
}

static void map_aux(struct slot *slot)
{
	if (map(slot, &slot->aux, seq.aux_size, one_in(3) ? PROT_READ : PROT_RW, seq.ring_size))
		tally(FOSTERED_AREAS, slot->redirected);
}

static void map_for_a_moment(struct slot *slot)
{
	struct area area = { };

	if (may_foster && map(slot, &area, seq.aux_size, PROT_READ, seq.ring_size))
		unmap(&area);
}

static bool redirect_to(struct slot *slot, long fd)
{
	if ((is_racer && !may_foster) || ioctl(slot->fd, PERF_EVENT_IOC_SET_OUTPUT, fd))
		return false;
	slot->redirected = true;
	tally(REDIRECTS, 1);
	return true;
}

static void redirect(struct slot *slot)
{
	redirect_to(slot, one_in(2) ? -1 : any_mapped_slot()->fd);
}

static bool is_traced(pid_t pid)
{
	for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
		if (slot->traces && slot->pid == pid && (slot->fd >= 0 || slot->aux.at))
			return true;
	}
	return false;
}

/*
 * The perf core lets an event join a leader that exec or hotplug has removed, and then uses that
 * leader after it is freed, whatever the PMU. So nothing joins one that may have gone that way.
 */
static bool may_join(const struct slot *leader)
{
	return leader->fd >= 0 && !leader->removable && (leader->pid >= 0 || seq.steady);
}

static void open_event(struct slot *slot)
{
	const struct slot *leader = any_slot();
	bool joins = one_in(3) && may_join(leader);
	pid_t pid = joins ? leader->pid : seq.pids[one_in(2)];
	/* Root's per-CPU event could stall the very process that would kill this one. */
	bool may_stall = pid > 0 || (geteuid() && one_in(4));
	const struct slot *mapped = any_mapped_slot();
	struct perf_event_attr attr;
	int fd;

	/* A task's second trace event is refused. */
	do
		attr = random_attr(&rng, may_stall, seq.code[1]);
	while (attr.type == board->trace_type && is_traced(pid) && !one_in(8));
	/* perf will not map an inherited event that has no CPU, but it will redirect one. */
	attr.inherit &= seq.cpu >= 0 || one_in(3);
	fd = event_open(&attr, pid, seq.cpu, joins ? leader->fd : -1);
	/* Let the module finish loading. */
	if (fd == -ENOENT)
		usleep(20000);
	if (fd < 0)
		return;
	tally(OPENS, attr.type != PERF_TYPE_SOFTWARE);
	tally(MEMBERS, joins);
	tally(GROUP_EXECS, joins && seq.go >= 0 && pid == seq.pids[0]);
	/* Trace events have the most to go wrong, so they stay longer. */
	for (int i = 0; i < 3 && slot->traces; i++)
		slot = any_slot();
	close(slot->fd);
	slot->fd = fd;
	slot->pid = pid;
	slot->removable = attr.remove_on_exec && pid > 0 && (seq.go < 0 || pid != seq.pids[0]);
	slot->redirected = false;
	slot->traces = attr.type == board->trace_type;
	slot->inherited = attr.inherit;

	if (mapped->aux.at && !one_in(slot->traces ? 4 : 2) && redirect_to(slot, mapped->fd))
		return;
	if (slot->traces || (attr.sample_period && one_in(4))) {
		map_ring(slot);
		map_aux(slot);
	}
}

static void control(struct slot *slot)
{
	static const unsigned long requests[] = {
		PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ENABLE,
		PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_RESET, PERF_EVENT_IOC_REFRESH,
		PERF_EVENT_IOC_PAUSE_OUTPUT,
	};
	__u64 period = random_number(&rng);
	char filter[1024];

	if (one_in(10)) {
		ioctl(slot->fd, PERF_EVENT_IOC_PERIOD, &period);
	} else if (one_in(20)) {
		prctl(one_in(2) ? PR_TASK_PERF_EVENTS_DISABLE : PR_TASK_PERF_EVENTS_ENABLE);
	} else if (one_in(20)) {
		fcntl(slot->fd, F_SETOWN, getpid());
		fcntl(slot->fd, F_SETFL, O_ASYNC);
	} else if (one_in(6)) {
		random_filter(&rng, filter, sizeof(filter));
		tally(FILTERS, !event_set_filter(slot->fd, filter));
	} else {
		tally(IOCTLS, !ioctl(slot->fd, rng_pick(&rng, requests), rng_below(&rng, 2)));
	}
}

static void consume(struct slot *slot)
{
	struct perf_event_mmap_page *page = slot->ring.at;

	if (!page)
		return;
	tally(TRACE_BYTES, MIN(page->aux_head - page->aux_tail, MIN(page->aux_head, seq.aux_size)));
	tally(SAMPLE_BYTES, page->data_head - page->data_tail);
	page->data_tail = page->data_head;
	page->aux_tail = page->aux_head;
	if (one_in(8))
		page->aux_tail += random_number(&rng) * (one_in(2) ? 1 : -1);
	if (one_in(8))
		page->aux_head = 0;
}

static void poll_and_read(struct slot *slot)
{
	__u64 values[64];

	poll(&(struct pollfd) { .fd = slot->fd, .events = POLLIN }, 1, one_in(8));
	read(slot->fd, values, sizeof(values));
}

static void use_the_pipe(struct slot *unused)
{
	static __thread char bytes[KIB(16)];
	struct iovec vector = { bytes, 1 + rng_below(&rng, sizeof(bytes)) };
	ssize_t moved = 0;

	if (one_in(40))
		dup3(null, seq.code[one_in(2)], O_CLOEXEC);
	else if (one_in(10))
		fcntl(seq.code[0], F_SETPIPE_SZ, PAGE_BYTES << rng_below(&rng, 6));
	else if (one_in(10))
		vmsplice(seq.code[1], &vector, 1, SPLICE_F_NONBLOCK);
	else if (one_in(2))
		read(seq.code[0], bytes, vector.iov_len);
	else	/* Into the socket, it sleeps with the pipe locked. */
		moved = splice(seq.code[0], NULL, one_in(8) ? full_socket[0] : null, NULL,
			       vector.iov_len, 0);
	tally(SPLICES, moved > 0);
}

/* The child has the events for a while, and inherits those that are on us. */
static void fork_a_holder(void)
{
	unsigned int delay = rng_below(&rng, 20000);

	if (!fork()) {
		usleep(delay);
		_exit(0);
	}
}

/* From here on, exec may remove events. Nobody waits for the child's exit. */
static void let_it_exec(void)
{
	for (int i = 0; i < SLOTS; i++)
		slots[i].removable |= seq.go >= 0;
	close(seq.go);
	seq.go = -1;
}

/* A new thread takes long to start, so it mostly needs an event that it will write through. */
static volatile struct tracee *start_a_spinner(void)
{
	for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
		volatile struct tracee *tracee = seq.tracees[slot->pid == seq.pids[1]];

		if (slot->fd < 0 || !slot->inherited || slot->pid != tracee->tids[0] ||
		    !one_in((slot->traces && slot->redirected ? 1 : 30) * (roams ? 1 : 4)))
			continue;
		ioctl(slot->fd, PERF_EVENT_IOC_ENABLE, 0);
		tracee_order(tracee, seq.cpu < 0 ? sched_getcpu() + roams : seq.cpu);
		return tracee;
	}
	return NULL;
}

static void stir(void)
{
	if (one_in(30))
		fork_a_holder();
	if (seq.steady && one_in(4)) {
		seq.steady = false;
		flock(hotplug_lock, LOCK_UN);
	}
	if (seq.go >= 0)
		let_it_exec();
	else if (one_in(12))
		tracee_order(seq.tracees[one_in(2)], CHORE);
}

/* A second thread makes the calls that change none of our own records. */
static void *race(void *seed)
{
	static void (*const calls[])(struct slot *) = {
		control, control, redirect, poll_and_read, use_the_pipe, map_for_a_moment,
	};

	is_racer = true;
	rng = ADDR(seed);
	for (int n = 100; n && !seq.over; n--)
		rng_pick(&rng, calls)(any_slot());
	return NULL;
}

static pid_t fork_to_exec(void)
{
	int go[2];
	pid_t pid;
	char byte;

	MUST(pipe2(go, O_CLOEXEC));
	pid = fork();
	if (!pid) {
		close(go[1]);
		if (!read(go[0], &byte, 1))
			execl(clean_start, "clean_start", NULL);
		_exit(0);
	}
	close(go[0]);
	seq.go = go[1];
	return pid;
}

/* Events on ourselves or on a whole CPU slow the fuzzers down, so few sequences have them. */
static void set_scene(int index)
{
	int distance = roams ? 1 + rng_below(&rng, MAX(board->cpus - 1, 1)) : 0;

	move_to_cpu(roams && one_in(8) ? rng_below(&rng, board->cpus) : index);
	seq = (struct sequence) {
		.tracees[0] = &board->tracees[2 * index],
		.tracees[1] = &board->tracees[2 * index + 1],
		.cpu = one_in(4) ? -1 : (index + distance) % board->cpus,
		.go = -1,
		.ring_size = PAGE_BYTES + (PAGE_BYTES << rng_below(&rng, 3)),
		.aux_size = PAGE_BYTES << rng_below(&rng, one_in(4) ? 7 : 3),
	};
	if (roams && one_in(8))
		seq.tracees[0] = &board->tracees[rng_below(&rng, TRACEES)];
	seq.pids[0] = one_in(12) ? fork_to_exec() : seq.tracees[0]->tids[one_in(16)];
	seq.pids[1] = seq.tracees[1]->tids[0];
	if (roams && one_in(8))
		seq.pids[1] = one_in(3) ? 0 : -1;
	seq.steady = seq.pids[1] < 0 && !flock(hotplug_lock, LOCK_SH | LOCK_NB);
	if (pipe2(seq.code, O_CLOEXEC | O_NONBLOCK))
		seq.code[0] = seq.code[1] = -1;
}

static void call(void (*function)(struct slot *))
{
	if (function != open_event && one_in(3)) {
		for (int i = 0; i < SLOTS; i++)
			function(&slots[i]);
	} else {
		function(any_slot());
	}
}

/* It builds something, has the tasks run, and meddles with it meanwhile; and so on. */
static void run_sequence(int index)
{
	static void (*const building[])(struct slot *) = {
		map_ring, map_aux, control, [3 ... 15] = open_event,
	};
	static void (*const meddling[])(struct slot *) = {
		redirect, redirect, redirect, unmap_aux, unmap_aux, unmap_aux, unmap_ring, map_aux,
		close_event, control, control, consume, consume, poll_and_read, use_the_pipe,
	};
	static void (*const endings[])(struct slot *) = { close_event, unmap_ring, unmap_aux };
	pthread_t racer;
	bool raced;

	set_scene(index);
	raced = one_in(4) && !pthread_create(&racer, NULL, race, (void *)rng_next(&rng));
	for (int rounds = 1 + rng_below(&rng, 12); rounds && !board->hands_off; rounds--) {
		volatile struct tracee *spinning;

		for (int n = 2 + rng_below(&rng, roams ? 8 : 24); n; n--)
			call(rng_pick(&rng, building));
		stir();
		spinning = start_a_spinner();
		for (int n = 2 + rng_below(&rng, spinning ? 24 : 4); n; n--)
			call(rng_pick(&rng, meddling));
		if (spinning)
			spinning->spinning = false;
	}

	/* 7 has no factor in common with 3 or SLOTS, so each pair comes once. */
	for (unsigned int i = 0, at = rng_below(&rng, 3 * SLOTS); i < 3 * SLOTS; i++, at += 7)
		endings[at % 3](&slots[at % SLOTS]);
	seq.over = true;
	if (raced)
		pthread_join(racer, NULL);
	let_it_exec();
	close(seq.code[0]);
	close(seq.code[1]);
	flock(hotplug_lock, LOCK_UN);
	tally(SEQUENCES, 1);
}

void run_fuzzer(int index, uint64_t seed)
{
	static const char filler[PAGE_BYTES];
	const struct timeval patience = { .tv_usec = 20000 };

	rng = seed;
	roams = index < ROAMERS;
	may_foster = foster_ring_is_possible();
	hotplug_lock = open_hotplug_lock();
	null = MUST(open("/dev/null", O_RDWR | O_CLOEXEC));
	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, full_socket));
	MUST(setsockopt(full_socket[0], SOL_SOCKET, SO_SNDBUF, &(int) { 1 }, sizeof(int)));
	MUST(setsockopt(full_socket[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)));
	while (send(full_socket[0], filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	MUST(setpriority(PRIO_PROCESS, 0, -5));
	if (index % 3)
		drop_privileges(0);
	signal(SIGIO, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	for (int i = 0; i < SLOTS; i++)
		slots[i].fd = -1;
	for (;;) {
		if (board->hands_off)
			usleep(10000);
		else
			run_sequence(index);
	}
}
