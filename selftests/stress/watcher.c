// SPDX-License-Identifier: GPL-2.0
/*
 * Few of a fuzzer's events last long. A watcher opens plain ones on a tracee and its children,
 * and leaves them be, so that the engines are running when the races happen.
 */
#include <sys/mman.h>

#include "../driver/uapi/softpt.h"
#include "lib/event.h"
#include "lib/recorder.h"
#include "stress.h"

#define MAX_CPUS	16

static void linger(uint64_t *rng)
{
	__u64 end = now_ns() + rng_below(rng, 8000) * 1000000ULL;

	while (!board->hands_off && !board->finish && now_ns() < end)
		usleep(50000);
}

static void count(struct perf_event_attr attr, pid_t pid, uint64_t *rng)
{
	int fd;

	attr.type = board->count_type;
	attr.sample_period = rng_one_in(rng, 2) ? 1000 + rng_below(rng, 100000) : 0;
	if (attr.sample_period && rng_one_in(rng, 2))
		ask_for_branches(rng, &attr);
	fd = event_open(&attr, pid, -1, -1);
	if (fd < 0)
		return;
	linger(rng);
	tally(COUNTED, event_count(fd));
	close(fd);
}

static void trace(struct perf_event_attr attr, pid_t pid, uint64_t *rng)
{
	const struct trace_options options = { .aux_size = KIB(64), .snapshot = true };
	int cpus = MIN(board->cpus, MAX_CPUS), nr = 0;
	struct recorder recorders[MAX_CPUS];

	attr.type = board->trace_type;
	attr.config |= SOFTPT_TSC;
	if (board->kernel && !rng_one_in(rng, 4)) {
		attr.exclude_kernel = 0;
		attr.exclude_user = rng_one_in(rng, 2);
	}
	for (int cpu = 0; cpu < cpus; cpu++) {
		int fd = event_open(&attr, pid, cpu, -1);

		if (fd >= 0 && recorder_map(&recorders[nr], fd, &options))
			close(fd);
		else
			nr += fd >= 0;
	}
	if (nr)
		linger(rng);
	while (nr--) {
		tally(SNAPSHOTS, !!recorders[nr].ring.page->aux_head);
		tally(TRACE_BYTES, recorders[nr].ring.page->aux_head);
		recorder_close(&recorders[nr]);
	}
}

void run_watcher(int index, uint64_t rng)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr), .config = SOFTPT_ENGINE_TRANSLATE, .exclude_kernel = 1,
		.inherit = 1,
	};

	while (!board->finish) {
		pid_t pid = board->tracees[2 * FUZZERS + rng_below(&rng, WATCHERS)].tids[0];

		if (!board->hands_off && pid)
			(rng_one_in(&rng, board->kernel ? 4 : 2) ? count : trace)(attr, pid, &rng);
		usleep(20000);
	}
}
