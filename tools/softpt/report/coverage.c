// SPDX-License-Identifier: GPL-2.0
#include <gelf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "coverage.h"
#include "decode/block.h"

struct walk {
	struct facts *facts;
	const struct executed_file *file;
	bool (*wanted)(const char *path);
	const u8 *code;
	size_t size;
	int bits;
	DECLARE_VECTOR(struct fact, branches);
};

/* DWARF leaves out the mangled names of C++'s static functions; overloads need them. */
static const char *symbol_of(const struct walk *walk, const struct scope *scope, u64 offset)
{
	const char *symbol = binary_part(walk->file->binary, offset)->function->symbol;

	if (!scope)
		return symbol;
	return !scope->outer && !strncmp(symbol, "_Z", 2) && strncmp(scope->symbol, "_Z", 2) ?
	       symbol : scope->symbol;
}

/* Returns the index of its fact.  As in gcov, the line that names a function counts its calls. */
static size_t add_function(struct walk *walk, const struct scope *scope, struct source_line at,
			   u64 entry)
{
	struct fact fact = {
		.at = at,
		.runs = executed_at(walk->file, entry).runs,
		.symbol = symbol_of(walk, scope, entry),
		.kind = FACT_LINE,
		.statement = true,
	};

	if (scope) {
		fact.copy = scope;
		*vector_push(walk->facts) = fact;
	}
	fact.kind = FACT_FUNCTION;
	*vector_push(walk->facts) = fact;
	return walk->facts->len - 1;
}

/* A scope's @data is one more than the index of its fact. */
static void add_scopes(struct walk *walk, struct scope *scope)
{
	for (; scope; scope = scope->outer)
		if (!scope->data && scope->declared.file && walk->wanted(scope->declared.file))
			scope->data = (void *)(add_function(walk, scope, scope->declared,
							    scope->entry) + 1);
}

static void set_calls(struct fact *function, u64 calls)
{
	function->runs = calls;
	function[-1].runs = calls;
}

/* Clang does not say where an inlined copy is entered, but one whose statement ran has been. */
static void prove_entered(struct walk *walk, const struct scope *scope, u64 runs)
{
	struct fact *function = scope->data ? &walk->facts->at[(uintptr_t)scope->data - 1] : NULL;

	if (function && scope->outer && !function->runs)
		set_calls(function, runs);
}

/* A loop can go back to a function's first instruction, which is no call. */
static void discount_loop(struct walk *walk, const struct scope *scope, u64 target, u64 jumps)
{
	for (; scope; scope = scope->outer) {
		if (scope->data && scope->entry == target) {
			struct fact *function = &walk->facts->at[(uintptr_t)scope->data - 1];

			set_calls(function, function->runs - min_u64(function->runs, jumps));
		}
	}
}

static void add_branches(struct walk *walk, const struct source_row *row)
{
	u64 end = min_u64(row->offset + row->size, walk->size);

	for (u64 offset = row->offset; offset < end;) {
		union draft draft = { .block.bits = walk->bits };
		const struct block *one = &draft.block;
		const struct scope *scope;
		struct executed ran;

		if (!block_append(&draft.block, walk->code + offset, walk->size - offset))
			return;
		offset += one->size;
		if (one->end != BLOCK_CONDITIONAL && one->end != BLOCK_JUMP)
			continue;
		ran = executed_at(walk->file, offset - one->size);
		scope = binary_source(walk->file->binary, offset - one->size).scope;
		if (one->displacement < 0)
			discount_loop(walk, scope, offset + one->displacement,
				      one->end == BLOCK_JUMP ? ran.runs : ran.taken);
		if (one->end == BLOCK_CONDITIONAL)
			*vector_push(&walk->branches) = (struct fact){
				.at = row->at,
				.kind = FACT_BRANCH,
				.runs = ran.runs,
				.taken = ran.taken,
				.symbol = symbol_of(walk, NULL, offset - one->size),
				.ordinal = walk->branches.len,
			};
	}
}

static void add_row(const struct source_row *row, void *context)
{
	struct walk *walk = context;
	const struct part *part;
	struct scope *scope;
	u64 runs;

	if (!walk->wanted(row->at.file))
		return;
	part = binary_part(walk->file->binary, row->offset);
	scope = binary_source(walk->file->binary, row->offset).scope;
	runs = executed_at(walk->file, row->offset).runs;
	add_scopes(walk, scope);
	if (scope && row->size && row->statement)
		prove_entered(walk, scope, runs);
	if (!scope && row->size && part->entry && part->offset == row->offset)
		add_function(walk, NULL, row->at, row->offset);
	*vector_push(walk->facts) = (struct fact){
		.at = row->at,
		.kind = FACT_LINE,
		.runs = runs,
		.copy = !row->size ? NULL : scope ? (void *)scope : part,
		.statement = row->statement,
	};
	add_branches(walk, row);
}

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

/* Adds what @file has of the source files that are @wanted.  This takes the scopes' @data. */
void coverage_add(struct facts *facts, const struct executed_file *file,
		  bool (*wanted)(const char *path))
{
	struct elf_file *elf = binary_file(file->binary);
	struct walk walk = { .facts = facts, .file = file, .wanted = wanted };
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf->elf, &header))
		return;
	walk.code = (const u8 *)elf_rawfile(elf->elf, &walk.size);
	walk.bits = header.e_machine == EM_386 ? 32 : 64;
	source_each_row(elf, add_row, &walk);

	/* Numbered so, the branches of an object that is linked into several programs add up. */
	vector_sort(&walk.branches, compare_facts);
	vector_each(branch, &walk.branches) {
		bool first = branch == walk.branches.at || compare_subjects(branch - 1, branch);

		branch->ordinal = first ? 0 : branch[-1].ordinal + 1;
		*vector_push(facts) = *branch;
	}
	free(walk.branches.at);
}

/*
 * In one function a line has run as often as its busiest row: that of a loop's condition, say.
 * The optimiser moves instructions out of their branches, so a line that has statements has run
 * only if one of those was reached.
 */
static u64 line_runs(const struct fact *row, const struct fact *end)
{
	bool has_statement = false, reached = false;
	u64 sum = 0, busiest = 0, without_code = 0;

	for (; row < end; row++) {
		has_statement |= row->statement;
		reached |= row->statement && row->runs;
		busiest = max_u64(busiest, row->runs);
		if (row + 1 < end && row[1].copy == row->copy)
			continue;
		*(row->copy ? &sum : &without_code) += busiest;
		busiest = 0;
	}
	return has_statement && !reached ? 0 : max_u64(sum, without_code);
}

/* Leaves one fact for each line, function and branch, sorted by file, kind and line. */
void coverage_merge(struct facts *facts)
{
	size_t kept = 0;

	vector_sort(facts, compare_facts);
	for (size_t first = 0, end; first < facts->len; first = end) {
		struct fact sum = facts->at[first];

		for (end = first + 1; end < facts->len; end++) {
			const struct fact *next = &facts->at[end];

			if (compare_subjects(&sum, next) || sum.ordinal != next->ordinal)
				break;
			sum.runs += next->runs;
			sum.taken += next->taken;
		}
		if (sum.kind == FACT_LINE)
			sum.runs = line_runs(&facts->at[first], &facts->at[end]);
		facts->at[kept++] = sum;
	}
	facts->len = kept;
}
