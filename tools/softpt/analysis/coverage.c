// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "coverage.h"
#include "joins.h"

struct walk {
	struct facts *facts;
	const struct executed_file *file;
	const char *(*choose)(struct binary *binary, const char *path);
	bool has_scopes;
	struct facts branches;

	struct joins joins;
	void *entries;			/* the scopes that are inlined, by entry and line */
	u64 entry;			/* of the symbol that the rows are in */
	size_t entry_facts;		/* where the facts about that place begin */
};

static struct source_line listed(const struct walk *walk, struct source_line at)
{
	at.file = at.file ? walk->choose(walk->file->binary, at.file) : NULL;
	return at;
}

static const char *symbol_at(const struct walk *walk, u64 offset)
{
	return binary_part(walk->file->binary, offset)->function->symbol;
}

/* Clones add up under one name.  It lasts for ever. */
static const char *origin_of(const struct walk *walk, const char *symbol)
{
	char *origin = symbol_origin(symbol);
	const struct function *function =
		function_named(walk->file->binary->image->functions, origin, SIZE_MAX);

	free(origin);
	return function->symbol;
}

/* DWARF leaves out the mangled names of C++'s static functions; overloads need them. */
static const char *symbol_of(const struct walk *walk, const struct scope *scope)
{
	const char *symbol = symbol_at(walk, scope->entry);

	return origin_of(walk,
			 !scope->outer && starts(symbol, "_Z") && !starts(scope->symbol, "_Z") ?
			 symbol : scope->symbol);
}

/* Whether it is entered from the start of its own function.  GCC may inline such a part again. */
static bool is_part(const struct walk *walk, const struct scope *scope)
{
	if (!scope->outer)
		return symbol_is_part(symbol_at(walk, scope->entry));
	return !strcmp(scope->symbol, scope->outer->symbol) && scope->declared.file &&
	       scope->called_at.file == scope->declared.file &&
	       scope->called_at.line == scope->declared.line;
}

/* Whether the code at @offset stands for several functions, and one of them has run. */
static bool is_ambiguous(const struct walk *walk, u64 offset, bool folded_by_linker)
{
	const struct part *part = binary_part(walk->file->binary, offset);

	return (folded_by_linker || part->folded) && executed_at(walk->file, part->offset).runs;
}

static bool has_symbol(const struct part *part, const char *symbol)
{
	const struct alias *alias = part->aliases;

	while (alias && strcmp(alias->function->symbol, symbol))
		alias = alias->next;
	return alias || !strcmp(part->function->symbol, symbol);
}

/* Of two identical functions GCC makes one an alias, whose DWARF stays and has no address. */
static void mark_folded_alias(const struct walk *walk, const struct scope *scope)
{
	struct part *part = binary_part(walk->file->binary, scope->entry);

	if (scope->outer || !part->aliases || scope->compilation->optimiser != OPTIMISER_GCC)
		return;
	vector_each(symbol, &scope->compilation->codeless)
		part->folded |= has_symbol(part, *symbol) && strcmp(*symbol, scope->symbol);
}

/* Adds a fact about the line and then one about the function.  As in gcov, both count calls. */
static void add_function(struct walk *walk, struct fact fact, u64 entry)
{
	fact.runs = executed_at(walk->file, entry).runs;
	fact.kind = FACT_LINE;
	fact.offset = 0;
	fact.statement = true;
	fact.unknown = is_ambiguous(walk, entry, binary_source(walk->file->binary, entry).folded);
	*vector_push(walk->facts) = fact;
	fact.kind = FACT_FUNCTION;
	*vector_push(walk->facts) = fact;
}

static int compare_entries(const void *left, const void *right)
{
	const struct scope *a = left, *b = right;

	return compare_u64(a->entry, b->entry) ?: compare_u64(a->declared.line, b->declared.line);
}

/* A scope's @data is one more than the index of its function's fact. */
static void add_scope(struct scope *scope, void *context)
{
	struct walk *walk = context;
	struct source_line at = scope->declared;

	scope->compilation->ran |= executed_at(walk->file, scope->entry).runs;
	if (scope->outer)
		must(tsearch(scope, &walk->entries, compare_entries));
	mark_folded_alias(walk, scope);
	/* Go did not always say where a function is declared. */
	if (!at.file && !scope->outer)
		at = binary_source(walk->file->binary, scope->entry).at;
	at = listed(walk, at);
	if (!at.file || is_part(walk, scope))
		return;
	add_function(walk, (struct fact){
		.at = at,
		.symbol = symbol_of(walk, scope),
		.copy = scope,
		.scope = scope,
		.cloned = strstr(symbol_at(walk, scope->entry), ".constprop."),
	}, scope->entry);
	scope->data = (void *)walk->facts->len;
}

static struct fact *function_of(const struct walk *walk, const struct scope *scope)
{
	return scope && scope->data ? &walk->facts->at[(uintptr_t)scope->data - 1] : NULL;
}

static void set_calls(struct fact *function, u64 calls)
{
	function->runs = calls;
	function[-1].runs = calls;
}

/* Clang does not say where an inlined copy is entered, but one whose statement ran has been. */
static void prove_entered(struct walk *walk, const struct scope *scope, u64 runs)
{
	struct fact *function = function_of(walk, scope);

	if (function && scope->outer && !function->runs)
		set_calls(function, runs);
}

/* A loop can go back to a function's first instruction, which is no call. */
static void discount_loop(struct walk *walk, const struct scope *scope, u64 target, u64 jumps)
{
	for (; scope; scope = scope->outer) {
		struct fact *function = function_of(walk, scope);

		if (function && scope->entry == target)
			set_calls(function, function->runs - min_u64(function->runs, jumps));
	}
}

/* Go starts a function again after its stack has grown, with a jump that has the first line. */
static void discount_restart(struct walk *walk, const struct source_row *row, u64 jumps)
{
	const struct fact *end = walk->facts->at + walk->facts->len;
	u64 entries = executed_at(walk->file, walk->entry).runs;

	for (struct fact *fact = walk->facts->at + walk->entry_facts;
	     fact < end && fact->at.line == row->at.line && fact->runs == entries; fact++)
		fact->runs -= min_u64(fact->runs, jumps);
}

static void add_branches(struct walk *walk, const struct source_row *row)
{
	union draft draft;
	const struct block *one = &draft.block;

	for (u64 offset = row->offset, end = offset + row->size;
	     offset < end && joins_decode(&walk->joins, offset, &draft); offset += one->size) {
		u64 target = offset + one->size + one->displacement;
		struct executed ran;

		if (one->end != BLOCK_CONDITIONAL && one->end != BLOCK_JUMP)
			continue;
		ran = executed_at(walk->file, offset);
		if (one->displacement < 0)
			discount_loop(walk, binary_source(walk->file->binary, offset).scope, target,
				      one->end == BLOCK_JUMP ? ran.runs : ran.taken);
		if (one->end == BLOCK_JUMP && target == walk->entry)
			discount_restart(walk, row, ran.runs);
		if (one->end == BLOCK_CONDITIONAL)
			*vector_push(&walk->branches) = (struct fact){
				.at = row->at,
				.kind = FACT_BRANCH,
				.runs = ran.runs,
				.taken = ran.taken,
				.symbol = symbol_at(walk, offset),
				.ordinal = walk->branches.len,
			};
	}
}

/* GCC marks an inlined copy's entry with a row.  DWARF lists one, though there may be several. */
static void add_other_entry(struct walk *walk, const struct source_row *row, struct scope *scope)
{
	struct scope key = { .entry = row->offset, .declared.line = row->at.line };
	struct fact *function;

	while (scope && (scope->declared.line != row->at.line ||
			 scope->declared.column != row->at.column))
		scope = scope->outer;
	function = function_of(walk, scope);
	if (function && scope->outer && scope->compilation->optimiser == OPTIMISER_GCC &&
	    function->at.file == row->at.file && !tfind(&key, &walk->entries, compare_entries))
		set_calls(function, function->runs + executed_at(walk->file, row->offset).runs);
}

static void add_row(struct walk *walk, const struct source_row *row)
{
	const struct part *part = binary_part(walk->file->binary, row->offset);
	struct scope *scope = binary_source(walk->file->binary, row->offset).scope;
	struct fact fact = {
		.at = row->at,
		.kind = FACT_LINE,
		.offset = row->offset,
		.runs = executed_at(walk->file, row->offset).runs,
		.copy = !row->size ? NULL : scope ? (void *)scope : part,
		.scope = scope,
		.shared = symbol_is_part(part->function->symbol),
		.statement = row->statement,
	};

	if (is_ambiguous(walk, row->offset, row->folded)) {
		fact.unknown = true;
		*vector_push(walk->facts) = fact;
		return;
	}
	/* A part's prologue has the line that counts the function's calls. */
	if (scope && scope->declared.line == row->at.line &&
	    scope->declared.column == row->at.column && is_part(walk, scope))
		fact.runs = 0;
	if (part->offset == row->offset && walk->entry != row->offset) {
		walk->entry = row->offset;
		walk->entry_facts = walk->facts->len;
		fact.symbol = origin_of(walk, part->function->symbol);
		if (!scope && part->entry && !fact.shared)
			add_function(walk, fact, row->offset);
	}
	if (row->statement && row->at.column)
		add_other_entry(walk, row, scope);
	if (row->size && row->statement)
		prove_entered(walk, scope, fact.runs);
	joins_add(&walk->joins, part);
	*vector_push(walk->facts) = fact;
	add_branches(walk, row);
}

static void visit_row(const struct source_row *found, void *context)
{
	struct walk *walk = context;
	struct source_row row = *found;

	row.at = listed(walk, row.at);
	if (row.at.file && !walk->has_scopes) {
		walk->has_scopes = true;
		source_each_scope(walk->file->binary->file, add_scope, walk);
	}
	if (row.at.file)
		add_row(walk, &row);
}

/* Where paths join, a row that has been reached may belong to one that was never taken. */
static void check_joins(struct walk *walk, size_t first)
{
	joins_finish(&walk->joins);
	for (struct fact *row = walk->facts->at + first; row < walk->facts->at + walk->facts->len;
	     row++) {
		if (!row->offset || !row->runs || !row->statement)
			continue;
		/* It may be the last of the path before, if it has no code. */
		row->doubtful = !row->copy && joins_never_fell_to(&walk->joins, row->offset);
		/* Of paths that end alike, GCC keeps one end with its lines. */
		row->merged = row->scope && row->scope->compilation->optimiser == OPTIMISER_GCC &&
			      joins_in_common_end(&walk->joins, row->offset);
	}
}

static void keep(void *scope)
{
}

/* Adds what @file has of the source files that are chosen.  This takes the scopes' @data. */
void coverage_add(struct facts *facts, const struct executed_file *file,
		  const char *(*choose)(struct binary *binary, const char *path))
{
	struct elf_file *elf = binary_file(file->binary);
	struct walk walk = { .facts = facts, .file = file, .choose = choose };
	size_t first = facts->len;

	if (!elf)
		return;
	joins_begin(&walk.joins, file);
	source_each_row(elf, visit_row, &walk);
	check_joins(&walk, first);
	joins_release(&walk.joins);
	tdestroy(walk.entries, keep);
	facts_add_branches(facts, &walk.branches);
	free(walk.branches.at);
}
