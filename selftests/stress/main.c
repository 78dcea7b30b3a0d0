// SPDX-License-Identifier: GPL-2.0
/*
 * stresser SECONDS [TALLY]...: races random sequences of perf calls against what can happen to a
 * task and to the module. It fails if a tracee computes a wrong result or dies, or if anything
 * hangs; the rest is for the kernel's own checks to find. On a slow machine it runs on until each
 * TALLY is above zero. SEED fixes each process's choices, not their timing.
 */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/module.h"
#include "lib/proc.h"
#include "lib/sysfs.h"
#include "lib/test_cgroup.h"
#include "stress.h"

#define SECOND		1000000000ULL
#define OVERTIME	(300 * SECOND)
#define PATIENCE	(120 * SECOND)

volatile struct board *board;

static struct process {
	const char *role;
	void (*body)(int index, uint64_t seed);
	int index;
	bool expendable;	/* we kill it at random, and so may the OOM killer */
	pid_t pid;
	__u64 due;		/* when it has to be gone, or 0 */
} processes[TRACEES + FUZZERS + WATCHERS + 4];

static size_t nr_processes;
static uint64_t rng;
static __u64 began;
static int failures;

void publish_types(void)
{
	board->trace_type = pmu_type(trace_pmu());
	board->count_type = pmu_type(COUNT_PMU);
}

static void start(struct process *process)
{
	uint64_t seed = rng_next(&rng);

	process->due = 0;
	process->pid = MUST(fork());
	if (process->pid)
		return;
	MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	MUST(prctl(PR_SET_NAME, process->role));
	MUST(write_text("/proc/self/oom_score_adj", process->expendable ? "0" : "-500"));
	process->body(process->index, seed);
	_exit(0);
}

static void add(const char *role, void (*body)(int, uint64_t), int count, bool expendable)
{
	for (int i = 0; i < count; i++) {
		processes[nr_processes] = (struct process) { role, body, i, expendable };
		start(&processes[nr_processes++]);
	}
}

static void expect_to_end(struct process *process, int signal)
{
	if (process->pid)
		kill(process->pid, signal);
	process->due = process->due ?: now_ns() + PATIENCE;
}

static void show_hung(struct process *process)
{
	char path[32], stack[KIB(4)] = "";

	snprintf(path, sizeof(path), "/proc/%d/stack", process->pid);
	read_text(path, stack, sizeof(stack));
	printf("%s %d hangs in state %c\n%s\n", process->role, process->pid,
	       task_state(process->pid), stack);
	process->pid = 0;
	failures++;
}

/* Judges and replaces the processes that have ended. Returns how many are left. */
static size_t reap(void)
{
	size_t left = 0;
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (struct process *p = processes; p < processes + nr_processes; p++) {
			if (p->pid != pid)
				continue;
			if (status ? status != SIGKILL || !p->expendable : !board->finish) {
				printf("%s %d: wait status %#x\n", p->role, p->pid, status);
				failures++;
			}
			p->pid = 0;
			if (!board->finish)
				start(p);
		}
	}
	for (struct process *p = processes; p < processes + nr_processes; p++) {
		if (p->pid && p->due && now_ns() > p->due)
			show_hung(p);
		left += !!p->pid;
	}
	return left;
}

/* Killing a fuzzer also frees whoever waits for room in a buffer that it will never read. */
static void harass(void)
{
	pid_t tracee = processes[rng_below(&rng, TRACEES)].pid;

	kill(tracee, SIGUSR1);
	tally(SIGNALS, 1);
	if (rng_one_in(&rng, 20)) {
		kill(tracee, SIGSTOP);
		usleep(rng_below(&rng, 5000));
		kill(tracee, SIGCONT);
	}
	if (rng_one_in(&rng, 50)) {
		expect_to_end(&processes[rng_below(&rng, TRACEES + FUZZERS)], SIGKILL);
		tally(KILLS, 1);
	}
	/* One that has stalled itself would keep the module from unloading. */
	if (board->hands_off && rng_one_in(&rng, 20))
		expect_to_end(&processes[TRACEES + rng_below(&rng, FUZZERS)], SIGKILL);
}

/* Once the fuzzers are gone, each tracee must get through its chore and exit. */
static void wind_down(void)
{
	board->finish = true;
	for (size_t i = 0; i < nr_processes; i++)
		expect_to_end(&processes[i], processes[i].body == run_fuzzer ? SIGKILL : 0);
	while (reap()) {
		for (int i = 0; i < TRACEES; i++)
			tracee_order(&board->tracees[i], CHORE);
		usleep(10000);
	}
}

static const char *const names[NR_TALLIES] = {
	"OPENS", "SEQUENCES", "MAPS", "FILTERS", "IOCTLS", "TRACE_BYTES", "SAMPLE_BYTES", "MEMBERS",
	"GROUP_EXECS", "REDIRECTS", "FOSTERED_AREAS", "SPLICES", "COUNTED", "SNAPSHOTS", "CHORES",
	"SPINNERS", "SIGNALS", "KILLS", "HOTPLUGS", "RELOADS", "HOGGED_MIB", "RECLAIMS", "KERNEL_STEPS",
};

/* Whether one of the tallies that @wanted names is still zero. */
static bool lacks_any(char *const *wanted)
{
	for (; *wanted; wanted++) {
		for (int i = 0; i < NR_TALLIES; i++) {
			if (!strcmp(*wanted, names[i]) && !board->tallies[i])
				return true;
		}
	}
	return false;
}

static void report(void)
{
	printf("SECONDS=%llu", (now_ns() - began) / SECOND);
	for (int i = 0; i < NR_TALLIES; i++)
		printf(" %s=%llu", names[i], board->tallies[i]);
	printf("\n");
}

/* Processes that can still be killed may yet all be stuck, one after another. */
static void check_progress(void)
{
	static __u64 opens, chores;

	if (opens == board->tallies[OPENS] || chores == board->tallies[CHORES]) {
		printf("no event was opened, or no chore done, for two minutes\n");
		failures++;
	}
	opens = board->tallies[OPENS];
	chores = board->tallies[CHORES];
}

int main(int argc, char **argv)
{
	unsigned int minutes = 0;
	__u64 end;

	if (argc < 2 || atoi(argv[1]) <= 0) {
		fprintf(stderr, "usage: [SEED=N] [SOFTPT_KO=FILE] %s SECONDS [TALLY]...\n", argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	rng = rng_seed();
	printf("SEED=%lu\n", rng);
	MUST(write_text("/proc/self/oom_score_adj", "-500"));
	/* A tracee may be signalled before it has a handler. */
	signal(SIGUSR1, SIG_IGN);
	board = shared_memory(sizeof(*board));
	board->cpus = sysconf(_SC_NPROCESSORS_CONF);
	board->kernel = !pmu_cap("user_only");
	publish_types();
	tracees_prepare(rng);
	attrs_prepare();
	machine_prepare();

	add("tracee", run_tracee, TRACEES, true);
	add("fuzzer", run_fuzzer, FUZZERS, true);
	add("watcher", run_watcher, WATCHERS, true);
	add("hog", run_memory_hog, 1, true);
	add("reclaimer", run_reclaimer, 1, false);
	add("hotplug", run_hotplug, 1, false);
	add("reloader", run_reloader, !!MODULE_FILE, false);
	began = now_ns();
	end = began + atoi(argv[1]) * SECOND;
	while (now_ns() < end + (lacks_any(argv + 2) ? OVERTIME : 0) && !failures) {
		harass();
		usleep(rng_below(&rng, 30000));
		reap();
		if (now_ns() < began + (minutes + 1) * 60 * SECOND)
			continue;
		report();
		if (++minutes % 2 == 0)
			check_progress();
	}
	wind_down();
	if (board->has_cgroup && !failures)
		test_cgroup_remove();
	report();
	return !!failures;
}
