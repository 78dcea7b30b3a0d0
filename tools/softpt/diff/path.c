// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"
#include "run.h"

/* A block's @data is its place, or this. */
#define IGNORED	1

static struct paths paths;
static void *by_tid;
static u32 roots;
static step_hook *step;
static bool ignore_nothing;
static int slot;

static int compare_tids(const void *a, const void *b)
{
	return compare_u64(((const struct path *)a)->tid, ((const struct path *)b)->tid);
}

static struct path *path_new(int tid, char *name)
{
	struct path *path = zalloc(sizeof(*path));

	*path = (struct path){ .name = name, .tid = tid };
	*(struct path **)must(tsearch(path, &by_tid, compare_tids)) = path;
	*vector_push(&paths) = path;
	return path;
}

/* A path goes on through an exec, which a struct thread does not. */
static struct path *path_of(int tid)
{
	struct path **found = tfind(&(struct path){ .tid = tid }, &by_tid, compare_tids);

	return found ? *found : path_new(tid, format("%u", ++roots));
}

static void note_fork(const union record *record, const struct origin *origin)
{
	struct path *parent;

	/* One with no time stands for a thread that was there before the recording. */
	if (record->header.type != PERF_RECORD_FORK || !origin->time)
		return;
	parent = path_of(record->task.ptid);
	path_new(record->task.tid, format("%s.%u", parent->name, ++parent->children));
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

static void *place_of(const struct block *block)
{
	char *build;
	u64 hash = 0;

	if (!ignore_nothing && is_noise(block))
		return (void *)IGNORED;
	build = build_of(block->binary);
	for (const char *c = build; *c; c++)
		hash = (hash + (u8)*c) * 0x9e3779b97f4a7c15;
	free(build);
	return (void *)(uintptr_t)((hash + block->offset) | 1ULL << 63);
}

static void run_block(struct thread *thread, struct block *block, u64 address, bool taken)
{
	struct path *path = thread->data[slot] ?: path_of(thread->tid);
	const struct block *last = path->last;

	thread->data[slot] = path;
	if (!block->data)
		block->data = place_of(block);
	if (block->data == (void *)IGNORED)
		return;
	/* An interrupt cuts a block in two. */
	if (!last || last->end != BLOCK_FALLS || last->binary != block->binary ||
	    last->offset + last->size != block->offset) {
		step(thread, path, block, (uintptr_t)block->data);
		path->steps++;
	}
	path->last = block;
	path->taken = taken;
}

/* The list is complete after the replay.  This takes the blocks' @data. */
struct paths *paths_observe(step_hook *hook, bool everywhere)
{
	static const struct observer observer = { .block = run_block, .record = note_fork };

	step = hook;
	ignore_nothing = everywhere;
	slot = model_observe(&observer);
	return &paths;
}
