/* SPDX-License-Identifier: GPL-2.0 */
/* The two PMUs, and what their events have in common. */
#ifndef SOFTPT_PMU_PMU_H
#define SOFTPT_PMU_PMU_H

#include <linux/cred.h>
#include <linux/perf_event.h>

#include "../engine/engine.h"

#define SPT_COUNT_NAME		"softcount"

/* In both PMUs; hardware reserves these bits. */
#define SPT_FORMAT_ENGINE	GENMASK_ULL(61, 60)

/* Say through dynamic debug why a request fails, and yield -@errno. */
#define spt_refuse(errno, fmt, ...) \
	({ pr_debug("refused: " fmt "\n", ##__VA_ARGS__); -(errno); })

/**
 * struct spt_observer - who is looking; fixed when the event is opened, and inherited
 * @cred: of the thread that opened the event
 * @id: of that event
 * @privileged: it had CAP_SYS_PTRACE in its user namespace
 * @step: it asks for the step engine
 *
 * It is the first member of what an event's pmu_private points to.
 */
struct spt_observer {
	const struct cred *cred;
	u64 id;
	bool privileged;
	bool step;
};

/*
 * For event_init: check access, and give @event @size bytes of private data, which
 * go with it. An inherited event gets a zeroed copy but for the observer.
 */
int spt_observer_create(struct perf_event *event, size_t size, u64 engine);

/* May @event act on the current thread? If so, its wishes are added to @plan. */
bool spt_observer_admit(const struct perf_event *event, struct spt_plan *plan);

/* May an event that was admitted also make the thread wait? */
bool spt_observer_may_stall(const struct perf_event *event);

/* The format fields engine, step and translate. */
extern struct device_attribute spt_format_engine, spt_format_step, spt_format_translate;

/* lodger.c: @leaving is being destroyed; see that its context still holds the module. Sleeps. */
void spt_lodger_pass_on(const struct perf_event *leaving);

/* pt.c */
int spt_pt_register(const char *name);
void spt_pt_unregister(void);
void spt_pt_plan(struct spt_plan *plan);
void spt_pt_report(void);
void spt_pt_gap(void);
void spt_pt_switch(void);

/* count.c */
int spt_count_register(void);
void spt_count_unregister(void);
void spt_count_plan(struct spt_plan *plan);
void spt_count_report(const struct spt_flow *flow, const struct spt_sample_site *sites);

#endif /* SOFTPT_PMU_PMU_H */
