/* SPDX-License-Identifier: GPL-2.0 */
/* Opening and controlling perf events. */
#ifndef SELFTESTS_EVENT_H
#define SELFTESTS_EVENT_H

#include <linux/perf_event.h>

#include "util.h"

/* A disabled user-mode event. @engine is "step" or "translate"; it and @terms may be NULL. */
struct perf_event_attr event_attr(const char *pmu, const char *engine, const char *terms);

/* The same for the PT PMU. */
struct perf_event_attr trace_attr(const char *engine, const char *terms);

/* An enabled event that overflows at each entry to the system call @name. */
struct perf_event_attr syscall_attr(const char *name);

/* Returns a descriptor or a negative errno. */
int event_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd);

/* Returns 0 if the event opens on @pid and @cpu, or else the errno. Leaves nothing open. */
int event_open_errno(const struct perf_event_attr *attr, pid_t pid, int cpu);

void event_enable(int fd);
void event_disable(int fd);

/* Returns 0 or a negative errno. */
int event_set_filter(int fd, const char *filter);

/* The value of an event that has no read_format. */
__u64 event_count(int fd);

/*
 * "@action offset/size@file" for the code from @start up to @end in this
 * process, as PERF_EVENT_IOC_SET_FILTER takes it. Never freed.
 */
char *filter_for(const char *action, const void *start, const void *end);

#endif
