// SPDX-License-Identifier: GPL-2.0
/* Greets from two threads, for each of which glibc registers rseq, and asks the vDSO the time. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

static void *greet(void *from)
{
	struct timespec now;

	printf("hello from %s: %d %d\n", (char *)from, sched_getcpu() >= 0,
	       clock_gettime(CLOCK_MONOTONIC, &now));
	return NULL;
}

int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, greet, "a thread") || pthread_join(thread, NULL))
		return 1;
	greet("main");
	return 0;
}
