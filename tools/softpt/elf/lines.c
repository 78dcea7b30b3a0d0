// SPDX-License-Identifier: GPL-2.0
/*
 * libdw finds a unit only through .debug_aranges, which Clang leaves out, and walks the whole
 * unit for each question about scopes.  So each unit is indexed here when it is first needed.
 */
#include <dwarf.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo.h"
#include "go_table.h"
#include "lines.h"

#define MAX_NESTING	256
#define NOWHERE		(~0ULL)

/* Addresses that belong to a unit or a scope.  A span may lie within others. */
struct span {
	u64 start, end;
	void *owner;
	size_t order;
	const struct span *around;
};

struct spans {
	struct span *at;
	size_t len, room;
};

struct unit {
	Dwarf_Die die;
	Dwarf_Die tree;		/* differs from @die if the DWARF is split */
	struct elf_file *file;
	const char *directory;
	const char *last_name, *last_path;	/* of a row's file */
	bool has_rows, has_scopes;
	Dwarf_Lines *rows;
	size_t row_count;
	struct spans spans;
	DECLARE_VECTOR(struct scope *, scopes);
};

struct lines {
	Dwarf_Addr bias;
	DECLARE_VECTOR(struct unit *, units);
	struct spans spans;
	struct go_table go;
};

/* Takes out "." and "dir/..", so that a header has one name however it was included. */
static void tidy_path(char *path)
{
	char *root = path + (*path == '/'), *out = root;
	int depth = 0;

	for (char *rest = root, *part; (part = strsep(&rest, "/"));) {
		size_t len = strlen(part);
		bool up = !strcmp(part, "..");

		if (up && depth) {
			depth--;
			out = memrchr(root, '/', out - root) ?: root;
		} else if (len && strcmp(part, ".")) {
			depth += !up;
			if (out > root)
				*out++ = '/';
			memmove(out, part, len);
			out += len;
		}
	}
	*out = '\0';
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

static const char *source_path(const char *directory, const char *name)
{
	static void *paths;
	char *path, **found;

	if (!name)
		return NULL;
	/* libdw has put the directory before some names already. */
	if (*name == '/' || !directory || (*directory == '.' && strstr(name, directory) == name))
		path = must(strdup(name));
	else
		path = format("%s/%s", directory, name);
	tidy_path(path);
	found = must(tsearch(path, &paths, compare_paths));
	if (*found != path)
		free(path);
	return *found;
}

static bool add_spans(struct spans *spans, Dwarf_Die *die, void *owner)
{
	Dwarf_Addr base, start, end;
	size_t before = spans->len;

	/* The linker leaves the code that it has discarded at 0 or 1. */
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		struct span span = { start, end, owner, spans->len, NULL };

		if (start > 1 && start < end)
			*vector_push(spans) = span;
	}
	return spans->len > before;
}

/* Of two that start together, the outer comes first. */
static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return compare_u64(a->start, b->start) ?: compare_u64(a->order, b->order);
}

static void index_spans(struct spans *spans)
{
	const struct span *open = NULL;

	vector_sort(spans, compare_spans);
	vector_each(span, spans) {
		while (open && open->end <= span->start)
			open = open->around;
		span->around = open;
		open = span;
	}
}

/* The owner of the innermost span at @address.  Lowers @end to where that may change. */
static void *owner_at(const struct spans *spans, u64 address, u64 *end)
{
	size_t low = 0, high = spans->len;
	const struct span *span;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (spans->at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < spans->len)
		*end = min_u64(*end, spans->at[low].start);
	for (span = low ? &spans->at[low - 1] : NULL; span; span = span->around) {
		if (address < span->end) {
			*end = min_u64(*end, span->end);
			return span->owner;
		}
	}
	return NULL;
}

static const char *text_of(Dwarf_Die *die, int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* A file's number counts in the unit that has the attribute, which after LTO is another. */
static struct source_line line_of(Dwarf_Die *die, int file_name, int line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;
	const char *path;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &line) ||
	    dwarf_formudata(dwarf_attr_integrate(die, file_name, &attribute), &file) ||
	    !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL))
		return (struct source_line){};
	path = source_path(text_of(&unit, DW_AT_comp_dir), dwarf_filesrc(files, file, NULL, NULL));
	return (struct source_line){ path, path ? line : 0 };
}

/* Returns NULL if @die has no code. */
static struct scope *add_scope(struct unit *unit, Dwarf_Die *die, struct scope *outer)
{
	struct scope *scope = zalloc(sizeof(*scope));
	size_t first = unit->spans.len;
	Dwarf_Addr entry;

	if (!add_spans(&unit->spans, die, scope)) {
		free(scope);
		return NULL;
	}
	scope->symbol = text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name) ?:
			text_of(die, DW_AT_name) ?: "[unknown]";
	scope->declared = line_of(die, DW_AT_decl_file, DW_AT_decl_line);
	if (outer)
		scope->called_at = line_of(die, DW_AT_call_file, DW_AT_call_line);
	scope->outer = outer;
	if (dwarf_entrypc(die, &entry))
		entry = unit->spans.at[first].start;
	elf_file_offset(unit->file, entry + unit->file->lines->bias, &scope->entry);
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

static void read_scopes(struct unit *unit)
{
	if (unit->has_scopes)
		return;
	unit->has_scopes = true;
	add_scopes(unit, &unit->tree, NULL, 0);
	index_spans(&unit->spans);
}

static void read_rows(struct unit *unit)
{
	if (unit->has_rows)
		return;
	unit->has_rows = true;
	unit->directory = text_of(&unit->die, DW_AT_comp_dir);
	if (dwarf_getsrclines(&unit->die, &unit->rows, &unit->row_count))
		unit->row_count = 0;
}

static u64 row_address(const struct unit *unit, size_t index)
{
	Dwarf_Addr address = NOWHERE;

	if (index < unit->row_count)
		dwarf_lineaddr(dwarf_onesrcline(unit->rows, index), &address);
	return address;
}

static struct source_line row_line(struct unit *unit, size_t index)
{
	Dwarf_Line *row = dwarf_onesrcline(unit->rows, index);
	const char *name = dwarf_linesrc(row, NULL, NULL);
	bool ended;
	int line;

	if (!name || dwarf_lineendsequence(row, &ended) || ended || dwarf_lineno(row, &line) ||
	    line <= 0)
		return (struct source_line){};
	if (name != unit->last_name)
		unit->last_path = source_path(unit->directory, name);
	unit->last_name = name;
	return (struct source_line){ unit->last_path, line };
}

/* Of several rows for one address, the last one counts. */
static struct source_line line_at(struct unit *unit, u64 address, u64 *end)
{
	size_t low = 0, high = unit->row_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (row_address(unit, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	*end = min_u64(*end, row_address(unit, low));
	return low ? row_line(unit, low - 1) : (struct source_line){};
}

static struct lines *lines_of(struct elf_file *file)
{
	struct lines *lines = file->lines;
	struct unit found = { .file = file };
	Dwarf_CU *next = NULL;
	Dwarf *dwarf;
	u8 type;

	if (lines)
		return lines;
	lines = zalloc(sizeof(*lines));
	dwarf = dwfl_module_getdwarf(debuginfo_module(file), &lines->bias);
	while (dwarf && !dwarf_get_units(dwarf, next, &next, NULL, &type, &found.die, &found.tree)) {
		struct unit *unit = zalloc(sizeof(*unit));

		*unit = found;
		if (type != DW_UT_skeleton || !found.tree.addr)
			unit->tree = found.die;
		*vector_push(&lines->units) = unit;
		add_spans(&lines->spans, &unit->die, unit);
	}
	index_spans(&lines->spans);
	if (!lines->spans.len)
		lines->go = go_table(file->elf);
	file->lines = lines;
	return lines;
}

bool source_available(struct elf_file *file)
{
	return lines_of(file)->spans.len || lines_of(file)->go.count;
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
	address -= lines->bias;
	unit = owner_at(&lines->spans, address, &end);
	if (unit) {
		read_rows(unit);
		read_scopes(unit);
		source.at = line_at(unit, address, &end);
		source.scope = owner_at(&unit->spans, address, &end);
	} else if (lines->go.count) {
		struct go_line found = go_line(&lines->go, address);

		source.at = (struct source_line){ source_path(NULL, found.file), found.line };
		end = found.end;
	}
	if (end != NOWHERE)
		source.end = offset + (end > address ? end - address : 1);
	return source;
}

static void each_unit_row(struct unit *unit, source_visitor *visit, void *context)
{
	const struct lines *lines = unit->file->lines;

	read_rows(unit);
	for (size_t i = 0; i < unit->row_count; i++) {
		u64 address = row_address(unit, i), end = row_address(unit, i + 1);
		struct source_row row = { .at = row_line(unit, i) };

		/* Each unit that had a copy of an inline function may claim the one that was kept. */
		if (!row.at.file || owner_at(&lines->spans, address, &end) != unit ||
		    !elf_file_offset(unit->file, address + lines->bias, &row.offset))
			continue;
		row.size = max_u64(end, address) - address;
		dwarf_linebeginstatement(dwarf_onesrcline(unit->rows, i), &row.statement);
		visit(&row, context);
	}
}

static void each_go_row(struct elf_file *file, source_visitor *visit, void *context)
{
	const struct go_table *table = &file->lines->go;

	for (u64 address = 0; address != NOWHERE;) {
		struct go_line found = go_line(table, address);
		struct source_row row = {
			.at = { source_path(NULL, found.file), found.line },
			.size = found.end - address,
			.statement = true,
		};

		if (found.end <= address)
			return;
		if (found.file && elf_file_offset(file, address, &row.offset))
			visit(&row, context);
		address = found.end;
	}
}

/* Visits each line that the file has code for, as often as the code is in pieces. */
void source_each_row(struct elf_file *file, source_visitor *visit, void *context)
{
	struct lines *lines = lines_of(file);

	vector_each(unit, &lines->units)
		each_unit_row(*unit, visit, context);
	if (lines->go.count)
		each_go_row(file, visit, context);
}

void source_release(struct elf_file *file)
{
	struct lines *lines = file->lines;

	if (!lines)
		return;
	vector_each(unit, &lines->units) {
		vector_each(scope, &(*unit)->scopes)
			free(*scope);
		free((*unit)->scopes.at);
		free((*unit)->spans.at);
		free(*unit);
	}
	free(lines->units.at);
	free(lines->spans.at);
	free(lines);
}
