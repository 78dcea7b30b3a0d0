// SPDX-License-Identifier: GPL-2.0
/* Goes on after halt(): on the same CPU, on another, and in a thread that is running there. */
#include <pthread.h>
#include <sched.h>

#define NOINLINE __attribute__((__noipa__))

static volatile int sink, halted, done;

static void move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static NOINLINE void before(void)
{
	sink++;
}

static NOINLINE void halt(void)
{
	sink++;
}

static NOINLINE void after(void)
{
	sink++;
}

static void *other(void *unused)
{
	move_to(1);
	before();
	halted = 0;
	while (!halted)
		sched_yield();
	sched_yield();
	after();
	done = 1;
	return NULL;
}

int main(void)
{
	pthread_t thread;

	move_to(0);
	halted = -1;
	pthread_create(&thread, NULL, other, NULL);
	while (halted)
		sched_yield();
	/* A system call reads the clock, which puts the two threads' calls in order. */
	sched_yield();
	before();
	halt();
	sched_yield();
	halted = 1;
	after();
	while (!done)
		sched_yield();
	move_to(1);
	after();
	return 0;
}
