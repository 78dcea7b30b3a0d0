/* SPDX-License-Identifier: GPL-2.0 */
/* What the events of both PMUs have in common. */
#ifndef SOFTPT_PMU_OBSERVER_H
#define SOFTPT_PMU_OBSERVER_H

#include <linux/cred.h>
#include <linux/perf_event.h>

#include "../engine/client.h"

/* Say through dynamic debug why a request fails, and yield -@errno. */
#define spt_refuse(errno, fmt, ...) \
	({ pr_debug("refused: " fmt "\n", ##__VA_ARGS__); -(errno); })

/**
 * struct spt_observer - who is looking; fixed when the event is opened, and inherited
 * @cred: of the thread that opened the event
 * @owner: stands for that event in the code caches
 * @feed: where a trace event sends code, or NULL
 * @privileged: the thread had CAP_SYS_PTRACE in its user namespace
 * @step: the event asks for the step engine
 *
 * It is the first member of what an event's pmu_private points to.
 */
struct spt_observer {
	const struct cred *cred;
	struct spt_owner *owner;
	struct spt_feed *feed;
	bool privileged;
	bool step;
};

/* Add to @plan what any event does that acts on the current thread. */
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
