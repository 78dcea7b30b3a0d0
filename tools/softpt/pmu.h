/* SPDX-License-Identifier: GPL-2.0 */
/* What this machine offers for tracing. */
#ifndef SOFTPT_PMU_H
#define SOFTPT_PMU_H

#include <sys/types.h>

#include "perfdata.h"

#define PARANOID_PATH		"/proc/sys/kernel/perf_event_paranoid"
#define PARANOID_MAX		2
#define PARANOID_CURE		"sudo sysctl kernel.perf_event_paranoid=2"
#define MEMLOCK_CURE		"raise 'ulimit -l' or kernel.perf_event_mlock_kb"

/* Locked memory for each CPU: the trace buffer if there is room, and both buffers at least. */
#define DEFAULT_BUFFER		(4 * MIB)
#define SMALLEST_BUFFERS	(64 * KIB)

struct pmu {
	char *name;
	u32 type;
};

bool pmu_find(struct pmu *pmu);
char *pmu_read(const struct pmu *pmu, const char *file);
long pmu_read_long(const struct pmu *pmu, const char *file);
u64 pmu_field(const struct pmu *pmu, const char *field);

struct perf_event_attr user_event(u32 type, u64 config);
int event_open(struct perf_event_attr *attr, pid_t tid, int cpu);
bool kernel_tsc_conversion(struct tsc_conversion *conv);

#endif
