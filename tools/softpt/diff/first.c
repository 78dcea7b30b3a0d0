// SPDX-License-Identifier: GPL-2.0
/*
 * Where two runs first took different branches.  Threads take turns differently in each, so their
 * steps cannot be compared as they come, and are too many to keep.  One pass sums up each chunk
 * of steps in a hash, and a second lists the steps of the first chunks that differ.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"
#include "run.h"
#include "util/message.h"
#include "util/text.h"

#define CHUNK		4096
#define MAX_CALLERS	12
#define NEVER		(~0ULL)

struct chunk {
	u64 hash, start_ns;
};

struct chunks {
	struct chunk *at;
	size_t len, room;
};

/* After a thread's last step comes one whose @place is 0. */
struct step {
	u64 place, ns;
	struct block *from, *to;
	bool taken;
	struct node *node;
};

/* What the second pass keeps of a thread. */
struct steps {
	struct step *at;
	size_t len, room;
	struct pair *pair;		/* NULL unless it is a suspect */
	struct node *node;		/* where the thread's last step took it */
	u64 ns;
};

/* A thread, in both runs. */
struct pair {
	char *name;
	struct chunks chunks[SIDES];
	u64 first;			/* the chunk that differs, or NEVER */
	bool suspect;			/* it may hold the first difference of all */
	struct steps *steps[SIDES];	/* NULL where the run has no such thread */
};

/* One recording's share of a pass.  The two run at once, and only read the pairs. */
struct pass {
	struct paths paths;
	void *const *pairs_by_name;
	u64 suspects;			/* whose chunk is still to come */
};

struct both_runs {
	DECLARE_VECTOR(struct pair *, pairs);
	void *by_name;
	struct pass passes[SIDES];
};

static int compare_pairs(const void *a, const void *b)
{
	return strcmp(((const struct pair *)a)->name, ((const struct pair *)b)->name);
}

static struct pair *pair_named(struct both_runs *both, char *name)
{
	struct pair *pair = zalloc(sizeof(*pair)), **found;

	pair->name = name;
	found = must(tsearch(pair, &both->by_name, compare_pairs));
	if (*found == pair)
		*vector_push(&both->pairs) = pair;
	else
		free(pair);
	return *found;
}

static void hash_step(struct paths *paths, struct thread *thread, struct path *path,
		      struct block *to, u64 place)
{
	struct chunks *chunks = path->data ?: zalloc(sizeof(*chunks));
	u64 *hash;

	path->data = chunks;
	if (path->steps % CHUNK == 0)
		*vector_push(chunks) = (struct chunk){ 0, thread->ns };
	hash = &chunks->at[chunks->len - 1].hash;
	*hash = (*hash ^ *hash >> 29 ^ place) * 0x9e3779b97f4a7c15;
}

static u64 first_unlike(const struct chunks *a, const struct chunks *b)
{
	u64 i = 0;

	while (i < a->len && i < b->len && a->at[i].hash == b->at[i].hash)
		i++;
	return i == a->len && i == b->len ? NEVER : i;
}

/* The first run's clock decides which thread was first.  Returns how many may have been. */
static u64 choose_suspects(struct both_runs *both)
{
	u64 earliest_end = NEVER, suspects = 0;

	for (int side = BEFORE; side < SIDES; side++)
		vector_each(path, &both->passes[side].paths)
			if ((*path)->data)
				pair_named(both, (*path)->name)->chunks[side] =
					*(struct chunks *)(*path)->data;
	vector_each(entry, &both->pairs) {
		struct pair *pair = *entry;
		const struct chunks *own = &pair->chunks[BEFORE];

		pair->first = first_unlike(own, &pair->chunks[AFTER]);
		if (pair->first != NEVER && pair->first + 1 < own->len)
			earliest_end = min_u64(earliest_end, own->at[pair->first + 1].start_ns);
	}
	vector_each(entry, &both->pairs) {
		struct pair *pair = *entry;
		const struct chunks *own = &pair->chunks[BEFORE];

		pair->suspect = pair->first != NEVER &&
				(pair->first >= own->len ||
				 own->at[pair->first].start_ns <= earliest_end);
		suspects += pair->suspect;
	}
	return suspects;
}

static void keep_step(struct paths *paths, struct thread *thread, struct path *path,
		      struct block *to, u64 place)
{
	struct pass *pass = container_of(paths, struct pass, paths);
	struct steps *steps = path->data;

	if (!steps) {
		struct pair **pair = tfind(&(struct pair){ .name = path->name }, pass->pairs_by_name,
					   compare_pairs);

		steps = zalloc(sizeof(*steps));
		steps->pair = pair && (*pair)->suspect ? *pair : NULL;
		path->data = steps;
	}
	if (steps->pair && path->steps / CHUNK == steps->pair->first) {
		*vector_push(steps) =
			(struct step){ place, thread->ns, path->last, to, path->taken, steps->node };
		if (steps->len == CHUNK && !--pass->suspects)
			recording_stop(thread->recording);
	}
	steps->node = stack_node(&thread->stack);
	steps->ns = thread->ns;
}

static void end_steps(struct paths *paths, enum side side)
{
	vector_each(path, paths) {
		struct steps *steps = (*path)->data;

		if (!steps || !steps->pair)
			continue;
		*vector_push(steps) =
			(struct step){ .ns = steps->ns, .from = (*path)->last, .node = steps->node };
		steps->pair->steps[side] = steps;
	}
}

struct difference {
	const struct pair *pair;
	u64 index;
	const struct step *steps[SIDES];
};

static const struct step no_thread = { .ns = NEVER };

static struct difference difference_of(const struct pair *pair)
{
	struct difference found = { .pair = pair };

	for (;; found.index++) {
		for (int side = BEFORE; side < SIDES; side++)
			found.steps[side] = pair->steps[side] ? &pair->steps[side]->at[found.index] :
								&no_thread;
		if (found.steps[BEFORE]->place != found.steps[AFTER]->place ||
		    !found.steps[BEFORE]->place)
			return found;
	}
}

static void print_place(const struct block *block, u64 into)
{
	struct source_line at = binary_source(block->binary, block->offset + into).at;
	char *name = printable(basename(at.file ?: block->binary->name));

	if (at.file)
		printf("%s (%s:%u)", function_label(block->function), name, at.line);
	else
		printf("%s (%s+0x%llx)", function_label(block->function), name, block->offset + into);
	free(name);
}

static void print_callers(const struct node *node)
{
	for (int i = 0; node && node->depth > 2 && i <= MAX_CALLERS; i++) {
		node = node_caller(node);
		printf("  called by %s\n", i < MAX_CALLERS ? function_label(node->function) : "...");
	}
}

static const char *how_text(const struct step *step)
{
	if (!step->to)
		return step == &no_thread ? "had no such thread" : "ended";
	if (!step->from)
		return "began in ";
	if (step->from->end == BLOCK_CONDITIONAL)
		return step->taken ? "jumped to " : "fell through to ";
	if (step->from->end == BLOCK_INDIRECT_JUMP && step->from->function == step->to->function)
		return "jumped to ";
	return "went on to ";
}

static void print_difference(const struct input runs[SIDES], const struct difference *found)
{
	const struct step *a = found->steps[BEFORE], *b = found->steps[AFTER];
	u64 same = found->pair->first * CHUNK + found->index;
	int width = max_u64(strlen(runs[BEFORE].name), strlen(runs[AFTER].name));

	if (a->to && b->to && strcmp(binary_build(a->to->binary), binary_build(b->to->binary)) &&
	    ((!same && !strcmp(found->pair->name, "1")) ||
	     !strcmp(basename(a->to->binary->name), basename(b->to->binary->name))))
		die("%s and %s are different builds, and --first needs one; compare without it",
		    printable(a->to->binary->name), printable(b->to->binary->name));

	printf("The runs first differ in thread %s, after %s branches that are the same%s",
	       found->pair->name, count_text(same - !!same).s, a->from ? ", in\n  " : ".\n");
	if (a->from) {
		print_place(a->from, block_last(a->from));
		putchar('\n');
		print_callers(a->node);
	}
	for (int side = BEFORE; side < SIDES; side++) {
		const struct step *step = found->steps[side];

		printf("%-*s %s", width, runs[side].name, how_text(step));
		if (step->to)
			print_place(step->to, 0);
		putchar('\n');
	}
}

/* Unless @everywhere, the branches in the C library do not count. */
static void open_recordings(struct input runs[SIDES])
{
	for (int side = BEFORE; side < SIDES; side++) {
		input_open(&runs[side]);
		if (!runs[side].recording)
			die("%s is a profile, which has no branches; --first needs files from 'softpt record'",
			    runs[side].name);
	}
}

/* The second pass stops early, so it is the first that leaves its profiles in @runs. */
void find_first_difference(struct input runs[SIDES], bool everywhere)
{
	struct both_runs both = {};
	struct difference first = {};
	struct input again[SIDES];
	u64 suspects;

	open_recordings(runs);
	for (int side = BEFORE; side < SIDES; side++)
		paths_observe(&both.passes[side].paths, runs[side].recording, hash_step, everywhere);
	runs_replay(runs);
	suspects = choose_suspects(&both);
	if (!suspects) {
		printf("The runs took the same branches%s.\n",
		       everywhere ? "" : ", outside the C library (see --all)");
		return;
	}

	memcpy(again, runs, sizeof(again));
	open_recordings(again);
	for (int side = BEFORE; side < SIDES; side++) {
		both.passes[side] = (struct pass){ .pairs_by_name = &both.by_name,
						   .suspects = suspects };
		paths_observe(&both.passes[side].paths, again[side].recording, keep_step, everywhere);
	}
	runs_replay(again);
	for (int side = BEFORE; side < SIDES; side++)
		end_steps(&both.passes[side].paths, side);
	vector_each(pair, &both.pairs) {
		struct difference found = difference_of(*pair);

		if ((*pair)->suspect &&
		    (!first.pair || found.steps[BEFORE]->ns < first.steps[BEFORE]->ns))
			first = found;
	}
	print_difference(runs, &first);
}
