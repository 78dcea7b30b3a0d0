// SPDX-License-Identifier: GPL-2.0
/* Input for the C compiler. */
#include <stdio.h>

int main(int argc, char **argv)
{
	int sum = 0;

	for (int i = 1; i < argc; i++)
		for (const char *c = argv[i]; *c; c++)
			sum += *c % 7;
	return printf("%d\n", sum) < 0;
}
