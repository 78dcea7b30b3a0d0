// SPDX-License-Identifier: GPL-2.0
/* The change in each function's own instructions and calls.  Names match them across a rebuild. */
#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"
#include "util/text.h"

#define ROW "%14s %14s %14s %12s %11s %11s  %s\n"

struct row {
	char *key, *label;
	u64 self[SIDES], calls[SIDES];
	u64 total[SIDES];	/* callees included */
};

/* One run's function.  Code with no name is known by its offset, but only within one build. */
struct sighting {
	enum side side;
	struct functions *functions;
	char *symbol;
	const char *build, *file;
	u64 self, calls, total;
};

static DECLARE_VECTOR(struct row *, rows);
static DECLARE_VECTOR(struct sighting, sightings);
static void *builds[SIDES];

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void list_sightings(struct functions *functions, enum side side)
{
	vector_each(entry, functions) {
		const struct function *function = *entry;

		if (!function->total && !function->calls)
			continue;
		*vector_push(&sightings) = (struct sighting){
			.side = side,
			.functions = functions,
			.symbol = must(strdup(function->symbol)),
			.build = function->build ?: "",
			.file = function->object && function->unnamed ?
				basename(function->object) : "",
			.self = function->self[INSTRUCTIONS],
			.calls = function->calls,
			.total = function->total,
		};
		must(tsearch(function->build ?: "", &builds[side], compare_texts));
	}
}

/* The optimiser's copies of a function come and go, and their numbers change. */
static void drop_clone_marks(char *symbol)
{
	static const char *const marks[] = {
		".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized."
	};

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		size_t len = strlen(marks[i]);

		for (char *mark; (mark = strstr(symbol, marks[i])) && isdigit((u8)mark[len]);) {
			const char *rest = mark + len + strspn(mark + len, "0123456789");

			memmove(mark, rest, strlen(rest) + 1);
		}
	}
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct row *)a)->key, ((const struct row *)b)->key);
}

/* Returns whether it had to go in with the rest of its file. */
static bool add_sighting(struct sighting *seen)
{
	static void *by_key;
	bool moved = *seen->file && !tfind(seen->build, &builds[!seen->side], compare_texts);
	struct row *row = zalloc(sizeof(*row)), **found;

	if (moved) {
		row->key = format("%s+?", seen->file);
		row->label = printable(row->key);
	} else if (*seen->file) {
		row->key = format("%s%s", seen->build, strrchr(seen->symbol, '+'));
		row->label = printable(seen->symbol);
	} else {
		/* The full name lacks the hash in a Rust symbol, which a rebuild changes. */
		drop_clone_marks(seen->symbol);
		row->key = symbol_name(seen->symbol, NAME_FULL);
		row->label = format("%s", function_label(function_named(seen->functions,
									seen->symbol, SIZE_MAX)));
	}
	found = must(tsearch(row, &by_key, compare_keys));
	if (*found == row) {
		*vector_push(&rows) = row;
	} else {
		free(row->key);
		free(row->label);
		free(row);
	}
	(*found)->self[seen->side] += seen->self;
	(*found)->calls[seen->side] += seen->calls;
	/* Functions that share a row may call each other, so their totals do not add up. */
	(*found)->total[seen->side] = max_u64((*found)->total[seen->side], seen->total);
	return moved;
}

static u64 distance(const u64 counts[SIDES])
{
	return max_u64(counts[BEFORE], counts[AFTER]) - min_u64(counts[BEFORE], counts[AFTER]);
}

static int largest_first(const void *left, const void *right)
{
	const struct row *a = *(struct row **)left, *b = *(struct row **)right;

	return compare_u64(distance(b->self), distance(a->self)) ?:
	       compare_u64(distance(b->calls), distance(a->calls)) ?: compare_keys(a, b);
}

static struct text change_text(const u64 counts[SIDES])
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%s%.30s", counts[AFTER] > counts[BEFORE] ? "+" :
		 counts[AFTER] < counts[BEFORE] ? "-" : "", count_text(distance(counts)).s);
	return text;
}

static void print_row(const struct row *row)
{
	printf(ROW, change_text(row->self).s, count_text(row->self[BEFORE]).s,
	       count_text(row->self[AFTER]).s, change_text(row->calls).s,
	       count_text(row->calls[BEFORE]).s, count_text(row->calls[AFTER]).s, row->label);
}

static double share_of(const struct row *row, const struct row *sum)
{
	return 100 * ((double)row->total[AFTER] - row->total[BEFORE]) /
	       ((double)sum->self[AFTER] - sum->self[BEFORE]);
}

/* A caller's total includes its callee's. */
static int innermost_first(const void *left, const void *right)
{
	const struct row *a = *(struct row **)left, *b = *(struct row **)right;

	return compare_u64(a->total[BEFORE] + a->total[AFTER],
			   b->total[BEFORE] + b->total[AFTER]) ?: compare_keys(a, b);
}

/* The function that does more work often runs few instructions itself, and malloc() the rest. */
static void print_culprits(const struct row *sum)
{
	const char *heading = "With their callees, these hold most of the change, innermost first:";

	vector_sort(&rows, innermost_first);
	vector_each(row, &rows) {
		if (!distance(sum->self) || share_of(*row, sum) < 50)
			continue;
		if (heading)
			printf("\n%s\n", heading);
		heading = NULL;
		printf("  %s (%s, %.0f%%)\n", (*row)->label, change_text((*row)->total).s,
		       share_of(*row, sum));
	}
}

/* Prints the table, and gives each run's instructions in @totals. */
void compare_functions(struct diff_run runs[SIDES], u64 totals[SIDES], bool full_names)
{
	struct row sum = {};
	bool any_moved = false;
	u64 same = 0;

	runs_open(runs, full_names);
	runs_replay(runs);
	for (int side = BEFORE; side < SIDES; side++)
		list_sightings(&runs[side].profile->functions, side);
	vector_each(seen, &sightings) {
		any_moved |= add_sighting(seen);
		sum.self[seen->side] += seen->self;
		sum.calls[seen->side] += seen->calls;
	}
	vector_sort(&rows, largest_first);

	printf(ROW, "Instructions", "Before", "After", "Calls", "Before", "After", "Function");
	vector_each(row, &rows) {
		if (distance((*row)->self) || distance((*row)->calls))
			print_row(*row);
		else
			same++;
	}
	sum.label = format("[total: %+.2f%%]", 100.0 * sum.self[AFTER] / sum.self[BEFORE] - 100);
	print_row(&sum);
	if (same)
		printf("(Unchanged, and not shown: %s function%s.)\n", count_text(same).s,
		       same > 1 ? "s" : "");
	if (any_moved)
		puts("(FILE+? is all code with no name in a file that changed; keep its symbols.)");
	print_culprits(&sum);
	memcpy(totals, sum.self, sizeof(sum.self));
}
