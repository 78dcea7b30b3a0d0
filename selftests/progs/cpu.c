// SPDX-License-Identifier: GPL-2.0
/* cpu QUESTION: lib/cpu.h for scripts. Exits with 0 for yes. */
#include <stdio.h>
#include <string.h>

#include "lib/cpu.h"

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "is_emulated"))
		return !cpu_is_emulated();
	if (argc == 2 && !strcmp(argv[1], "has_tsc_conversion"))
		return !cpu_has_tsc_conversion();
	if (argc == 2 && !strcmp(argv[1], "interrupts_set_rf"))
		return !cpu_interrupts_set_rf();
	fprintf(stderr, "usage: %s QUESTION; see progs/cpu.c\n", argv[0]);
	return 2;
}
