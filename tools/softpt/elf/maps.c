// SPDX-License-Identifier: GPL-2.0
#include "maps.h"

FILE *maps_open(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	return fopen(path, "re");
}

static bool next(FILE *maps, struct code_mapping *mapping, bool only_code)
{
	char line[PATH_MAX + 128], access[5];

	while (fgets(line, sizeof(line), maps)) {
		mapping->path[0] = '\0';
		if (sscanf(line, "%llx-%llx %4s %llx %x:%x %llu %4095[^\n]", &mapping->start,
			   &mapping->end, access, &mapping->offset, &mapping->major,
			   &mapping->minor, &mapping->inode, mapping->path) >= 7 &&
		    (access[2] == 'x' || !only_code))
			return true;
	}
	return false;
}

bool maps_next(FILE *maps, struct code_mapping *mapping)
{
	return next(maps, mapping, true);
}

bool maps_next_of_any_kind(FILE *maps, struct code_mapping *mapping)
{
	return next(maps, mapping, false);
}
