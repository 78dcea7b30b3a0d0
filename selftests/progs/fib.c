// SPDX-License-Identifier: GPL-2.0
/* fib N: computes a Fibonacci number the slow way. fib(15) takes 1973 calls. */
#include <stdlib.h>

__attribute__((noinline)) int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv)
{
	return fib(argc > 1 ? atoi(argv[1]) : 15) < 0;
}
