// SPDX-License-Identifier: GPL-2.0
/*
 * libdw finds a unit only through .debug_aranges, which Clang leaves out, and walks the whole
 * unit for each question about scopes.  So each unit is indexed here when it is first needed.
 */
#include <dwarf.h>
#include <stdlib.h>

#include "go_table.h"
#include "line_table.h"
#include "lines.h"
#include "names.h"
#include "paths.h"
#include "section.h"
#include "spans.h"
#include "split.h"

#define MAX_NESTING	256
#define NOWHERE		(~0ULL)

/* Rows with rising addresses.  The one at @end has only the address after them. */
struct sequence {
	struct unit *unit;
	const struct line_row *first, *end;
	bool folded;
};

struct unit {
	Dwarf_Die die;
	struct elf_file *file;
	const struct split_unit *split;		/* while its scopes are read from there */
	struct compilation compilation;
	bool has_rows, has_scopes, by_clang;

	struct line_rows rows;
	DECLARE_VECTOR(const char *, paths);	/* by number, each once it is needed */
	DECLARE_VECTOR(struct sequence, sequences);
	struct spans sequence_spans, scope_spans;
	DECLARE_VECTOR(struct scope *, scopes);
};

struct lines {
	struct skeletons skeletons;
	struct cursor tables;
	DECLARE_VECTOR(struct unit *, units);
	struct spans spans;
	struct go_table go;
};

struct claim {
	struct spans *spans;
	void *owner;
};

static void claim_range(u64 start, u64 end, void *context)
{
	const struct claim *claim = context;

	spans_add(claim->spans, start, end, claim->owner);
}

static void add_spans(const struct unit *unit, struct spans *spans, Dwarf_Die *die, void *owner)
{
	Dwarf_Addr base, start, end;

	if (unit->split) {
		split_each_range(unit->split, die, claim_range, &(struct claim){ spans, owner });
		return;
	}
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
		spans_add(spans, start, end, owner);
}

static const char *text_of(Dwarf_Die *die, int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *symbol_of(Dwarf_Die *die)
{
	return text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name) ?:
	       text_of(die, DW_AT_name);
}

static const char *file_of(Dwarf_Die *unit, u64 number)
{
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL))
		return NULL;
	return source_path(text_of(unit, DW_AT_comp_dir), dwarf_filesrc(files, number, NULL, NULL));
}

/* A file's number counts in the unit that has the attribute, which after LTO is another. */
static struct source_line line_of(struct unit *unit, Dwarf_Die *die, int file_name, int line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die home = unit->die;
	Dwarf_Word file, line;
	const char *path;

	if (dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &line) ||
	    dwarf_formudata(dwarf_attr_integrate(die, file_name, &attribute), &file))
		return (struct source_line){};
	if (!unit->split)
		dwarf_cu_die(attribute.cu, &home, NULL, NULL, NULL, NULL, NULL, NULL);
	path = file_of(&home, file);
	return (struct source_line){ .file = path, .line = path ? line : 0 };
}

static u64 entry_of(const struct unit *unit, Dwarf_Die *die, u64 start)
{
	Dwarf_Attribute attribute;
	Dwarf_Addr entry;
	u64 address;

	if (unit->split && split_address(unit->split, die, DW_AT_entry_pc, &address))
		return address;
	if (!dwarf_formaddr(dwarf_attr(die, DW_AT_entry_pc, &attribute), &entry))
		return entry;
	return start;
}

/*
 * Returns NULL if @die has no place in the code, or if its name is in a file that is missing.
 * An inlined copy can have an entry and no instruction of its own.
 */
static struct scope *add_scope(struct unit *unit, Dwarf_Die *die, struct scope *outer)
{
	struct scope *scope = zalloc(sizeof(*scope));
	struct spans *spans = &unit->scope_spans;
	size_t first = spans->len;
	Dwarf_Attribute attribute;
	Dwarf_Word column;
	u64 entry;

	add_spans(unit, spans, die, scope);
	entry = entry_of(unit, die, spans->len > first ? spans->at[first].start : 0);
	if ((outer || spans->len > first) && entry > 1 &&
	    elf_file_offset(unit->file, entry, &scope->entry))
		scope->symbol = symbol_of(die);
	else if (!outer && !dwarf_hasattr(die, DW_AT_declaration) &&
		 !dwarf_hasattr(die, DW_AT_inline) && symbol_of(die))
		*vector_push(&unit->compilation.codeless) = symbol_of(die);
	if (!scope->symbol) {
		spans->len = first;
		free(scope);
		return NULL;
	}
	scope->name = text_of(die, DW_AT_name) ?: scope->symbol;
	scope->declared = line_of(unit, die, DW_AT_decl_file, DW_AT_decl_line);
	if (outer)
		scope->called_at = line_of(unit, die, DW_AT_call_file, DW_AT_call_line);
	scope->outer = outer;
	scope->compilation = &unit->compilation;
	scope->copied = dwarf_hasattr(die, DW_AT_abstract_origin);
	if (!dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_column, &attribute), &column))
		scope->declared.column = column;
	/* Clang describes calls only when it optimises. */
	if (unit->by_clang && (dwarf_hasattr(die, DW_AT_call_all_calls) ||
			       dwarf_hasattr(die, DW_AT_GNU_all_call_sites)))
		unit->compilation.optimiser = OPTIMISER_CLANG;
	*vector_push(&unit->scopes) = scope;
	return scope;
}

static void add_scopes(struct unit *unit, Dwarf_Die *parent, struct scope *outer, int depth)
{
	Dwarf_Die die;

	if (depth == MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		struct scope *scope = outer;
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			scope = add_scope(unit, &die, NULL);
		else if (tag == DW_TAG_inlined_subroutine && outer)
			scope = add_scope(unit, &die, outer) ?: outer;
		add_scopes(unit, &die, scope, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

static void read_producer(struct unit *unit, Dwarf_Die *die)
{
	const char *producer = text_of(die, DW_AT_producer) ?: "", *level = " -O0";

	unit->by_clang = strstr(producer, "clang version");
	if (starts(producer, "GNU ") && strstr(producer, " -")) {
		for (; (producer = strstr(producer, " -O")); producer++)
			level = producer;
		unit->compilation.optimiser =
			starts(level, " -O0") ? OPTIMISER_NONE : OPTIMISER_GCC;
	} else if (!unit->by_clang) {
		unit->compilation.optimiser = OPTIMISER_UNKNOWN;
	}
}

static void read_scopes(struct unit *unit)
{
	struct split_unit split;

	if (unit->has_scopes || unit->file->lines->skeletons.file->only_lines)
		return;
	unit->has_scopes = true;
	if (split_begin(&unit->file->lines->skeletons, &unit->die, &split))
		unit->split = &split;
	read_producer(unit, unit->split ? &split.die : &unit->die);
	add_scopes(unit, unit->split ? &split.die : &unit->die, NULL, 0);
	if (unit->split)
		split_end(&split);
	unit->split = NULL;
	spans_index(&unit->scope_spans);
}

static void read_rows(struct unit *unit)
{
	const struct line_row *first = NULL;
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word offset;
	size_t count;

	if (unit->has_rows)
		return;
	unit->has_rows = true;
	if (dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) ||
	    dwarf_getsrcfiles(&unit->die, &files, &count))
		return;
	while (unit->paths.len < count)
		*vector_push(&unit->paths) = NULL;
	unit->rows = line_table_read(cursor_after(unit->file->lines->tables, offset));
	vector_each(row, &unit->rows) {
		u64 in_file;

		first = first ?: row;
		if (row->last && first < row && first->address > 1 &&
		    elf_file_offset(unit->file, first->address, &in_file))
			*vector_push(&unit->sequences) =
				(struct sequence){ unit, first, row, false };
		if (row->last)
			first = NULL;
	}
	/* Of folded functions the linker keeps the first, and the span that is added last wins. */
	for (size_t i = unit->sequences.len; i--;) {
		struct sequence *sequence = &unit->sequences.at[i];

		spans_add(&unit->sequence_spans, sequence->first->address, sequence->end->address,
			  sequence);
	}
	spans_index(&unit->sequence_spans);
}

static struct source_line row_line(struct unit *unit, const struct line_row *row)
{
	const char **path = row->file < unit->paths.len ? &unit->paths.at[row->file] : NULL;

	if (!path || (int)row->line <= 0)
		return (struct source_line){};
	*path = *path ?: file_of(&unit->die, row->file);
	return (struct source_line){ *path, *path ? row->line : 0, row->column };
}

/* Of several rows for one address, the last one counts. */
static struct source_line line_at(const struct sequence *sequence, u64 address, u64 *end)
{
	const struct line_row *low = sequence->first, *high = sequence->end;

	while (high - low > 1) {
		const struct line_row *middle = low + (high - low) / 2;

		if (middle->address <= address)
			low = middle;
		else
			high = middle;
	}
	*end = min_u64(*end, high->address);
	return row_line(sequence->unit, low);
}

static struct lines *lines_of(struct elf_file *file)
{
	struct lines *lines = file->lines;
	struct unit found = { .file = file };
	struct dwarf_file *home;
	Dwarf_CU *next = NULL;
	Dwarf *dwarf;

	if (lines)
		return lines;
	lines = zalloc(sizeof(*lines));
	home = dwarf_file_main(file);
	dwarf = home ? dwarf_file_read(file, home) : NULL;
	lines->skeletons = (struct skeletons){ .owner = file, .file = home };
	while (dwarf && !dwarf_get_units(dwarf, next, &next, NULL, NULL, &found.die, NULL)) {
		struct unit *unit = zalloc(sizeof(*unit));

		*unit = found;
		*vector_push(&lines->units) = unit;
		add_spans(unit, &lines->spans, &unit->die, unit);
	}
	spans_index(&lines->spans);
	if (dwarf)
		lines->tables = section_cursor(home->elf, ".debug_line");
	if (dwarf && !lines->tables.left)
		lines->tables = section_cursor(home->elf, ".zdebug_line");
	lines->go = go_table(file->elf);
	file->lines = lines;
	return lines;
}

bool source_available(struct elf_file *file)
{
	return lines_of(file)->spans.len || lines_of(file)->go.count;
}

/* Whether it has DWARF that cannot be read.  The user has been told why. */
bool source_damaged(struct elf_file *file)
{
	return lines_of(file)->skeletons.file && lines_of(file)->skeletons.file->damaged;
}

/* The scopes last until the file is closed. */
struct source source_at(struct elf_file *file, u64 offset)
{
	struct lines *lines = lines_of(file);
	struct source source = { .end = NOWHERE };
	u64 address, end = NOWHERE;
	struct unit *unit;

	if (!elf_file_address(file, offset, &address))
		return source;
	unit = spans_owner(&lines->spans, address, &end);
	if (unit) {
		const struct sequence *sequence;

		read_rows(unit);
		read_scopes(unit);
		sequence = spans_owner(&unit->sequence_spans, address, &end);
		if (sequence)
			source.at = line_at(sequence, address, &end);
		source.folded = sequence && sequence->folded;
		source.scope = spans_owner(&unit->scope_spans, address, &end);
	} else if (lines->go.count) {
		struct go_line found = go_line(&lines->go, address);

		source.at = (struct source_line){ source_path(NULL, found.file), found.line, 0 };
		end = min_u64(end, found.end);
	}
	if (end != NOWHERE)
		source.end = offset + (end > address ? end - address : 1);
	return source;
}

static int compare_sequences(const void *left, const void *right)
{
	const struct sequence *a = *(struct sequence **)left, *b = *(struct sequence **)right;

	return compare_u64(a->first->address, b->first->address);
}

/* Units may reach one header by different paths. */
static bool same_source(const struct sequence *a, const struct sequence *b)
{
	struct source_line one = row_line(a->unit, a->first), other = row_line(b->unit, b->first);

	return one.line == other.line &&
	       (!one.file || !strcmp(basename(one.file), basename(other.file)));
}

/* Sequences start together if they are copies of one inline function, or if they are folded. */
static void mark_folded(struct lines *lines)
{
	DECLARE_VECTOR(struct sequence *, all) = {};

	vector_each(unit, &lines->units) {
		read_rows(*unit);
		vector_each(sequence, &(*unit)->sequences)
			*vector_push(&all) = sequence;
	}
	vector_sort(&all, compare_sequences);
	for (size_t first = 0, end; first < all.len;) {
		bool folded = false;

		end = first + 1;
		while (end < all.len && !compare_sequences(&all.at[first], &all.at[end]))
			folded |= !same_source(all.at[first], all.at[end++]);
		while (first < end)
			all.at[first++]->folded = folded;
	}
	free(all.at);
}

static void each_row_of(const struct sequence *sequence, source_visitor *visit, void *context)
{
	struct unit *unit = sequence->unit;
	u64 start = sequence->first->address, end = NOWHERE;

	/* Each unit that had a copy of an inline function may claim the one that was kept. */
	if (!sequence->folded && (spans_owner(&unit->file->lines->spans, start, &end) != unit ||
				  spans_owner(&unit->sequence_spans, start, &end) != sequence))
		return;
	for (const struct line_row *next = sequence->first; next < sequence->end; next++) {
		struct source_row row = {
			.at = row_line(unit, next),
			.size = max_u64(next[1].address, next->address) - next->address,
			.statement = next->statement,
			.folded = sequence->folded,
		};

		if (row.at.file && next->address < sequence->end->address &&
		    elf_file_offset(unit->file, next->address, &row.offset))
			visit(&row, context);
	}
}

static void each_go_row(struct elf_file *file, source_visitor *visit, void *context)
{
	const struct lines *lines = file->lines;

	for (u64 address = 0, end; address != NOWHERE; address = end) {
		struct source_row row = { .statement = true };
		struct go_line found;

		end = NOWHERE;
		if (spans_owner(&lines->spans, address, &end))
			continue;
		found = go_line(&lines->go, address);
		end = min_u64(end, found.end);
		if (end <= address)
			return;
		row.at = (struct source_line){ source_path(NULL, found.file), found.line, 0 };
		row.size = end - address;
		if (found.file && elf_file_offset(file, address, &row.offset))
			visit(&row, context);
	}
}

/* Visits each line that the file has code for, as often as the code is in pieces. */
void source_each_row(struct elf_file *file, source_visitor *visit, void *context)
{
	struct lines *lines = lines_of(file);

	mark_folded(lines);
	vector_each(unit, &lines->units)
		vector_each(sequence, &(*unit)->sequences)
			each_row_of(sequence, visit, context);
	if (lines->go.count)
		each_go_row(file, visit, context);
}

/* A function comes before what is inlined into it. */
void source_each_scope(struct elf_file *file, scope_visitor *visit, void *context)
{
	struct lines *lines = lines_of(file);

	vector_each(unit, &lines->units) {
		read_scopes(*unit);
		vector_each(scope, &(*unit)->scopes)
			visit(*scope, context);
	}
}

/* Visits the .dwo, .dwp and dwz files that it needs, and says which are missing. */
void source_each_dwarf_file(struct elf_file *file, dwarf_visitor *visit, void *context)
{
	struct dwarf_file *home = dwarf_file_main(file);
	struct split_unit split;
	GElf_Shdr header;

	/* Without that section there is no skeleton, and no need to inflate the others. */
	if (home && section_named(home->elf, ".debug_addr", &header)) {
		struct lines *lines = lines_of(file);

		vector_each(unit, &lines->units)
			if (split_begin(&lines->skeletons, &(*unit)->die, &split))
				split_end(&split);
	} else if (home) {
		dwarf_file_shared(file, home);
	}
	vector_each(part, &file->dwarf_files)
		if ((*part)->saved_name)
			visit((*part)->saved_name, (*part)->path, context);
}

void source_release(struct elf_file *file)
{
	struct lines *lines = file->lines;

	if (!lines)
		return;
	vector_each(entry, &lines->units) {
		struct unit *unit = *entry;

		vector_each(scope, &unit->scopes)
			free(*scope);
		free(unit->scopes.at);
		free(unit->compilation.codeless.at);
		free(unit->scope_spans.at);
		free(unit->sequence_spans.at);
		free(unit->sequences.at);
		free(unit->paths.at);
		free(unit->rows.at);
		free(unit);
	}
	free(lines->units.at);
	free(lines->spans.at);
	free(lines);
}
