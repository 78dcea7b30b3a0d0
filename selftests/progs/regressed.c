// SPDX-License-Identifier: GPL-2.0
/*
 * regressed [COPIES]: two benchmarks.  With COPIES, tally() makes so many needless copies of each
 * word, which costs it few instructions of its own and the C library many.
 */
#include <stdlib.h>
#include <string.h>

#define __apart		__attribute__((noipa))
#define NOPS(count)	({ asm volatile(".rept " #count "\nnop\n.endr"); })

#define WORDS		200

static char *volatile copy;
static int numbers[WORDS];

/* 3 instructions. */
static __apart void step(void)
{
	NOPS(2);
}

/* It has no code but the copy in tally(): 8 instructions, with the call. */
static __always_inline void checksum(void)
{
	NOPS(6);
	step();
	NOPS(1);
}

static __apart void tally(int copies)
{
	for (int i = 0; i < WORDS; i++) {
		checksum();
		for (int n = 0; n < copies; n++) {
			copy = strdup("a word");
			free(copy);
		}
	}
}

/* It jumps to tally(), so its frame is gone while the work is done. */
static __apart void bench_tally(int copies)
{
	NOPS(1);
	tally(copies);
}

static int by_value(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* It jumps into the C library, which calls back. */
static __apart void bench_sort(void)
{
	qsort(numbers, WORDS, sizeof(*numbers), by_value);
}

int main(int argc, char **argv)
{
	bench_sort();
	bench_tally(argc > 1 ? *argv[1] - '0' : 0);
	return 0;
}
