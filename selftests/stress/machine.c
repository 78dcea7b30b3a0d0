// SPDX-License-Identifier: GPL-2.0
/* What happens to the machine meanwhile: CPU hotplug, module reloads and memory pressure. */
#include <stdio.h>
#include <sys/mman.h>

#include "lib/module.h"
#include "lib/proc.h"
#include "lib/sysfs.h"
#include "stress.h"

/* Sleeps for up to @ms. Returns false if the run ends first. */
static bool pause_for(uint64_t *rng, unsigned int ms)
{
	__u64 end = now_ns() + rng_below(rng, ms) * 1000000ULL;

	while (!board->finish && now_ns() < end)
		usleep(20000);
	return !board->finish;
}

void run_hotplug(int index, uint64_t rng)
{
	long cpus = sysconf(_SC_NPROCESSORS_CONF);
	char path[64];

	while (pause_for(&rng, 8000)) {
		snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/online",
			 1 + rng_below(&rng, MAX(cpus - 1, 1)));
		if (write_text(path, "0"))
			continue;
		pause_for(&rng, 300);
		WAIT_UNTIL(!write_text(path, "1"));
		tally(HOTPLUGS, 1);
	}
}

static void load(uint64_t *rng)
{
	char options[64];

	snprintf(options, sizeof(options), "name=%s cache_mb=%u", trace_pmu(),
		 1 << rng_below(rng, 7));
	WAIT_UNTIL(!module_load(options));
	publish_types();
	tally(RELOADS, 1);
}

/* Unloading races with the closing of the last events. */
void run_reloader(int index, uint64_t rng)
{
	while (pause_for(&rng, 20000)) {
		board->hands_off = true;
		WAIT_UNTIL(!module_unload());
		/* The tracers open events while the module is still coming up. */
		board->hands_off = false;
		load(&rng);
		if (pause_for(&rng, 2000))
			param_set("engine", rng_one_in(&rng, 2) ? "step" : "translate");
	}
}

/* Takes memory until the kernel has had to reclaim, and sometimes to kill. */
void run_memory_hog(int index, uint64_t rng)
{
	MUST(write_text("/proc/self/oom_score_adj", "1000"));
	while (pause_for(&rng, 10000)) {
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
