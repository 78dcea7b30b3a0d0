// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "clip.h"

static __attribute__((noinline)) int step(int n)
{
	return n ^ 0x55;
}

int other(int n)
{
	if (n % 5)
		return 0;
	clip(n);
	return step(n);
}

int guarded(int n)
{
	if (__builtin_expect(n % 10, 1))
		return 0;
	for (int i = 0; i < n; i++) {
		sink += i * n;
		if (sink == -7) {
			printf("%d of %d\n", i, n);
			printf("%d of %d, again\n", i, n);
			printf("%d of %d, once more\n", i, n);
		}
	}
	return sink;
}

int never_called(int n)
{
	return guarded(n) + guarded(n + 1);
}
