// SPDX-License-Identifier: GPL-2.0
#include <sys/resource.h>
#include <unistd.h>

#include "clock.h"
#include "cures.h"
#include "stepping.h"
#include "util/message.h"
#include "util/text.h"

#define MS 1000000ULL

/* Stepping matters if it is all of these: many steps, a delay that is felt, a part of the run. */
#define MIN_STEPS		10000
#define MIN_COST_NS		(250 * MS)
#define MIN_PERCENT		10
/*
 * A stepped program can seem to hang, so after this much CPU time do not wait for its end.  Not by
 * the steps' cost, for which measure_step_ns() gives only a lower bound.
 */
#define URGENT_CPU_NS		(5000 * MS)

#define READING_NS		(50 * MS)
#define READING_NS_PER_THREAD	MS
/* Steps between two readings that are worth a search for their thread. */
#define SUSPICIOUS_STEPS	200
/* The recording opens files for as long as it runs. */
#define SPARE_FDS		32

#define MEASURE_TURNS		100
#define MEASURE_ATTEMPTS	5
#define USUAL_STEP_NS		10000

static const struct {
	const char *name, *cause, *cure;
} reasons[SOFTPT_NR_FALLBACKS] = {
	[SOFTPT_FALLBACK_COLD] = { "cold", "its code cache was often missing or stale",
		"start fewer processes, or remap code less often" },
	[SOFTPT_FALLBACK_INSTRUCTION] = { "instruction",
		"it runs many instructions that cannot be translated, such as POPF or INT",
		"keep them out of hot loops" },
	[SOFTPT_FALLBACK_SAMPLE] = { "sample", "a counter is sampling it",
		"give that counter a longer period" },
	[SOFTPT_FALLBACK_BREAKPOINT] = { "breakpoint", "it often hits a hardware breakpoint",
		"move that out of the hot loop" },
	[SOFTPT_FALLBACK_FLAGS] = { "flags", "the trap flag or the alignment-check flag is set",
		"clear the flag, or stop stepping in the debugger" },
	[SOFTPT_FALLBACK_COMPAT] = { "compat", "it runs 32-bit code", "use a 64-bit build" },
	[SOFTPT_FALLBACK_SHSTK] = { "shstk", "it has a shadow stack", SHSTK_CURE },
	[SOFTPT_FALLBACK_PKEY] = { "pkey", "it has made protection key 0 read-only",
		"leave that key writable" },
	[SOFTPT_FALLBACK_UNREADABLE] = { "unreadable", "its code is execute-only",
		"map the code with PROT_READ too, and with no protection key" },
	[SOFTPT_FALLBACK_DENIED] = { "denied",
		"SELinux or another security module refuses it a code cache", SELINUX_CURE },
	[SOFTPT_FALLBACK_MEMORY] = { "memory", "a limit leaves no room for a code cache",
		"raise 'ulimit -v', 'ulimit -l' or its cgroup's memory.max" },
	[SOFTPT_FALLBACK_NOTSC] = { "notsc", "it has disabled RDTSC",
		"leave out its prctl(PR_SET_TSC)" },
	[SOFTPT_FALLBACK_SIGNALS] = { "signals", "a timer's signals leave it no time to run",
		"give the timer a longer interval" },
};

struct reading {
	u64 count, running_ns;
};

/* Negative if that fails, as it does with a module that is too old for the event. */
static int open_counter(const struct stepping *stepping, u64 event, pid_t tid, bool inherit)
{
	struct perf_event_attr attr;
	struct rlimit files;
	int fd;

	softpt_event_init(&attr, sizeof(attr), stepping->pmu_type, event);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.inherit = inherit;
	attr.disabled = 0;
	fd = softpt_event_open(&attr, tid, -1, -1);
	if (fd >= 0 && !getrlimit(RLIMIT_NOFILE, &files) && (u64)fd + SPARE_FDS >= files.rlim_cur) {
		close(fd);
		return -1;
	}
	return fd;
}

static struct reading read_counter(int fd)
{
	struct reading reading;

	if (fd < 0 || read(fd, &reading, sizeof(reading)) != sizeof(reading))
		return (struct reading){};
	return reading;
}

void stepping_watch(struct stepping *stepping, const struct events *events)
{
	struct softpt_pmu *pmu;

	if ((events->config & SOFTPT_ENGINE_STEP) || softpt_pmu_open(SOFTPT_PMU_COUNT, &pmu))
		return;
	stepping->pmu_type = softpt_pmu_type(pmu);
	softpt_pmu_close(pmu);

	vector_each(tid, &events->threads) {
		int fd = open_counter(stepping, SOFTPT_FALLBACKS, *tid, true);

		if (fd >= 0)
			*vector_push(&stepping->totals) = fd;
	}
}

/* Returns the steps since the last reading. */
static u64 read_totals(struct stepping *stepping)
{
	u64 before = stepping->steps;

	stepping->steps = 0;
	stepping->cpu_ns = 0;
	vector_each(fd, &stepping->totals) {
		struct reading reading = read_counter(*fd);

		stepping->steps += reading.count;
		stepping->cpu_ns += reading.running_ns;
	}
	return stepping->steps - min_u64(before, stepping->steps);
}

/* Likewise, for the threads that are probed. */
static u64 read_probes(struct stepping *stepping)
{
	u64 sum = 0;

	for (struct probe *probe = stepping->probes; probe < stepping->probes + MAX_PROBES; probe++) {
		probe->idle = true;
		for (int i = 0; probe->tid && i < SOFTPT_NR_FALLBACKS; i++) {
			u64 count = max_u64(read_counter(probe->fds[i]).count, probe->counts[i]);
			u64 more = count - probe->counts[i];

			probe->counts[i] = count;
			probe->idle &= !more;
			stepping->reasons[i] += more;
			sum += more;
		}
	}
	return sum;
}

static void close_probe(struct probe *probe)
{
	for (int i = 0; probe->tid && i < SOFTPT_NR_FALLBACKS; i++)
		if (probe->fds[i] >= 0)
			close(probe->fds[i]);
	*probe = (struct probe){};
}

/* Returns false if all probes are in use. */
static bool probe_thread(struct stepping *stepping, pid_t tid)
{
	struct probe *probe = NULL;

	for (int i = 0; i < MAX_PROBES; i++) {
		if (stepping->probes[i].tid == tid)
			return true;
		if (!stepping->probes[i].tid)
			probe = &stepping->probes[i];
	}
	if (!probe)
		return false;
	for (int i = 0; i < SOFTPT_NR_FALLBACKS; i++) {
		probe->fds[i] = open_counter(stepping, SOFTPT_FALLBACKS_BY_REASON + i, tid, false);
		if (probe->fds[i] >= 0)
			probe->tid = tid;
	}
	return true;
}

/* A thread that is stepped for long is likely to be the last that some CPU has run. */
static void probe_suspects(struct stepping *stepping, const struct events *events)
{
	for (int i = 0; i < MAX_PROBES; i++)
		if (stepping->probes[i].idle)
			close_probe(&stepping->probes[i]);

	for (size_t i = 0; i < events->rings.len; i++) {
		pid_t tid = events->rings.at[stepping->next_ring].last_tid;

		if (tid > 0 && !probe_thread(stepping, tid))
			return;
		stepping->next_ring = (stepping->next_ring + 1) % events->rings.len;
	}
}

/* Steps this thread a little: the cost in a VM is many times that on bare metal. */
static u64 measure_step_ns(void)
{
	struct softpt_counters_opts opts = { .size = sizeof(opts), .config = SOFTPT_ENGINE_STEP };
	enum softpt_event event = SOFTPT_INSTRUCTIONS;
	struct softpt_counters *counters;
	u64 best = 0;

	if (softpt_counters_open(&event, 1, &opts, &counters))
		return USUAL_STEP_NS;
	for (int attempt = 0; attempt < MEASURE_ATTEMPTS; attempt++) {
		u64 start = clock_now(), each;
		uint64_t steps;

		if (softpt_counters_start(counters))
			break;
		for (int turn = 0; turn < MEASURE_TURNS; turn++)
			asm volatile("nop");
		if (softpt_counters_stop(counters, &steps) || !steps)
			break;
		each = (clock_now() - start) / steps;
		best = best ? min_u64(best, each) : each;
	}
	softpt_counters_close(counters);
	return best ?: USUAL_STEP_NS;
}

static void name_reasons(const struct stepping *stepping)
{
	u64 known = 0;

	for (int i = 0; i < SOFTPT_NR_FALLBACKS; i++)
		known += stepping->reasons[i];
	if (!known)
		say("the reason was missed; root finds it in /sys/kernel/debug/softpt/fallback_reasons");
	for (int i = 0; known && i < SOFTPT_NR_FALLBACKS; i++)
		if (stepping->reasons[i] * SOFTPT_NR_FALLBACKS >= known)
			say("reason '%s': %s; %s", reasons[i].name, reasons[i].cause, reasons[i].cure);
}

static void warn_if_slowed(struct stepping *stepping)
{
	u64 cost;

	if (stepping->warned || stepping->steps < MIN_STEPS)
		return;
	stepping->step_ns = stepping->step_ns ?: measure_step_ns();
	cost = min_u64(stepping->steps * stepping->step_ns, stepping->cpu_ns);
	if (cost < MIN_COST_NS || cost < stepping->cpu_ns / 100 * MIN_PERCENT)
		return;
	say("single-stepping has slowed the program: %s instructions took about %s",
	    count_text(stepping->steps).s, duration_text(cost).s);
	name_reasons(stepping);
	stepping->warned = true;
}

void stepping_poll(struct stepping *stepping, const struct events *events)
{
	u64 now = clock_now(), steps, explained;

	if (stepping->warned || now < stepping->next_reading_ns)
		return;
	stepping->next_reading_ns = now + READING_NS + stepping->totals.len * READING_NS_PER_THREAD;

	steps = read_totals(stepping);
	explained = read_probes(stepping);
	if (steps >= SUSPICIOUS_STEPS && explained < steps / 2)
		probe_suspects(stepping, events);
	else if (stepping->cpu_ns >= URGENT_CPU_NS)
		warn_if_slowed(stepping);
}

void stepping_finish(struct stepping *stepping)
{
	read_totals(stepping);
	read_probes(stepping);
	vector_each(fd, &stepping->totals)
		close(*fd);
	for (int i = 0; i < MAX_PROBES; i++)
		close_probe(&stepping->probes[i]);
	warn_if_slowed(stepping);
}
