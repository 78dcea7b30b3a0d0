// SPDX-License-Identifier: GPL-2.0
#include <cpuid.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "finding.h"
#include "program.h"
#include "self_test.h"
#include "trial.h"
#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

#define THREADS		2
#define TIME_LIMIT_S	60
#define MODULE_DIR	"/sys/module/softpt"

static const struct engine {
	const char *name;
	u64 config;
	u64 iterations;	/* few enough for the buffers of trial.c */
} engines[] = {
	{ "translate", SOFTPT_ENGINE_TRANSLATE, 200 },
	{ "step", SOFTPT_ENGINE_STEP, 20 },
};

/* One at a time, because the driver takes another path for a trace with a counter beside it. */
static const struct kind {
	const char *name;
	void (*run)(struct trial *trial, u64 iterations);
} kinds[] = {
	{ "trace", trial_trace },
	{ "counts", trial_count },
	{ "samples", trial_sample },
};

struct worker {
	pthread_t thread;
	pthread_barrier_t *start;
	const struct kind *kind;
	u64 iterations;
	struct trial trial;
};

/* In memory shared with the child, so that the parent can say in which phase it died. */
static const char **phase;

static u32 pmu_type(enum softpt_pmu_kind kind)
{
	struct softpt_pmu *pmu;
	int err = softpt_pmu_open(kind, &pmu);
	u32 type;

	if (err)
		die("%s", softpt_strerror(err));
	type = softpt_pmu_type(pmu);
	softpt_pmu_close(pmu);
	return type;
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	pthread_barrier_wait(worker->start);
	worker->kind->run(&worker->trial, worker->iterations);
	return NULL;
}

/* @model gets the worst of the threads' results. Its page is the first of THREADS. */
static void run_threads(struct trial *model, const struct kind *kind, u64 iterations)
{
	struct worker workers[THREADS];
	pthread_barrier_t start;

	pthread_barrier_init(&start, NULL, THREADS);
	for (int i = 0; i < THREADS; i++) {
		int err;

		workers[i] = (struct worker){ 0, &start, kind, iterations, *model };
		workers[i].trial.page += i * PROGRAM_PAGE_SIZE;
		err = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
		if (err)
			die("cannot start a thread: %s", strerror(err));
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(workers[i].thread, NULL);
		model->mismatch = model->mismatch ?: workers[i].trial.mismatch;
		model->stepped |= workers[i].trial.stepped;
	}
	pthread_barrier_destroy(&start);
}

/* Returns true if the trial found nothing wrong. */
static bool report_mismatch(const struct engine *engine, struct trial *trial)
{
	if (!trial->mismatch)
		return true;
	finding(FAIL, engine->name, "%s: %s", *phase, trial->mismatch);
	trial->mismatch = NULL;
	return false;
}

static struct text factor_text(double factor)
{
	struct text text;

	if (factor >= 10)
		return count_text(factor);
	snprintf(text.s, sizeof(text.s), "%.1f", factor);
	return text;
}

/* Returns whether all results were right. */
static bool test_engine(const struct engine *engine, struct trial trial)
{
	double untraced, traced, counted;
	bool right = true;

	/* A file capability clears it, and the driver would then withhold the generated code. */
	prctl(PR_SET_DUMPABLE, 1);
	program_prepare();
	signal(SIGALRM, SIG_DFL);
	alarm(TIME_LIMIT_S);
	trial.engine = engine->config;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		*phase = kinds[i].name;
		run_threads(&trial, &kinds[i], engine->iterations);
		right &= report_mismatch(engine, &trial);
	}
	if (!right)
		return false;

	*phase = "long runs";
	untraced = trial_time_untraced(&trial);
	traced = trial_time_traced(&trial);
	counted = trial_time_counted(&trial);
	if (!report_mismatch(engine, &trial))
		return false;
	finding(OK, engine->name, "exact; a loop of calls takes %sx traced, %sx counted",
		factor_text(traced / untraced).s, factor_text(counted / untraced).s);
	if (trial.stepped) {
		finding(NOTE, engine->name, "it had to single-step most of the program");
		print_fix("root finds the reason in /sys/kernel/debug/softpt/fallback_reasons");
	}
	return true;
}

/* A bug in the driver may kill the program, or keep it from ending. */
static bool test_in_child(const struct engine *engine, const struct trial *model)
{
	pid_t child;
	int status;

	*phase = "setup";
	child = fork();
	if (!child)
		exit(test_engine(engine, *model) ? EXIT_SUCCESS : EXIT_FAILURE);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		die("cannot run the self-test: %m");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		finding(FAIL, engine->name, "%s: no end after %d s", *phase, TIME_LIMIT_S);
	else if (WIFSIGNALED(status))
		finding(FAIL, engine->name, "%s: the program died: %s", *phase,
			strsignal(WTERMSIG(status)));
	return !status;
}

static void print_file(const char *path)
{
	char *line = read_line(path);

	if (line)
		printf(" %s=%s", basename(path), line);
	free(line);
}

static void print_cpu(void)
{
	static const char *const keys[] = { "model", "cpu family", "microcode", "flags" };
	FILE *file = fopen("/proc/cpuinfo", "re");
	char *line = NULL;
	size_t room = 0;

	/* An empty line ends the first CPU. */
	while (file && getline(&line, &room, file) > 1)
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			if (!strncmp(line, keys[i], strlen(keys[i])))
				fputs(line, stdout);
	free(line);
	if (file)
		fclose(file);
}

static void print_bug_report(void)
{
	u32 leaves, hypervisor[4] = {}, features, unused;
	struct utsname uts;
	glob_t files;

	uname(&uts);
	__cpuid(1, unused, unused, features, unused);
	if (features >> 31)
		__cpuid(0x40000000, leaves, hypervisor[0], hypervisor[1], hypervisor[2]);
	printf("\nPaste all of this output into a bug report, with the end of 'sudo dmesg'.\n\n");
	printf("softpt\t\t: " SOFTPT_VERSION "\nkernel\t\t: %s %s\n", uts.release, uts.version);
	printf("module\t\t:");
	glob(MODULE_DIR "/{version,srcversion,parameters/*}", GLOB_BRACE, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++)
		print_file(files.gl_pathv[i]);
	globfree(&files);
	printf("\nhypervisor\t: %s\n", *hypervisor ? (const char *)hypervisor : "none");
	printf("CPUs\t\t: %ld\n", sysconf(_SC_NPROCESSORS_ONLN));
	print_cpu();
}

void self_test(void)
{
	struct trial model = {
		.trace_pmu = pmu_type(SOFTPT_PMU_TRACE),
		.count_pmu = pmu_type(SOFTPT_PMU_COUNT),
		.page = mmap(NULL, THREADS * PROGRAM_PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	bool right = true;

	if (model.page == MAP_FAILED) {
		finding(NOTE, "self-test", "not run, as it may not generate code: %m");
		print_fix("run it where SELinux's execmem is allowed, and MemoryDenyWriteExecute is off");
		return;
	}
	phase = mmap(NULL, sizeof(*phase), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	if (phase == MAP_FAILED)
		die("out of memory");
	signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
		right &= test_in_child(&engines[i], &model);
	if (right)
		return;
	finding(FAIL, "self-test", "do not trust traces or counts from this machine");
	print_bug_report();
}
