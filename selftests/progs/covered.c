// SPDX-License-Identifier: GPL-2.0
/* Built with -O0, with and without gcov's counters.  Some of it never runs. */
#include <stdlib.h>

static int total;

static int never_called(int n)
{
	if (n > 3)
		return n * 2;
	return n;
}

static int collatz(int n)
{
	int steps = 0;

	while (n != 1) {
		if (n % 2)
			n = 3 * n + 1;
		else
			n /= 2;
		steps++;
	}
	return steps;
}

static int classify(int n)
{
	if (n < 0)
		return never_called(n);
	if (n % 3 == 0 && n % 5 == 0)
		return 15;
	if (n % 7 == 0 || n > 1000)
		return 7;
	return n > 20 ? collatz(n) : 1;
}

static int factorial(int n)
{
	if (n < 2)
		return 1;
	return n * factorial(n - 1);
}

static void finish(int status)
{
	if (total > 0)
		exit(status);
	total = 0;
}

int main(void)
{
	for (int i = 0; i < 40; i++) {
		if (i == 4)
			continue;
		for (int j = 0; j < i; j++) {
			if (j > 5)
				break;
			total += classify(i + j);
		}
	}
	total += factorial(6);
	finish(0);
	return 1;
}
