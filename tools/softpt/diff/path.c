// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"

/* A block's @data is its place, or this. */
#define IGNORED	1

static int compare_tids(const void *a, const void *b)
{
	return compare_u64(((const struct path *)a)->tid, ((const struct path *)b)->tid);
}

static struct path *path_new(struct paths *paths, int tid, char *name)
{
	struct path *path = zalloc(sizeof(*path));

	*path = (struct path){ .name = name, .tid = tid };
	*(struct path **)must(tsearch(path, &paths->by_tid, compare_tids)) = path;
	*vector_push(paths) = path;
	return path;
}

/* A path goes on through an exec, which a struct thread does not. */
static struct path *path_of(struct paths *paths, int tid)
{
	struct path **found = tfind(&(struct path){ .tid = tid }, &paths->by_tid, compare_tids);

	return found ? *found : path_new(paths, tid, format("%u", ++paths->roots));
}

static void note_fork(struct observer *self, const union record *record, const struct origin *origin)
{
	struct paths *paths = container_of(self, struct paths, observer);
	struct path *parent;

	/* One with no time stands for a thread that was there before the recording. */
	if (record->header.type != PERF_RECORD_FORK || !origin->time)
		return;
	parent = path_of(paths, record->task.ptid);
	path_new(paths, record->task.tid, format("%s.%u", parent->name, ++parent->children));
}

static bool matches(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, text, FNM_EXTMATCH))
			return true;
	return false;
}

/*
 * The C library branches on how its arguments are aligned, which ASLR changes, and the vDSO on
 * the kernel's tick; the kernel on nearly anything.  If it matters what they return, their caller
 * will branch on that.
 */
static bool is_noise(const struct block *block)
{
	static const char *const files[] = {
		"libc.so*", "libc-[0-9]*", "ld-linux*", "ld-[0-9]*", "ld-musl*", "\\[vdso\\]", NULL
	};
	/* In a static program. */
	static const char *const functions[] = {
		"__@(str|stp|mem|rawmem|wcs|wcp|wmem)*_@(sse|ssse|avx|evex|erms|ia32)*", NULL
	};

	return block->function->role == ROLE_STUB || block->binary->kernel ||
	       matches(basename(block->binary->name), files) ||
	       matches(block->function->symbol, functions);
}

static void *place_of(const struct paths *paths, const struct block *block)
{
	u64 hash = 0;

	if (!paths->everywhere && is_noise(block))
		return (void *)IGNORED;
	for (const char *c = binary_build(block->binary); *c; c++)
		hash = (hash + (u8)*c) * 0x9e3779b97f4a7c15;
	return (void *)(uintptr_t)((hash + block->offset) | 1ULL << 63);
}

static void run_block(struct observer *self, struct thread *thread, struct block *block, u64 address,
		      bool taken)
{
	struct paths *paths = container_of(self, struct paths, observer);
	struct path *path = thread->data[self->slot] ?: path_of(paths, thread->tid);
	const struct block *last = path->last;

	thread->data[self->slot] = path;
	if (!block->data)
		block->data = place_of(paths, block);
	if (block->data == (void *)IGNORED)
		return;
	/* An interrupt cuts a block in two. */
	if (!last || last->end != BLOCK_FALLS || last->binary != block->binary ||
	    last->offset + last->size != block->offset) {
		paths->step(paths, thread, path, block, (uintptr_t)block->data);
		path->steps++;
	}
	path->last = block;
	path->taken = taken;
}

/* Before the replay.  This takes the blocks' @data. */
void paths_observe(struct paths *paths, struct recording *recording, step_hook *hook,
		   bool everywhere)
{
	*paths = (struct paths){
		.observer = { .block = run_block, .record = note_fork },
		.step = hook,
		.everywhere = everywhere,
	};
	recording_observe(recording, &paths->observer);
}
