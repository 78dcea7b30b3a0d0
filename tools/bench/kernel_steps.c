// SPDX-License-Identifier: GPL-2.0
/* Times system calls while their kernel side is traced. The module must have kernel=1. */
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../driver/uapi/softpt.h"
#include "lib/event.h"
#include "lib/recorder.h"
#include "lib/sysfs.h"

#define BATCHES		5
#define BATCH_SIZE	100

/* The nanoseconds of one call that fails after a walk through the VFS. */
static double time_calls(void)
{
	__u64 best = -1;

	for (int batch = 0; batch < BATCHES; batch++) {
		__u64 time = now_ns();

		for (int i = 0; i < BATCH_SIZE; i++)
			syscall(SYS_rmdir, "/proc");
		time = now_ns() - time;
		best = MIN(best, time);
	}
	return (double)best / BATCH_SIZE;
}

static void print_row(const char *name, unsigned int chosen, double untraced)
{
	struct perf_event_attr attr = trace_attr(NULL, "tsc,syscalls");
	__u64 steps = statistic("kernel_steps");
	struct softpt_syscalls set = {};
	struct recorder rec;
	double traced, each;

	set.mask[chosen / 64] = 1ULL << chosen % 64;
	attr.config2 = ADDR(&set);
	attr.exclude_kernel = 0;
	attr.exclude_user = 1;
	recorder_open_attr(&rec, &attr, &(struct trace_options) { .snapshot = true }, 0, -1);
	event_enable(rec.fd);
	traced = time_calls();
	recorder_free(&rec);

	each = (double)(statistic("kernel_steps") - steps) / BATCHES / BATCH_SIZE;
	printf("%-26s%14.2f%14.0f%14.2f\n", name, traced / untraced, each,
	       each ? (traced - untraced) / each / 1e3 : 0);
}

int main(void)
{
	double untraced = time_calls();

	printf("%-26s%14s%14s%14s\n", "", "x untraced", "instructions", "us for each");
	print_row("rmdir, traced", SYS_rmdir, untraced);
	print_row("rmdir, not chosen", SYS_mkdir, untraced);
	return 0;
}
