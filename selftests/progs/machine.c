// SPDX-License-Identifier: GPL-2.0
/*
 * A small virtual machine, for a profile to improve: it has a hot loop, a jump table, calls through
 * pointers, and code that never runs. Its argument is the number of turns.
 */
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static unsigned long memory[64];

NOINLINE void never(unsigned long value)
{
	fprintf(stderr, "no operation %lu\n", value);
	exit(1);
}

NOINLINE unsigned long collatz(unsigned long value)
{
	unsigned long steps = 0;

	for (value = value % 64 + 1; value > 1; steps++)
		value = value % 2 ? 3 * value + 1 : value / 2;
	return steps;
}

NOINLINE unsigned long digits(unsigned long value)
{
	unsigned long sum = 0;

	for (; value; value /= 1000)
		sum += value % 1000;
	return sum;
}

unsigned long (*helpers[])(unsigned long) = { collatz, digits, digits, digits };

NOINLINE unsigned long operate(unsigned long operation, unsigned long value)
{
	switch (operation) {
	case 0:
		return value + memory[value % 64];
	case 1:
		return memory[value % 64] = value * 31;
	case 2:
		return value ^ value >> 7;
	case 3:
		return value + helpers[value % 4](value);
	case 4:
		return value - collatz(value);
	case 5:
		return ~value;
	default:
		never(operation);
		return 0;
	}
}

NOINLINE unsigned long run(unsigned long turns)
{
	unsigned long value = 1, seed = 1;

	while (turns--) {
		seed = seed * 6364136223846793005UL + 1442695040888963407UL;
		value = operate((seed >> 33) % 6, value) + turns;
	}
	return value;
}

int main(int argc, char **argv)
{
	printf("%lu\n", run(argc > 1 ? strtoul(argv[1], NULL, 0) : 1000));
	return 0;
}
