// SPDX-License-Identifier: GPL-2.0
/*
 * traced ENGINE COMMAND...: runs a command and all that it starts under trace, and exits as it
 * does. The trace goes to snapshot buffers and is not kept. Quicker to start than perf.
 */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/child.h"
#include "lib/event.h"
#include "lib/recorder.h"

static long execute(void *argv)
{
	execvp(*(char **)argv, argv);
	die("cannot run %s", *(char **)argv);
}

int main(int argc, char **argv)
{
	struct trace_options options = { .snapshot = true, .aux_size = KIB(16) };
	int cpus = sysconf(_SC_NPROCESSORS_ONLN), status;
	struct perf_event_attr attr;
	struct recorder recs[cpus];
	struct child child;
	bool traced = false;

	if (argc < 3) {
		fprintf(stderr, "usage: %s step|translate COMMAND...\n", argv[0]);
		return 2;
	}
	attr = trace_attr(argv[1], NULL);
	attr.inherit = 1;
	attr.enable_on_exec = 1;
	child_start(&child, execute, argv + 2);
	for (int cpu = 0; cpu < cpus; cpu++) {
		int fd = MUST(event_open(&attr, child.pid, cpu, -1));

		MUST(recorder_map(&recs[cpu], fd, &options));
	}
	child_go(&child);
	status = child_finish(&child);

	for (int cpu = 0; cpu < cpus; cpu++)
		traced |= !!recs[cpu].ring.page->aux_head;
	if (!traced)
		die("%s left no trace", argv[2]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
