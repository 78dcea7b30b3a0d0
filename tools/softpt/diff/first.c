// SPDX-License-Identifier: GPL-2.0
/*
 * Where two runs first took different branches.  Threads take turns differently in each, so their
 * steps cannot be compared as they come, and are too many to keep.  One pass sums up each stretch
 * of steps in a hash, and a second lists the steps of the first stretches that differ.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"
#include "run.h"
#include "util/message.h"
#include "util/text.h"

#define STRETCH		4096
#define MAX_CALLERS	12
#define NEVER		(~0ULL)

struct stretch {
	u64 hash, start_ns;
};

struct stretches {
	struct stretch *at;
	size_t len, room;
};

/* What the children say of a step.  After a thread's last one comes one whose @place is 0. */
struct step {
	u64 place, ns;
	char *from, *how, *to, *callers;
	char *file, *build;		/* of where it went */
};

/* A thread, in both runs. */
struct pair {
	char *name;
	struct stretches stretches[SIDES];
	u64 first;			/* the stretch that differs, or NEVER */
	bool suspect;			/* it may hold the first difference of all */
	DECLARE_VECTOR(struct step, steps)[SIDES];
};

/* A step of the second pass, as the child notes it. */
struct note {
	u64 place, ns;
	struct block *from, *to;
	bool taken;
	struct node *node;
};

struct notes {
	struct note *at;
	size_t len, room;
	struct pair *pair;
	struct node *node;		/* where the thread's last step took it */
	u64 ns;
};

static DECLARE_VECTOR(struct pair *, pairs);
static struct paths *paths;
static bool compare_all;
static u64 suspects;

static int compare_pairs(const void *a, const void *b)
{
	return strcmp(((const struct pair *)a)->name, ((const struct pair *)b)->name);
}

static struct pair *pair_named(char *name)
{
	static void *by_name;
	struct pair *pair = zalloc(sizeof(*pair)), **found;

	pair->name = name;
	found = must(tsearch(pair, &by_name, compare_pairs));
	if (*found == pair)
		*vector_push(&pairs) = pair;
	else
		free(pair);
	return *found;
}

static void hash_step(struct thread *thread, struct path *path, struct block *to, u64 place)
{
	struct stretches *stretches = path->data ?: zalloc(sizeof(*stretches));
	u64 *hash;

	path->data = stretches;
	if (path->steps % STRETCH == 0)
		*vector_push(stretches) = (struct stretch){ 0, thread->ns };
	hash = &stretches->at[stretches->len - 1].hash;
	*hash = (*hash ^ *hash >> 29 ^ place) * 0x9e3779b97f4a7c15;
}

static void begin_hashes(enum side side)
{
	paths = paths_observe(hash_step, compare_all);
}

static void send_hashes(FILE *file)
{
	vector_each(path, paths) {
		const struct stretches *stretches = (*path)->data;

		if (!stretches)
			continue;
		send_text(file, (*path)->name);
		send_number(file, stretches->len);
		vector_each(stretch, stretches) {
			send_number(file, stretch->hash);
			send_number(file, stretch->start_ns);
		}
	}
	send_text(file, "");
}

static void receive_hashes(FILE *file, enum side side)
{
	for (char *name; *(name = receive_text(file));) {
		struct stretches *stretches = &pair_named(name)->stretches[side];

		for (u64 left = receive_number(file); left; left--) {
			struct stretch *stretch = vector_push(stretches);

			stretch->hash = receive_number(file);
			stretch->start_ns = receive_number(file);
		}
	}
}

static u64 first_unlike(const struct stretches *a, const struct stretches *b)
{
	u64 i = 0;

	while (i < a->len && i < b->len && a->at[i].hash == b->at[i].hash)
		i++;
	return i == a->len && i == b->len ? NEVER : i;
}

/* The first run's clock decides which thread was first. */
static void choose_suspects(void)
{
	u64 earliest_end = NEVER;

	vector_each(entry, &pairs) {
		struct pair *pair = *entry;
		const struct stretches *own = &pair->stretches[BEFORE];

		pair->first = first_unlike(own, &pair->stretches[AFTER]);
		if (pair->first != NEVER && pair->first + 1 < own->len)
			earliest_end = min_u64(earliest_end, own->at[pair->first + 1].start_ns);
	}
	vector_each(entry, &pairs) {
		struct pair *pair = *entry;
		const struct stretches *own = &pair->stretches[BEFORE];

		pair->suspect = pair->first != NEVER && (pair->first >= own->len ||
							 own->at[pair->first].start_ns <= earliest_end);
		suspects += pair->suspect;
	}
}

static void note_step(struct thread *thread, struct path *path, struct block *to, u64 place)
{
	struct notes *notes = path->data;

	if (!notes) {
		notes = zalloc(sizeof(*notes));
		notes->pair = pair_named(path->name);
		path->data = notes;
	}
	if (notes->pair->suspect && path->steps / STRETCH == notes->pair->first) {
		*vector_push(notes) =
			(struct note){ place, thread->ns, path->last, to, path->taken, notes->node };
		if (notes->len == STRETCH && !--suspects)
			model_stop();
	}
	notes->node = stack_node(&thread->stack);
	notes->ns = thread->ns;
}

static void begin_steps(enum side side)
{
	paths = paths_observe(note_step, compare_all);
}

static void send_place(FILE *file, const struct block *block, u64 into)
{
	struct source_line at = binary_source(block->binary, block->offset + into).at;
	char *name = printable(basename(at.file ?: block->binary->name));

	if (at.file)
		fprintf(file, "%s (%s:%u)", function_label(block->function), name, at.line);
	else
		fprintf(file, "%s (%s+0x%llx)", function_label(block->function), name,
			block->offset + into);
	send_text(file, "");
	free(name);
}

static void send_callers(FILE *file, const struct node *node)
{
	for (int i = 0; node && node->depth > 2 && i <= MAX_CALLERS; i++) {
		node = node->parent;
		fprintf(file, "  called by %s\n",
			i < MAX_CALLERS ? function_label(node->function) : "...");
	}
	send_text(file, "");
}

static const char *how_text(const struct note *note)
{
	if (!note->from)
		return "began in";
	if (note->from->end == BLOCK_CONDITIONAL)
		return note->taken ? "jumped to" : "fell through to";
	if (note->from->end == BLOCK_INDIRECT_JUMP && note->from->function == note->to->function)
		return "jumped to";
	return "went on to";
}

static void send_note(FILE *file, const struct note *note)
{
	char *build = note->to ? build_of(note->to->binary) : NULL;

	send_number(file, note->place);
	send_number(file, note->ns);
	if (note->from)
		send_place(file, note->from, block_last(note->from));
	else
		send_text(file, "");
	send_text(file, note->to ? how_text(note) : "ended");
	if (note->to)
		send_place(file, note->to, 0);
	else
		send_text(file, "");
	send_callers(file, note->node);
	send_text(file, note->to ? note->to->binary->name : "");
	send_text(file, build ?: "");
	free(build);
}

static void send_steps(FILE *file)
{
	vector_each(path, paths) {
		const struct notes *notes = (*path)->data;

		if (!notes || !notes->pair->suspect)
			continue;
		send_text(file, (*path)->name);
		vector_each(note, notes)
			send_note(file, note);
		send_note(file, &(struct note){
			.ns = notes->ns, .from = (*path)->last, .node = notes->node });
	}
	send_text(file, "");
}

static void receive_steps(FILE *file, enum side side)
{
	for (char *name; *(name = receive_text(file));) {
		struct pair *pair = pair_named(name);
		struct step *step;

		do {
			step = vector_push(&pair->steps[side]);
			step->place = receive_number(file);
			step->ns = receive_number(file);
			step->from = receive_text(file);
			step->how = receive_text(file);
			step->to = receive_text(file);
			step->callers = receive_text(file);
			step->file = receive_text(file);
			step->build = receive_text(file);
		} while (step->place);
	}
}

struct difference {
	const struct pair *pair;
	u64 index;
	const struct step *steps[SIDES];
};

static struct difference difference_of(const struct pair *pair)
{
	static const struct step absent = {
		0, NEVER, "", "had no such thread", "", "", "", ""
	};
	struct difference found = { .pair = pair };

	for (;; found.index++) {
		for (int side = BEFORE; side < SIDES; side++)
			found.steps[side] = pair->steps[side].len ?
					    &pair->steps[side].at[found.index] : &absent;
		if (found.steps[BEFORE]->place != found.steps[AFTER]->place ||
		    !found.steps[BEFORE]->place)
			return found;
	}
}

static void print_difference(const struct diff_run runs[SIDES], const struct difference *found)
{
	const struct step *a = found->steps[BEFORE], *b = found->steps[AFTER];
	u64 same = found->pair->first * STRETCH + found->index;
	int width = max_u64(strlen(runs[BEFORE].name), strlen(runs[AFTER].name));

	if (a->place && b->place && strcmp(a->build, b->build) &&
	    ((!same && !strcmp(found->pair->name, "1")) ||
	     !strcmp(basename(a->file), basename(b->file))))
		die("%s and %s are different builds, and --first needs one; compare without it",
		    printable(a->file), printable(b->file));

	printf("The runs part in thread %s, after %s branches that are the same",
	       found->pair->name, count_text(same - !!same).s);
	if (*a->from)
		printf(", in\n  %s\n%s", a->from, a->callers);
	else
		puts(".");
	for (int side = BEFORE; side < SIDES; side++) {
		const struct step *step = found->steps[side];

		printf("%-*s %s%s%s\n", width, runs[side].name, step->how, *step->to ? " " : "",
		       step->to);
	}
}

/* Unless @everywhere, the branches in the C library do not count. */
void find_first_difference(struct diff_run runs[SIDES], bool everywhere)
{
	struct difference first = {};

	compare_all = everywhere;
	runs_ask(runs, &(struct question){ begin_hashes, send_hashes });
	for (int side = BEFORE; side < SIDES; side++)
		receive_hashes(runs[side].answer, side);
	choose_suspects();
	if (!suspects) {
		printf("The runs took the same branches%s.\n",
		       everywhere ? "" : ", outside the C library (see --all)");
		return;
	}

	runs_ask(runs, &(struct question){ begin_steps, send_steps });
	for (int side = BEFORE; side < SIDES; side++)
		receive_steps(runs[side].answer, side);
	vector_each(pair, &pairs) {
		struct difference found = difference_of(*pair);

		if ((*pair)->suspect &&
		    (!first.pair || found.steps[BEFORE]->ns < first.steps[BEFORE]->ns))
			first = found;
	}
	print_difference(runs, &first);
}
