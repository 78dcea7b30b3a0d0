// SPDX-License-Identifier: GPL-2.0
/*
 * stepped HOW [forever]: spins in a way that the translate engine leaves to the step engine, or
 * with "plainly" in one that it does not. That is 30,000 instructions, enough for
 * a warning. "forever" makes the file "ready", and goes on until it is killed.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#define ROUNDS		15
#define TURNS		1000
#define IDLE_THREADS	40
#define FLAG_AC		(1 << 18)

static bool forever;

static void spin(unsigned long flags)
{
	for (int round = 0; forever || round < ROUNDS; round++) {
		unsigned long saved = flags ? __readeflags() : 0;
		int turns = TURNS;

		if (flags)
			__writeeflags(saved | flags);
		asm volatile("1: dec %0; jnz 1b" : "+r"(turns));
		if (flags)
			__writeeflags(saved);
	}
}

static void *idle(void *unused)
{
	pause();
	return NULL;
}

static void *spin_with_alignment_checks(void *unused)
{
	spin(FLAG_AC);
	return NULL;
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	pthread_t thread;

	forever = argc > 2;
	if (!strcmp(how, "among-threads")) {
		for (int i = 0; i < IDLE_THREADS; i++)
			pthread_create(&thread, NULL, idle, NULL);
		pthread_create(&thread, NULL, spin_with_alignment_checks, NULL);
	}
	if (forever)
		close(creat("ready", 0600));

	if (!strcmp(how, "among-threads"))
		return pthread_join(thread, NULL);
	if (!strcmp(how, "without-rdtsc"))
		prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
	else if (strcmp(how, "plainly"))
		return 2;
	spin(0);
	return 0;
}
