// SPDX-License-Identifier: GPL-2.0
/* counting FILE COMMAND...: writes to FILE how many instructions the command ran, from its exec. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/event.h"
#include "lib/sysfs.h"

int main(int argc, char **argv)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, NULL, "instructions");
	int fd, status;
	pid_t child;
	FILE *out;

	attr.inherit = 1;
	attr.enable_on_exec = 1;
	fd = MUST(event_open(&attr, 0, -1, -1));
	child = MUST(fork());
	if (!child)
		MUST(execvp(argv[2], argv + 2));
	status = wait_for(child);
	out = fopen(argv[1], "w");
	REQUIRE(out);
	fprintf(out, "%llu\n", event_count(fd));
	return !!status;
}
