// SPDX-License-Identifier: GPL-2.0
/*
 * crowd CALLS PAUSE_MS: a server with two worker processes.  While the threads of one serve short
 * requests, the other serves one that makes CALLS calls of step(), on one CPU after another, and
 * sleeps.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE	__attribute__((__noipa__))
#define THREADS		3
#define PARTS		4

static volatile int sink, *done;

static NOINLINE void step(void)
{
	sink++;
}

static NOINLINE void small_step(void)
{
	sink++;
}

static void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

/* The calls are indirect, for much trace in little time. */
static NOINLINE void request(void (*volatile work)(void), long calls, int pause_ms)
{
	for (int part = 0; part < PARTS; part++) {
		for (long i = 0; i < calls / PARTS; i++)
			work();
		if (pause_ms) {
			run_on(part);
			usleep(pause_ms * 1000 / PARTS);
		}
	}
}

static void *serve(void *unused)
{
	while (!*done) {
		request(small_step, 1000, 0);
		usleep(20000);
	}
	return NULL;
}

static void serve_in_threads(void)
{
	pthread_t thread;

	for (int i = 1; i < THREADS; i++)
		pthread_create(&thread, NULL, serve, NULL);
	serve(NULL);
}

/* Two processes on one CPU hand it straight to each other, which is when perf swaps events. */
static void outlive_a_child(void)
{
	run_on(0);
	for (int turns = 1; turns <= 4; turns++) {
		pid_t child = fork();

		for (int i = 0; i < turns; i++)
			sched_yield();
		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
	}
	usleep(300000);
}

int main(int argc, char **argv)
{
	done = mmap(NULL, sizeof(*done), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (argc != 3)
		return 2;
	if (!fork()) {
		serve_in_threads();
	} else if (!fork()) {
		outlive_a_child();
		request(step, atol(argv[1]), atoi(argv[2]));
		*done = 1;
	}
	while (wait(NULL) > 0)
		;
	return 0;
}
