// SPDX-License-Identifier: GPL-2.0
/* calls DEPTH ROUNDS: works out a Fibonacci number, ROUNDS times. */
#include <stdio.h>
#include <stdlib.h>

/* The Makefile keeps the compiler from turning either call into a loop. */
static __attribute__((__noipa__)) long fib(long n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static __attribute__((__noipa__)) long work(long depth, long rounds)
{
	long sum = 0;

	for (long i = 0; i < rounds; i++)
		sum += fib(depth);
	return sum;
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: calls DEPTH ROUNDS\n");
		return 2;
	}
	printf("%ld\n", work(atol(argv[1]), atol(argv[2])));
	return 0;
}
