/* SPDX-License-Identifier: GPL-2.0 */
/* The stress run: what its processes share. main.c starts, signals and kills them. */
#ifndef STRESS_H
#define STRESS_H

#include <sys/param.h>

#include "lib/rng.h"
#include "lib/scenario.h"

#define VICTIMS		4
#define TRACERS		3
#define WATCHERS	2

enum tally {
	OPENS, MAPS, FILTERS, IOCTLS, TRACE_BYTES, SAMPLE_BYTES,
	MEMBERS, GROUP_EXECS, REDIRECTS, FOSTERED_AREAS, COUNTED, SNAPSHOTS,
	CHORES, SIGNALS, KILLS, HOTPLUGS, RELOADS, HOGGED_MIB, RECLAIMS, KERNEL_STEPS,
	NR_TALLIES
};

struct board {
	__u32 trace_type, count_type;	/* they change when the module is reloaded */
	bool hands_off;			/* tracers close their events, and open no more */
	bool finish;
	bool kernel;			/* the module has kernel=1 */
	bool has_cgroup;		/* the victims are in TEST_CGROUP */
	unsigned int offlinings;	/* changes only under the hotplug lock */
	struct victim {
		pid_t tids[2];		/* the process, and the latest thread or child it made */
	} victims[VICTIMS];
	__u64 tallies[NR_TALLIES];
};

extern volatile struct board *board;

static inline void tally(enum tally what, __u64 amount)
{
	__atomic_fetch_add(&board->tallies[what], amount, __ATOMIC_RELAXED);
}

/* Run once, while the module is loaded and nothing is traced. */
void victims_prepare(uint64_t seed);
void tracers_prepare(void);
void machine_prepare(void);

/* Each is the body of a process. It exits with 0 once the board says to finish. */
void run_victim(int index, uint64_t seed);
void run_tracer(int index, uint64_t seed);
void run_watcher(int index, uint64_t seed);
void run_hotplug(int index, uint64_t seed);
void run_reloader(int index, uint64_t seed);
void run_memory_hog(int index, uint64_t seed);
void run_reclaimer(int index, uint64_t seed);

/* One of a victim's chores. */
void make_varied_calls(uint64_t *rng);

/* No CPU goes offline while a process has this descriptor under flock(). A kill unlocks it. */
int open_hotplug_lock(void);

/* A path by which any user can execute progs/clean_start. */
extern char clean_start[];

/* Reads the PMUs' types into the board. */
void publish_types(void);

#endif
