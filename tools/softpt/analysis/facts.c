// SPDX-License-Identifier: GPL-2.0
#include <stdint.h>
#include <stdlib.h>

#include "elf/names.h"
#include "facts.h"

/* The facts of one source file, by kind.  Each kind ends where the next begins. */
struct file_facts {
	struct fact *functions, *branches, *lines, *end;
};

/* Facts that are equal in this are to be added up. */
static int compare_subjects(const struct fact *a, const struct fact *b)
{
	if (a->at.file != b->at.file)
		return strcmp(a->at.file, b->at.file);
	return compare_u64(a->kind, b->kind) ?: compare_u64(a->at.line, b->at.line) ?:
	       a->kind == FACT_LINE ? 0 : strcmp(a->symbol, b->symbol);
}

static int compare_facts(const void *left, const void *right)
{
	const struct fact *a = left, *b = right;

	return compare_subjects(a, b) ?: compare_u64(a->ordinal, b->ordinal) ?:
	       compare_u64((uintptr_t)a->copy, (uintptr_t)b->copy);
}

/* Those of one binary.  Numbered so, those of an object that is in several programs add up. */
void facts_add_branches(struct facts *facts, struct facts *branches)
{
	vector_sort(branches, compare_facts);
	vector_each(branch, branches) {
		bool first = branch == branches->at || compare_subjects(branch - 1, branch);

		branch->ordinal = first ? 0 : branch[-1].ordinal + 1;
		*vector_push(facts) = *branch;
	}
}

/* Empty at the end of @facts. */
static struct file_facts file_from(const struct facts *facts, struct fact *first)
{
	const struct fact *end = facts->at + facts->len;
	struct fact *bounds[3], *fact = first;

	for (enum fact_kind kind = FACT_FUNCTION; kind <= FACT_LINE; kind++) {
		while (fact < end && fact->at.file == first->at.file && fact->kind == kind)
			fact++;
		bounds[kind] = fact;
	}
	return (struct file_facts){ first, bounds[0], bounds[1], bounds[2] };
}

static struct fact *end_of_line(struct fact *fact, const struct fact *end)
{
	u32 line = fact->at.line;

	while (fact < end && fact->at.line == line)
		fact++;
	return fact;
}

static bool is_mangled(const struct fact *function)
{
	return starts(function->symbol, "_Z");
}

/* DWARF gives the inlined copies of a static C++ function only its plain name. */
static void mangle_plain_names(struct file_facts file)
{
	for (struct fact *first = file.functions, *end; first < file.branches; first = end) {
		end = end_of_line(first, file.branches);
		for (struct fact *other = first; other < end; other++) {
			if (!is_mangled(other) || !other->scope || other->scope->outer)
				continue;
			for (struct fact *plain = first; plain < end; plain++)
				if (!strcmp(plain->symbol, other->scope->name))
					plain->symbol = other->symbol;
		}
	}
}

static bool is_copied(const struct scope *scope)
{
	return scope && scope->copied && scope->compilation->optimiser != OPTIMISER_NONE;
}

/* If no instruction is left of any inlined copy, Clang does not say that there was one. */
static bool may_leave_no_trace(const struct scope *scope)
{
	return scope && scope->compilation->optimiser == OPTIMISER_CLANG && scope->compilation->ran;
}

static bool copy_has_row(const struct scope *copy, const struct fact *row, const struct fact *end)
{
	for (; row < end; row++) {
		const struct scope *scope = row->scope;

		while (scope && scope != copy)
			scope = scope->outer;
		if (row->statement && (scope || row->shared))
			return true;
	}
	return false;
}

/*
 * In a copy that is made for one caller, a line may come to nothing and leave no row.  So may the
 * whole copy.  Then the rows in other copies do not show that the line or function never ran.
 */
static void doubt_copied_functions(struct file_facts file)
{
	struct fact *row = file.lines;

	for (struct fact *first = file.functions, *end; first < file.branches; first = end) {
		bool copied = false, traceless = false, called = false;

		end = end_of_line(first, file.branches);
		for (const struct fact *copy = first; copy < end; copy++) {
			copied |= is_copied(copy->scope);
			traceless |= may_leave_no_trace(copy->scope);
			called |= copy->runs;
		}
		for (struct fact *copy = first; copy < end; copy++)
			copy->incomplete = (copied || traceless) && !called;
		while (row < file.end && (end == file.branches || row->at.line < end->at.line)) {
			struct fact *next = end_of_line(row, file.end);
			bool lacking = copied && !called;

			for (const struct fact *copy = first; copy < end && !lacking; copy++)
				lacking = copy->runs && is_copied(copy->scope) &&
					  (copy->scope->outer || copy->cloned) &&
					  !copy_has_row(copy->scope, row, next);
			row->incomplete = lacking && row->at.line >= first->at.line;
			row = next;
		}
	}
}

/* GCC keeps the start of each statement in its place.  Others mark whatever row comes first. */
static bool marks_statements(const struct scope *scope)
{
	return scope && scope->compilation->optimiser == OPTIMISER_GCC;
}

/*
 * In one function a line has run as often as its busiest row: that of a loop's condition, say.
 * The optimiser moves instructions out of their branches, so a line that has statements has run
 * only if one of those was reached.
 */
static struct fact sum_of_rows(const struct fact *row, const struct fact *end)
{
	bool has_statement = false, reached = false, perhaps = false;
	u64 with_code = 0, busiest = 0, without_code = 0;
	struct fact sum = *row;

	for (sum.unknown = false; row < end; row++) {
		sum.unknown |= row->unknown;
		if (!row->unknown) {
			has_statement |= row->statement;
			sum.unknown |= row->merged || (row->runs && !marks_statements(row->scope));
			if (row->statement && row->runs && !row->merged)
				*(row->doubtful ? &perhaps : &reached) = true;
			busiest = max_u64(busiest, row->runs);
		}
		if (row + 1 < end && row[1].copy == row->copy)
			continue;
		*(row->copy ? &with_code : &without_code) += busiest;
		busiest = 0;
	}
	reached |= perhaps && with_code;
	sum.runs = reached ? max_u64(with_code, without_code) : 0;
	sum.unknown |= sum.incomplete || perhaps || !has_statement;
	sum.unknown &= !reached;
	sum.statement = has_statement;
	return sum;
}

static struct fact sum_of(const struct fact *first, const struct fact *end)
{
	struct fact sum = *first;

	if (first->kind == FACT_LINE)
		return sum_of_rows(first, end);
	sum.runs = 0;
	sum.taken = 0;
	for (; first < end; first++) {
		sum.runs += first->unknown ? 0 : first->runs;
		sum.taken += first->taken;
		sum.unknown |= first->unknown || first->incomplete;
	}
	sum.unknown &= !sum.runs;
	return sum;
}

static void add_up(struct facts *facts)
{
	size_t kept = 0;

	for (size_t first = 0, end; first < facts->len; first = end) {
		const struct fact *fact = &facts->at[first];

		for (end = first + 1; end < facts->len; end++)
			if (compare_subjects(fact, &facts->at[end]) ||
			    fact->ordinal != facts->at[end].ordinal)
				break;
		facts->at[kept++] = sum_of(fact, &facts->at[end]);
	}
	facts->len = kept;
}

/*
 * A function with no calls has run all the same if a line of it has.  But the file gives no ends,
 * so lcov 2 takes every line up to the next function for its own, and refuses such a function
 * even if the line is of another around it.  Either way it has to go.
 */
static void reconcile_functions(struct file_facts file)
{
	const struct fact *line = file.end;
	bool line_ran = false;

	for (struct fact *end = file.branches, *first; end > file.functions; end = first) {
		bool called = false, listed = false;

		for (first = end; first > file.functions && first[-1].at.line == end[-1].at.line;)
			called |= (--first)->runs;
		while (line > file.lines && line[-1].at.line >= first->at.line)
			line_ran |= (--line)->runs;
		for (struct fact *function = first; function < end; function++) {
			function->unknown |= called != line_ran;
			listed |= !function->unknown;
		}
		line_ran &= !listed;
	}
}

/* Branches go with their line, or lcov 2 refuses them. */
static void reconcile_branches(struct file_facts file)
{
	const struct fact *line = file.lines;

	for (struct fact *branch = file.branches, *end; branch < file.lines;) {
		bool evaluated = false;

		end = end_of_line(branch, file.lines);
		while (line->at.line < branch->at.line)
			line++;
		for (const struct fact *other = branch; other < end; other++)
			evaluated |= other->runs;
		for (; branch < end; branch++)
			branch->unknown = line->unknown || evaluated != !!line->runs;
	}
}

/* lcov knows a function by its name, and lambdas that exist only inlined are all operator(). */
static void make_names_unique(struct file_facts file)
{
	for (struct fact *first = file.functions; first < file.branches; first++) {
		const char *symbol = first->symbol;
		bool shared = false;

		for (struct fact *other = first + 1; other < file.branches && !shared; other++)
			shared = other->symbol == symbol;
		for (struct fact *other = first; shared && other < file.branches; other++)
			if (other->symbol == symbol)
				other->symbol = format("%s.%u", symbol, other->at.line);
	}
}

/*
 * Leaves one fact for each line, function and branch, sorted by file, kind and line, except for
 * those that the code does not tell about.  Returns how many lines are among these.
 */
u64 facts_merge(struct facts *facts)
{
	struct file_facts file;
	size_t kept = 0;
	u64 unknown = 0;

	vector_sort(facts, compare_facts);
	for (file = file_from(facts, facts->at); file.end > file.functions;
	     file = file_from(facts, file.end)) {
		mangle_plain_names(file);
		sort(file.functions, file.branches - file.functions, sizeof(struct fact),
		     compare_facts);
		doubt_copied_functions(file);
	}
	add_up(facts);
	for (file = file_from(facts, facts->at); file.end > file.functions;
	     file = file_from(facts, file.end)) {
		reconcile_functions(file);
		reconcile_branches(file);
		make_names_unique(file);
	}
	vector_each(fact, facts) {
		unknown += fact->unknown && fact->kind == FACT_LINE && fact->statement;
		if (!fact->unknown)
			facts->at[kept++] = *fact;
	}
	facts->len = kept;
	return unknown;
}
