// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "spaces.h"

/* For a process whose start we have not seen, so that it is never taken for ended. */
#define MANY_THREADS (1ULL << 48)

static int compare_spaces(const void *a, const void *b)
{
	return compare_u64(((const struct code_space *)a)->pid, ((const struct code_space *)b)->pid);
}

static struct code_space *find_space(const struct spaces *spaces, pid_t pid)
{
	struct code_space **found = tfind(&(struct code_space){ .pid = pid }, &spaces->root,
					  compare_spaces);

	return found ? *found : NULL;
}

struct code_space *spaces_get(struct spaces *spaces, pid_t pid)
{
	struct code_space *space = find_space(spaces, pid);

	if (!space) {
		space = zalloc(sizeof(*space));
		space->pid = pid;
		space->threads = MANY_THREADS;
		must(tsearch(space, &spaces->root, compare_spaces));
	}
	return space;
}

static void drop_space(struct spaces *spaces, struct code_space *space)
{
	tdelete(space, &spaces->root, compare_spaces);
	vector_each(chunk, &space->chunks)
		free(*chunk);
	free(space->chunks.at);
	mappings_free(&space->mappings);
	free(space);
}

static void start_space(struct spaces *spaces, pid_t pid, const struct code_space *parent)
{
	struct code_space *space;

	drop_space(spaces, spaces_get(spaces, pid));
	space = spaces_get(spaces, pid);
	space->threads = 1;
	if (!parent)
		return;
	mappings_copy(&space->mappings, &parent->mappings);
	vector_each(chunk, &parent->chunks)
		*vector_push(&space->chunks) =
			memcpy(zalloc(sizeof(**chunk)), *chunk, sizeof(**chunk));
}

/* Does what a decoder does at a fork, an exec or an exit. */
void spaces_follow(struct spaces *spaces, const union record *record)
{
	const struct task_record *task = &record->task;
	struct code_space *space = find_space(spaces, task->pid);
	u32 type = record->header.type;

	if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		start_space(spaces, record->comm.pid, NULL);
	else if (type == PERF_RECORD_FORK && task->pid != task->ppid)
		start_space(spaces, task->pid, find_space(spaces, task->ppid));
	else if (type == PERF_RECORD_FORK && space)
		space->threads++;
	else if (type == PERF_RECORD_EXIT && space && !--space->threads)
		drop_space(spaces, space);
}

void spaces_map(struct code_space *space, const struct mapping *mapping)
{
	u64 end = mapping->start + mapping->size;

	mappings_erase(&space->mappings, mapping->start, end);
	mappings_insert(&space->mappings, mapping, mapping->start, end);
}

/* Whether spaces_map() would change nothing. */
bool spaces_has(const struct code_space *space, const struct mapping *mapping)
{
	const struct mapping *old;

	for (u64 at = mapping->start; at - mapping->start < mapping->size;
	     at = old->start + old->size) {
		old = mappings_find(&space->mappings, at, at + 1);
		if (!old || old->file != mapping->file ||
		    (old->file && old->offset - old->start != mapping->offset - mapping->start))
			return false;
	}
	return true;
}

/* NULL for anonymous memory, and for memory that no record describes, as after mremap(). */
struct code_file *spaces_file(const struct code_space *space, u64 address)
{
	const struct mapping *mapping = mappings_find(&space->mappings, address, address + 1);

	return mapping ? mapping->file : NULL;
}

/* The index of the first chunk that starts at @address or later. */
size_t spaces_first_chunk(const struct code_space *space, u64 address)
{
	size_t low = 0, high = space->chunks.len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->chunks.at[middle]->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct chunk *spaces_chunk(const struct code_space *space, u64 address)
{
	size_t i = spaces_first_chunk(space, address);

	if (i == space->chunks.len || space->chunks.at[i]->address != address)
		return NULL;
	return space->chunks.at[i];
}

/* There must be none at @address yet. */
struct chunk *spaces_add_chunk(struct code_space *space, u64 address)
{
	size_t i = spaces_first_chunk(space, address);
	struct chunk *chunk = zalloc(sizeof(*chunk)), **at;

	chunk->address = address;
	vector_push(&space->chunks);
	at = space->chunks.at + i;
	memmove(at + 1, at, (space->chunks.len - 1 - i) * sizeof(*at));
	*at = chunk;
	return chunk;
}
