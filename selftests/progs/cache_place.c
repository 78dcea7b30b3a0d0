// SPDX-License-Identifier: GPL-2.0
/* cache_place CHILDREN: prints the address of its code cache, and has each child do the same. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int print_place(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, "/softpt (deleted)"))
			return printf("%llx\n", strtoull(line, NULL, 16)) < 0 || fflush(stdout);
	return 1;
}

int main(int argc, char **argv)
{
	int status = argc != 2 || print_place();

	for (int i = 0; !status && i < atoi(argv[1]); i++) {
		if (!fork())
			_exit(print_place());
		wait(&status);
	}
	return !!status;
}
