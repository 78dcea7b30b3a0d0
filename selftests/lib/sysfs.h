/* SPDX-License-Identifier: GPL-2.0 */
/* What the module publishes in sysfs and debugfs. */
#ifndef SELFTESTS_SYSFS_H
#define SELFTESTS_SYSFS_H

#include "util.h"

#define COUNT_PMU "softcount"

/* The name of the module's PT PMU, whatever it is called on this machine. */
const char *trace_pmu(void);

/* Reads a file of a PMU, such as "format/tsc". Returns 0 or a negative errno. */
int pmu_read(const char *pmu, const char *file, char *text, size_t size);
__u32 pmu_type(const char *pmu);

/* The value in one of the PT PMU's caps/ files. */
unsigned long pmu_cap(const char *cap);

/* Turns terms as perf spells them ("tsc,psb_period=3", "calls") into attr.config. */
__u64 pmu_config(const char *pmu, const char *terms);

/* One of the debugfs statistics, such as "steps". */
__u64 statistic(const char *name);

/* param_get() returns a string that is never freed; param_set(), 0 or a negative errno. */
char *param_get(const char *name);
int param_set(const char *name, const char *value);

#endif
