// SPDX-License-Identifier: GPL-2.0
/*
 * stresser SECONDS [TALLY]...: races what a client can do with an event against what can happen
 * to a task and to the module. It fails if a victim computes a wrong result, dies or hangs; the
 * rest is for the kernel's own checks to find. On a slow machine it runs on until each TALLY is
 * above zero. SEED fixes each process's choices, not their timing.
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
#define WIND_DOWN	(120 * SECOND)

volatile struct board *board;

static struct process {
	const char *role;
	void (*body)(int index, uint64_t seed);
	int index;
	bool expendable;	/* we kill it at random, and so may the OOM killer */
	pid_t pid;
} processes[VICTIMS + TRACERS + WATCHERS + 4];

static size_t nr_processes;
static uint64_t rng;
static int failures;

void publish_types(void)
{
	board->trace_type = pmu_type(trace_pmu());
	board->count_type = pmu_type(COUNT_PMU);
}

static void start(struct process *process)
{
	uint64_t seed = rng_next(&rng);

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

/* Judges and replaces the processes that have ended. Returns how many are left. */
static size_t reap(void)
{
	size_t left = 0;
	int status;

	for (struct process *p = processes; p < processes + nr_processes; p++) {
		if (p->pid && MUST(waitpid(p->pid, &status, WNOHANG))) {
			if (status ? status != SIGKILL || !p->expendable : !board->finish) {
				printf("%s %d: wait status %#x\n", p->role, p->pid, status);
				failures++;
			}
			p->pid = 0;
			if (!board->finish)
				start(p);
		}
		left += !!p->pid;
	}
	return left;
}

/* Killing a tracer also frees whoever waits for room in a buffer that it will never read. */
static void harass(void)
{
	struct process *victim = &processes[rng_below(&rng, VICTIMS)];

	kill(victim->pid, SIGUSR1);
	tally(SIGNALS, 1);
	if (rng_one_in(&rng, 20)) {
		kill(victim->pid, SIGSTOP);
		usleep(rng_below(&rng, 5000));
		kill(victim->pid, SIGCONT);
	}
	if (rng_one_in(&rng, 100)) {
		kill(processes[rng_below(&rng, VICTIMS + TRACERS)].pid, SIGKILL);
		tally(KILLS, 1);
	}
}

static void show_hung(const struct process *process)
{
	char path[32], stack[KIB(4)] = "";

	snprintf(path, sizeof(path), "/proc/%d/stack", process->pid);
	read_text(path, stack, sizeof(stack));
	printf("%s %d hangs in state %c\n%s\n", process->role, process->pid,
	       task_state(process->pid), stack);
	failures++;
}

/* Once the tracers are gone, each victim must get through its chore and exit. */
static void wind_down(void)
{
	__u64 deadline = now_ns() + WIND_DOWN;

	board->finish = true;
	for (int i = VICTIMS; i < VICTIMS + TRACERS; i++)
		kill(processes[i].pid, SIGKILL);
	while (reap() && now_ns() < deadline)
		usleep(10000);
	for (size_t i = 0; i < nr_processes; i++) {
		if (processes[i].pid)
			show_hung(&processes[i]);
	}
}

static const char *const names[NR_TALLIES] = {
	"opens", "maps", "filters", "ioctls", "trace_bytes", "sample_bytes",
	"members", "group_execs", "redirects", "fostered_areas", "counted", "snapshots",
	"chores", "signals", "kills", "hotplugs", "reloads", "hogged_mib", "reclaims",
	"kernel_steps",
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
	for (int i = 0; i < NR_TALLIES; i++)
		printf("%s=%llu%c", names[i], board->tallies[i], i + 1 < NR_TALLIES ? ' ' : '\n');
}

int main(int argc, char **argv)
{
	__u64 end, next_report;

	if (argc < 2 || atoi(argv[1]) <= 0) {
		fprintf(stderr, "usage: [SEED=N] [SOFTPT_KO=FILE] %s SECONDS [TALLY]...\n", argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	rng = rng_seed();
	printf("SEED=%lu\n", rng);
	MUST(write_text("/proc/self/oom_score_adj", "-500"));
	/* A victim may be signalled before it has a handler. */
	signal(SIGUSR1, SIG_IGN);
	board = shared_memory(sizeof(*board));
	board->kernel = !pmu_cap("user_only");
	publish_types();
	victims_prepare(rng);
	tracers_prepare();
	machine_prepare();

	add("victim", run_victim, VICTIMS, true);
	add("tracer", run_tracer, TRACERS, true);
	add("watcher", run_watcher, WATCHERS, true);
	add("hog", run_memory_hog, 1, true);
	add("reclaimer", run_reclaimer, 1, false);
	add("hotplug", run_hotplug, 1, false);
	add("reloader", run_reloader, !!MODULE_FILE, false);
	end = now_ns() + atoi(argv[1]) * SECOND;
	next_report = now_ns() + 60 * SECOND;
	while (now_ns() < end + (lacks_any(argv + 2) ? OVERTIME : 0) && !failures) {
		harass();
		usleep(rng_below(&rng, 10000));
		reap();
		if (now_ns() > next_report) {
			report();
			next_report += 60 * SECOND;
		}
	}
	wind_down();
	if (board->has_cgroup && !failures)
		test_cgroup_remove();
	report();
	return !!failures;
}
