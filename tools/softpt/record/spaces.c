// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "spaces.h"

/* For a process whose start we have not seen, so that it is never taken for ended. */
#define MANY_THREADS (1ULL << 48)

static void *spaces;

static int compare_spaces(const void *a, const void *b)
{
	return compare_u64(((const struct code_space *)a)->pid, ((const struct code_space *)b)->pid);
}

static struct code_space *find_space(pid_t pid)
{
	struct code_space **found = tfind(&(struct code_space){ .pid = pid }, &spaces, compare_spaces);

	return found ? *found : NULL;
}

struct code_space *spaces_get(pid_t pid)
{
	struct code_space *space = find_space(pid);

	if (!space) {
		space = zalloc(sizeof(*space));
		space->pid = pid;
		space->threads = MANY_THREADS;
		must(tsearch(space, &spaces, compare_spaces));
	}
	return space;
}

static void drop_space(struct code_space *space)
{
	tdelete(space, &spaces, compare_spaces);
	vector_each(tile, &space->tiles)
		free(*tile);
	free(space->tiles.at);
	free(space->regions.at);
	free(space);
}

static void start_space(pid_t pid, const struct code_space *parent)
{
	struct code_space *space;

	drop_space(spaces_get(pid));
	space = spaces_get(pid);
	space->threads = 1;
	if (!parent)
		return;
	vector_each(region, &parent->regions)
		*vector_push(&space->regions) = *region;
	vector_each(tile, &parent->tiles)
		*vector_push(&space->tiles) = memcpy(zalloc(sizeof(**tile)), *tile, sizeof(**tile));
}

/* Does what a decoder does at a fork, an exec or an exit. */
void spaces_follow(const union record *record)
{
	const struct task_record *task = &record->task;
	struct code_space *space = find_space(task->pid);
	u32 type = record->header.type;

	if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		start_space(record->comm.pid, NULL);
	else if (type == PERF_RECORD_FORK && task->pid != task->ppid)
		start_space(task->pid, find_space(task->ppid));
	else if (type == PERF_RECORD_FORK && space)
		space->threads++;
	else if (type == PERF_RECORD_EXIT && space && !--space->threads)
		drop_space(space);
}

void spaces_map(struct code_space *space, struct region region)
{
	size_t kept = 0;

	vector_each(old, &space->regions)
		if (old->start < region.start || old->end > region.end)
			space->regions.at[kept++] = *old;
	space->regions.len = kept;
	*vector_push(&space->regions) = region;
}

/* Would mapping @region change nothing? */
bool spaces_has(const struct code_space *space, struct region region)
{
	for (size_t i = space->regions.len; i--;) {
		const struct region *old = &space->regions.at[i];

		if (old->end <= region.start || old->start >= region.end)
			continue;
		if (old->file != region.file ||
		    (old->file && old->offset - old->start != region.offset - region.start))
			return false;
		if (old->start <= region.start && old->end >= region.end)
			return true;
	}
	return false;
}

/* Memory of which no record tells, as after mremap(), counts as anonymous. */
struct region spaces_region(const struct code_space *space, u64 address)
{
	for (size_t i = space->regions.len; i--;)
		if (address >= space->regions.at[i].start && address < space->regions.at[i].end)
			return space->regions.at[i];
	return (struct region){};
}

/* The index of the first tile that starts at @address or later. */
size_t spaces_first_tile(const struct code_space *space, u64 address)
{
	size_t low = 0, high = space->tiles.len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->tiles.at[middle]->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct tile *spaces_tile(const struct code_space *space, u64 address)
{
	size_t i = spaces_first_tile(space, address);

	return i < space->tiles.len && space->tiles.at[i]->address == address ? space->tiles.at[i] : NULL;
}

/* There must be none at @address yet. */
struct tile *spaces_add_tile(struct code_space *space, u64 address)
{
	size_t i = spaces_first_tile(space, address);
	struct tile *tile = zalloc(sizeof(*tile)), **at;

	tile->address = address;
	vector_push(&space->tiles);
	at = space->tiles.at + i;
	memmove(at + 1, at, (space->tiles.len - 1 - i) * sizeof(*at));
	*at = tile;
	return tile;
}
