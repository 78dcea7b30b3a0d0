/* SPDX-License-Identifier: GPL-2.0 */
/* What the events of both PMUs have in common. */
#ifndef SOFTPT_PMU_OBSERVER_H
#define SOFTPT_PMU_OBSERVER_H

#include <linux/cred.h>
#include <linux/perf_event.h>

#include "../engine/client.h"

/* Logs through dynamic debug why a request is refused, and evaluates to -@errno. */
#define spt_refuse(errno, fmt, ...) \
	({ pr_debug("refused: " fmt "\n", ##__VA_ARGS__); -(errno); })

/*
 * Who opened an event, and so which threads it may act on. Fixed at the open, and inherited. It is
 * the first member of the pmu_private of both PMUs.
 */
struct spt_observer {
	const struct cred *cred;	/* of the thread that opened the event */
	struct spt_owner *owner;	/* stands for that event in the code caches */
	struct spt_feed *feed;		/* where a trace event sends code, or NULL */
	bool privileged;		/* it had CAP_SYS_PTRACE in its user namespace */
	bool step;			/* the event asks for the step engine */
};

/* The part of a plan that is the same for traces and counters. */
static inline void spt_observer_plan(const struct spt_observer *observer, struct spt_plan *plan)
{
	plan->owner = plan->owner ?: observer->owner;
	plan->step |= observer->step;
}

/* access.c */
bool spt_access_task(const struct spt_observer *observer, struct task_struct *task);
bool spt_access_current(const struct perf_event *event);
bool spt_access_may_read(const struct perf_event *event);
bool spt_access_may_stall(const struct perf_event *event);

/* observer.c */
int spt_observer_create(struct perf_event *event, size_t size);

/* format.c: the fields engine, step and translate. */
extern struct device_attribute spt_format_engine, spt_format_step, spt_format_translate;

#endif /* SOFTPT_PMU_OBSERVER_H */
