// SPDX-License-Identifier: GPL-2.0
/* What happens to the machine meanwhile: CPU hotplug, module reloads and memory pressure. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "lib/module.h"
#include "lib/proc.h"
#include "lib/sysfs.h"
#include "lib/test_cgroup.h"
#include "stress.h"

static int hotplug_lock_file;

void machine_prepare(void)
{
	hotplug_lock_file = MUST(memfd_create("hotplug", 0));
	board->has_cgroup = test_cgroup_create();
}

/* A lock belongs to an open file, so each process needs its own. */
int open_hotplug_lock(void)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", hotplug_lock_file);
	return MUST(open(path, O_RDONLY | O_CLOEXEC));
}

/* Sleeps for up to @ms. Returns false if the run ends first. */
static bool pause_for(uint64_t *rng, unsigned int ms)
{
	__u64 end = now_ns() + rng_below(rng, ms) * 1000000ULL;

	while (!board->finish && now_ns() < end)
		usleep(20000);
	return !board->finish;
}

/* The same between two upheavals, which so take no more than a tenth of a long run. */
static bool rest(uint64_t *rng, unsigned int ms)
{
	static __u64 began;
	__u64 end = began ? began + 10 * (now_ns() - began) : 0;

	while (!board->finish && now_ns() < end)
		usleep(100000);
	pause_for(rng, ms);
	began = now_ns();
	return !board->finish;
}

void run_hotplug(int index, uint64_t rng)
{
	int lock = open_hotplug_lock(), error;
	char path[64];

	while (rest(&rng, 8000)) {
		snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/online",
			 1 + rng_below(&rng, MAX(board->cpus - 1, 1)));
		MUST(flock(lock, LOCK_EX));
		error = write_text(path, "0");
		MUST(flock(lock, LOCK_UN));
		if (error)
			continue;
		pause_for(&rng, 300);
		WAIT_UNTIL(!write_text(path, "1"));
		tally(HOTPLUGS, 1);
	}
}

static void load(uint64_t *rng)
{
	char options[64];

	snprintf(options, sizeof(options), "name=%s cache_mb=%u kernel=%d", trace_pmu(),
		 1 << rng_below(rng, 7), board->kernel);
	WAIT_UNTIL(!module_load(options));
	publish_types();
	tally(RELOADS, 1);
}

/* Unloading races with the closing of the last events. */
void run_reloader(int index, uint64_t rng)
{
	while (rest(&rng, 20000)) {
		board->hands_off = true;
		tally(KERNEL_STEPS, statistic("kernel_steps"));
		WAIT_UNTIL(!module_unload());
		/* The fuzzers open events while the module is still coming up. */
		board->hands_off = false;
		load(&rng);
		param_set("engine", rng_one_in(&rng, 2) ? "step" : "translate");
	}
}

/* Takes the caches away from under their threads, for the machine or for the tracees' cgroup. */
void run_reclaimer(int index, uint64_t rng)
{
	char bytes[16];

	while (rest(&rng, 1500)) {
		snprintf(bytes, sizeof(bytes), "%zu", KIB(64) << rng_below(&rng, 9));
		/* It fails when it gets less than it asks for. */
		if (board->has_cgroup && !rng_one_in(&rng, 4))
			write_text(TEST_CGROUP "/memory.reclaim", bytes);
		else
			MUST(write_text("/proc/sys/vm/drop_caches", rng_one_in(&rng, 10) ? "3" : "2"));
		tally(RECLAIMS, 1);
	}
}

/* Takes memory until the kernel has had to reclaim, and sometimes to kill. */
void run_memory_hog(int index, uint64_t rng)
{
	MUST(write_text("/proc/self/oom_score_adj", "1000"));
	while (rest(&rng, 10000)) {
		size_t size = KIB(keyed_number("/proc/meminfo", "MemAvailable:"));
		char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (memory == MAP_FAILED)
			continue;
		for (size_t at = 0; at < size && !board->finish; at += PAGE_BYTES) {
			memory[at] = 1;
			tally(HOGGED_MIB, !(at % MIB(1)));
		}
		write_text("/proc/sys/vm/compact_memory", "1");
		pause_for(&rng, 1000);
		munmap(memory, size);
	}
}
