/* SPDX-License-Identifier: GPL-2.0 */
/* The stress run: what its processes share. main.c starts, signals and kills them. */
#ifndef STRESS_H
#define STRESS_H

#include <linux/perf_event.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/param.h>

#include "lib/rng.h"
#include "lib/scenario.h"

/*
 * An emulated CPU can wait milliseconds for another to take an IPI. So only the first few fuzzers
 * have events on other CPUs than their own. The others make most of the calls.
 */
#define FUZZERS		6
#define ROAMERS		2
#define WATCHERS	2
/* Each fuzzer has two, which wait for orders. The watchers' come last, and never rest. */
#define TRACEES		(2 * FUZZERS + WATCHERS)

enum tally {
	OPENS, SEQUENCES, MAPS, FILTERS, IOCTLS, TRACE_BYTES, SAMPLE_BYTES, MEMBERS,
	GROUP_EXECS, REDIRECTS, FOSTERED_AREAS, SPLICES, COUNTED, SNAPSHOTS, CHORES,
	SPINNERS, SIGNALS, KILLS, HOTPLUGS, RELOADS, HOGGED_MIB, RECLAIMS, KERNEL_STEPS,
	NR_TALLIES
};

struct board {
	__u32 trace_type, count_type;	/* they change when the module is reloaded */
	int cpus;
	bool hands_off;			/* fuzzers close their events, and open no more */
	bool finish;
	bool kernel;			/* the module has kernel=1 */
	bool has_cgroup;		/* the tracees are in TEST_CGROUP */
	struct tracee {
		pid_t tids[2];		/* the process, and the latest thread or child it made */
		sem_t ordered;
		int order;
		bool spinning;
	} tracees[TRACEES];
	__u64 tallies[NR_TALLIES];
};

extern volatile struct board *board;

static inline void tally(enum tally what, __u64 amount)
{
	__atomic_fetch_add(&board->tallies[what], amount, __ATOMIC_RELAXED);
}

/* Run once, while the module is loaded and nothing is traced. */
void tracees_prepare(uint64_t seed);
void attrs_prepare(void);
void machine_prepare(void);

/* Each is the body of a process. It exits with 0 once the board says to finish. */
void run_tracee(int index, uint64_t seed);
void run_fuzzer(int index, uint64_t seed);
void run_watcher(int index, uint64_t seed);
void run_hotplug(int index, uint64_t seed);
void run_reloader(int index, uint64_t seed);
void run_memory_hog(int index, uint64_t seed);
void run_reclaimer(int index, uint64_t seed);

/* Does nothing if that CPU is offline. */
static inline void move_to_cpu(int cpu)
{
	cpu_set_t only = { };

	CPU_SET(cpu % board->cpus, &only);
	sched_setaffinity(0, sizeof(only), &only);
}

/* Has a tracee do a CHORE, or start a thread or a child that spins on the CPU @order. */
#define CHORE	(-1)
void tracee_order(volatile struct tracee *tracee, int order);

/* Random arguments: mostly valid, so that they get somewhere. */
struct perf_event_attr random_attr(uint64_t *rng, bool may_stall, int code_fd);
void random_filter(uint64_t *rng, char *text, size_t size);
void ask_for_branches(uint64_t *rng, struct perf_event_attr *attr);

/* Of any magnitude. */
static inline __u64 random_number(uint64_t *rng)
{
	return rng_next(rng) >> rng_below(rng, 64);
}

/* One of a tracee's chores. */
void make_varied_calls(uint64_t *rng);

/* No CPU goes offline while a process has this descriptor under flock(). A kill unlocks it. */
int open_hotplug_lock(void);

/* A path by which any user can execute progs/clean_start. */
extern char clean_start[];

/* Reads the PMUs' types into the board. */
void publish_types(void);

#endif
