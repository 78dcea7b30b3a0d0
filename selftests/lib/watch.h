/* SPDX-License-Identifier: GPL-2.0 */
/* Opening a counter on a thread, and waiting for the driver's asynchronous work. */
#ifndef SELFTESTS_WATCH_H
#define SELFTESTS_WATCH_H

#include <unistd.h>

#include "event.h"
#include "sysfs.h"

/* Opens an enabled event of the counting PMU, by its name in sysfs. */
static inline int watch(pid_t pid, const char *engine, const char *name)
{
	struct perf_event_attr attr = event_attr(COUNT_PMU, engine, name);

	attr.disabled = 0;
	return MUST(event_open(&attr, pid, -1, -1));
}

/* Whether @condition comes to hold within half a minute. */
#define HOLDS_SOON(condition) ({							\
	__u64 deadline_ = now_ns() + 30000000000ULL;					\
	bool holds_;									\
											\
	while (!(holds_ = (condition)) && now_ns() < deadline_)				\
		usleep(5000);								\
	holds_;										\
})

#endif
