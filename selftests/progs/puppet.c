// SPDX-License-Identifier: GPL-2.0
/* puppet ACTION...: does each action in turn, in a function of the same name. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa))
#define THREADS 4

static int total;

NOINLINE void work(int amount)
{
	__atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
}

NOINLINE void early(void)
{
	work(1);
	work(2);
}

NOINLINE void idle(void)
{
}

/* Writes over 20 KiB of trace without entering the kernel. */
NOINLINE void churn(void)
{
	static void (*target)(void) = idle;

	for (int i = 0; i < 7000; i++)
		__atomic_load_n(&target, __ATOMIC_RELAXED)();
}

NOINLINE void *in_thread(void *unused)
{
	for (int i = 0; i < 100; i++)
		work(1);
	return NULL;
}

NOINLINE void threads(void)
{
	pthread_t ids[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&ids[i], NULL, in_thread, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
}

static int started, finished;

static void *in_busy_thread(void *unused)
{
	while (!__atomic_load_n(&started, __ATOMIC_ACQUIRE))
		sched_yield();
	in_thread(NULL);
	__atomic_add_fetch(&finished, 1, __ATOMIC_RELEASE);
	return NULL;
}

/*
 * When a thread is in in_thread(), none is in a system call that a stop would restart. gdb takes
 * such a restart for a gap, with hardware too.
 */
NOINLINE void busy_threads(void)
{
	pthread_t id;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&id, NULL, in_busy_thread, NULL);
	__atomic_store_n(&started, 1, __ATOMIC_RELEASE);
	while (__atomic_load_n(&finished, __ATOMIC_ACQUIRE) < THREADS)
		sched_yield();
}

NOINLINE void forks(void)
{
	if (!fork()) {
		early();
		_exit(0);
	}
	wait(NULL);
}

NOINLINE void signals(void)
{
	signal(SIGUSR1, work);
	raise(SIGUSR1);
}

NOINLINE void ptwrites(void)
{
	asm volatile("ptwrite %0" :: "r"(0x1122334455667788));
	asm volatile("ptwrite %0" :: "r"(0xabcdef));
}

NOINLINE void naps(void)
{
	usleep(200 * 1000);
}

/* perf record -S takes a snapshot at this signal. */
NOINLINE void nudges(void)
{
	kill(getppid(), SIGUSR2);
}

NOINLINE void waits(void)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) < 0)
		;
}

NOINLINE void last(void)
{
}

#define ACTION(name) { #name, name }

static const struct action {
	const char *name;
	void (*run)(void);
} actions[] = {
	ACTION(early), ACTION(churn), ACTION(threads), ACTION(busy_threads), ACTION(forks),
	ACTION(signals), ACTION(ptwrites), ACTION(naps), ACTION(nudges), ACTION(waits),
	ACTION(last), {}
};

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Prints each action's name and how many nanoseconds it took. */
int main(int argc, char **argv)
{
	while (*++argv) {
		const struct action *action = actions;
		long start;

		while (action->name && strcmp(action->name, *argv))
			action++;
		if (!action->name) {
			fprintf(stderr, "puppet: no action is called %s\n", *argv);
			return 2;
		}
		start = now_ns();
		action->run();
		printf("%s %ld\n", action->name, now_ns() - start);
	}
	return 0;
}
