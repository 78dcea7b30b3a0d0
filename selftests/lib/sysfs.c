// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sysfs.h"

#define DEVICES		"/sys/bus/event_source/devices"
#define PARAMETERS	"/sys/module/softpt/parameters"
#define STATISTICS	"/sys/kernel/debug/softpt"

static int read_in(const char *dir, const char *file, char *text, size_t size)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, file);
	return read_text(path, text, size);
}

static __u64 number_in(const char *dir, const char *file, int base)
{
	char text[32];

	if (read_in(dir, file, text, sizeof(text)))
		die("cannot read %s/%s; is softpt loaded?", dir, file);
	return strtoull(text, NULL, base);
}

static const char *pmu_dir(const char *pmu, const char *subdir)
{
	static __thread char dir[PATH_MAX];

	snprintf(dir, sizeof(dir), DEVICES "/%s/%s", pmu, subdir);
	return dir;
}

int pmu_read(const char *pmu, const char *file, char *text, size_t size)
{
	return read_in(pmu_dir(pmu, "."), file, text, size);
}

const char *trace_pmu(void)
{
	static char *name;
	struct dirent *entry;
	char text[8];
	DIR *devices;

	if (name)
		return name;
	devices = opendir(DEVICES);
	while (devices && !name && (entry = readdir(devices))) {
		if (!pmu_read(entry->d_name, "caps/user_only", text, sizeof(text)) &&
		    !pmu_read(entry->d_name, "caps/psb_cyc", text, sizeof(text)))
			name = strdup(entry->d_name);
	}
	if (!name)
		die("no PMU has caps/user_only; load softpt.ko first");
	closedir(devices);
	return name;
}

__u32 pmu_type(const char *pmu)
{
	return number_in(pmu_dir(pmu, "."), "type", 10);
}

unsigned long pmu_cap(const char *cap)
{
	return number_in(pmu_dir(trace_pmu(), "caps"), cap, 16);
}

static __u64 term_config(const char *pmu, char *term)
{
	const char *name = strsep(&term, "=");
	unsigned int low_bit;
	char text[64];

	if (!read_in(pmu_dir(pmu, "format"), name, text, sizeof(text)) &&
	    sscanf(text, "config:%u", &low_bit) == 1)
		return (term ? strtoull(term, NULL, 0) : 1) << low_bit;
	if (read_in(pmu_dir(pmu, "events"), name, text, sizeof(text)))
		die("%s has no term or event called %s", pmu, name);
	return pmu_config(pmu, text);
}

__u64 pmu_config(const char *pmu, const char *terms)
{
	char *copy = strdupa(terms ?: "");
	__u64 config = 0;
	char *term;

	while ((term = strsep(&copy, ","))) {
		if (*term)
			config |= term_config(pmu, term);
	}
	return config;
}

__u64 statistic(const char *name)
{
	return number_in(STATISTICS, name, 10);
}

char *param_get(const char *name)
{
	char text[64];

	if (read_in(PARAMETERS, name, text, sizeof(text)))
		die("cannot read the module parameter %s", name);
	return strdup(text);
}

int param_set(const char *name, const char *value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PARAMETERS "/%s", name);
	return write_text(path, value);
}
