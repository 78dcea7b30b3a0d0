// SPDX-License-Identifier: GPL-2.0
/* Times opening and closing a counter on the calling thread, beside the kernel's task-clock. */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/event.h"
#include "lib/sysfs.h"

#define BATCHES		5
#define BATCH_SIZE	40

static double microseconds(struct perf_event_attr attr, bool disabled)
{
	__u64 best = -1;

	attr.disabled = disabled;
	for (int batch = 0; batch < BATCHES; batch++) {
		__u64 time = now_ns();

		for (int i = 0; i < BATCH_SIZE; i++)
			close(MUST(event_open(&attr, 0, -1, -1)));
		time = now_ns() - time;
		best = MIN(best, time);
	}
	return best / 1e3 / BATCH_SIZE;
}

int main(void)
{
	const struct perf_event_attr counter = event_attr(COUNT_PMU, "translate", "instructions");
	const struct perf_event_attr clock = {
		.size = sizeof(clock),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.exclude_kernel = 1,
	};

	printf("%-26s%12s%12s%12s\n", "", "task-clock", "softcount", "ratio");
	for (int disabled = 1; disabled >= 0; disabled--) {
		double peer = microseconds(clock, disabled), ours = microseconds(counter, disabled);

		printf("%-26s%12.1f%12.1f%12.2f\n", disabled ? "never enabled" : "counting meanwhile",
		       peer, ours, ours / peer);
	}
	return 0;
}
