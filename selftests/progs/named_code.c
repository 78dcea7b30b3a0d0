// SPDX-License-Identifier: GPL-2.0
/*
 * Generates three functions, and names the first two in /tmp/perf-PID.map, whose path it prints.
 * A child calls the first once more.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* outer: call inner; call inner; ret.  inner: nop; ret.  The one with no name: ret. */
static const char code[] = "\xe8\6\0\0\0\xe8\1\0\0\0\xc3\x90\xc3\xc3";

int main(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (page == MAP_FAILED || !map)
		err(1, "cannot make the code or %s", path);
	memcpy(page, code, sizeof(code));
	fprintf(map, "%lx d an earlier tenant\nno numbers\n%lx b JS:*outer a.js:1\n%p 0x2 inner",
		(long)page, (long)page, page + 11);
	fclose(map);

	for (int i = 0; i < 10; i++)
		((void (*)(void))page)();
	((void (*)(void))page + 13)();
	if (!fork()) {
		((void (*)(void))page)();
		_exit(0);
	}
	wait(NULL);
	puts(path);
	return 0;
}
