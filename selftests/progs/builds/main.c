// SPDX-License-Identifier: GPL-2.0
/* With other.c, functions that an optimising build clones, splits, renames, folds or drops. */
#include <sys/cdefs.h>

#include "clip.h"

#define noinline __attribute__((noinline))
#define KEPT __attribute__((noipa))

struct pair {
	int x, y;
};

volatile int sink;

static noinline int step(int n)
{
	return n * 3 + 1;
}

static noinline int pick(const struct pair *pair, int factor)
{
	return pair->x * factor + pair->y;
}

static __attribute__((cold)) KEPT void rare(void)
{
	sink = 1;
}

KEPT void mostly(int n)
{
	if (n == 7) {
		rare();
		sink = 3;
	}
	sink = n;
}

void second_name(int n) __attribute__((alias("mostly")));

KEPT int labelled(int n) asm("by_another_name");
int labelled(int n)
{
	return n - 4;
}

KEPT int area(int a, int b)
{
	return a * b + 7;
}

KEPT int price(int a, int b)
{
	return a * b + 7;
}

static KEPT int chosen(int n)
{
	return n + 9;
}

static int (*choose(void))(int)
{
	return chosen;
}

int indirect(int n) __attribute__((ifunc("choose")));

int main(int argc, char **argv)
{
	for (int i = 0; i < 50 * argc; i++) {
		struct pair pair = { i, argc };

		clip(step(i) + pick(&pair, 9) + other(i) + guarded(i));
		mostly(i);
		sink = labelled(i) + indirect(i) + price(i, argc);
	}
	return argc > 5 ? area(argc, 2) : 0;
}
