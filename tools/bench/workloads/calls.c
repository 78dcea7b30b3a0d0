// SPDX-License-Identifier: GPL-2.0
/* calls DEPTH ROUNDS THREADS: each thread works out a Fibonacci number, ROUNDS times. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_THREADS	64

static long depth, rounds;

/* The Makefile keeps the compiler from turning either call into a loop. */
static __attribute__((__noipa__)) long fib(long n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static __attribute__((__noipa__)) void *work(void *unused)
{
	long sum = 0;

	for (long i = 0; i < rounds; i++)
		sum += fib(depth);
	return (void *)sum;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	int count = argc == 4 ? atoi(argv[3]) : 0;
	long sum;

	if (count < 1 || count > MAX_THREADS) {
		fprintf(stderr, "usage: calls DEPTH ROUNDS THREADS (1 to %d)\n", MAX_THREADS);
		return 2;
	}
	depth = atol(argv[1]);
	rounds = atol(argv[2]);
	for (int i = 1; i < count; i++)
		if (pthread_create(&threads[i], NULL, work, NULL))
			return 1;
	sum = (long)work(NULL);
	for (int i = 1; i < count; i++) {
		void *result;

		pthread_join(threads[i], &result);
		sum += (long)result;
	}
	printf("%ld\n", sum);
	return 0;
}
