// SPDX-License-Identifier: GPL-2.0
/* The driver's PMUs, as sysfs shows them. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "internal.h"

#define DEVICES "/sys/bus/event_source/devices"

struct softpt_pmu {
	char name[NAME_MAX + 1];
	uint32_t type;
};

int softpt_pmu_read(const struct softpt_pmu *pmu, const char *file, uint64_t *value)
{
	/* As in the hardware's driver, the numbers in caps/ are hexadecimal with no prefix. */
	int base = strncmp(file, "caps/", strlen("caps/")) ? 10 : 16;
	char path[PATH_MAX], text[32] = "", *end;
	uint64_t number;
	int fd, err;

	if (snprintf(path, sizeof(path), DEVICES "/%s/%s", pmu->name, file) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = read(fd, text, sizeof(text) - 1) < 0 ? -errno : 0;
	close(fd);
	if (err)
		return err;

	number = strtoull(text, &end, base);
	if (!isxdigit((unsigned char)*text) || (*end && *end != '\n'))
		return -EINVAL;
	*value = number;
	return 0;
}

static bool is_absent(int err)
{
	return err == -ENOENT || err == -ENOTDIR;
}

/* The trace PMU can have any name, but no other PMU has caps/user_only. */
static int find_trace_name(struct softpt_pmu *pmu)
{
	DIR *dir = opendir(DEVICES);
	struct dirent *entry;
	uint64_t user_only;
	int err = -ENOENT;

	if (!dir)
		return -errno;
	while (is_absent(err) && (entry = readdir(dir))) {
		snprintf(pmu->name, sizeof(pmu->name), "%s", entry->d_name);
		err = softpt_pmu_read(pmu, "caps/user_only", &user_only);
	}
	closedir(dir);
	return err;
}

int softpt_pmu_open(enum softpt_pmu_kind kind, struct softpt_pmu **pmu)
{
	struct softpt_pmu found = { .name = SOFTPT_COUNT_PMU };
	uint64_t type;
	int err = 0;

	*pmu = NULL;
	if (kind == SOFTPT_PMU_TRACE)
		err = find_trace_name(&found);
	else if (kind != SOFTPT_PMU_COUNT)
		err = -EINVAL;
	err = err ?: softpt_pmu_read(&found, "type", &type);
	if (err)
		return is_absent(err) ? -ENODEV : err;
	found.type = type;

	*pmu = malloc(sizeof(found));
	if (!*pmu)
		return -ENOMEM;
	**pmu = found;
	return 0;
}

const char *softpt_pmu_name(const struct softpt_pmu *pmu)
{
	return pmu->name;
}

uint32_t softpt_pmu_type(const struct softpt_pmu *pmu)
{
	return pmu->type;
}

void softpt_pmu_close(struct softpt_pmu *pmu)
{
	free(pmu);
}
