// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "lines.h"
#include "lookup.h"
#include "names.h"
#include "section.h"
#include "util/message.h"
#include "util/text.h"

#define OPCODE_LEA	0x8d
#define OPCODE_MOV_IMM	0xb8

struct search {
	struct elf_file *file;
	char *text;		/* holds the next two */
	const char *source;	/* or NULL */
	struct pattern pattern;
	struct lookup result;
	const struct scope *inlined;
};

static char *unquoted(char *text)
{
	size_t len = strlen(text);

	if (len < 2 || *text != '\'' || text[len - 1] != '\'')
		return text;
	text[len - 1] = '\0';
	return text + 1;
}

static struct search begin(struct elf_file *file, const char *name)
{
	struct search search = { .file = file, .text = must(strdup(name)) };
	char *rest = search.text, *colon = rest + name_span(rest, ":");

	if (*colon && colon[1] != ':' && memchr(rest, '.', colon - rest)) {
		*colon = '\0';
		search.source = unquoted(rest);
		rest = colon + 1;
	}
	search.pattern = pattern_of(unquoted(rest));
	search.result.by_source = search.source;
	elf_file_read_symbols(file);
	return search;
}

static struct lookup end(struct search *search)
{
	free(search->text);
	free(search->pattern.word);
	if (!search->result.found.len)
		search->result.fit = FIT_NONE;
	return search->result;
}

/* The first of the symbols at @offset or after it. */
static const struct symbol *symbol_from(const struct symbols *symbols, u64 offset)
{
	size_t low = 0, high = symbols->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (symbols->at[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < symbols->len ? &symbols->at[low] : NULL;
}

/* Code that has no name reaches up to the next symbol. */
static u64 size_from(const struct elf_file *file, u64 offset)
{
	const struct symbol *next = symbol_from(&file->symbols, offset + 1);
	size_t size = 0;

	elf_rawfile(file->elf, &size);
	return (next ? next->offset : max_u64(size, offset)) - offset;
}

static void add(struct search *search, struct symbol symbol, const char *name)
{
	vector_each(known, &search->result.found)
		if (known->offset == symbol.offset)
			return;
	if (!symbol.name)
		symbol.size = size_from(search->file, symbol.offset);
	else if (strcmp(symbol.name, search->pattern.name))
		symbol_stem(symbol.name, &symbol.cold);
	symbol.name = name;
	*vector_push(&search->result.found) = symbol;
}

/* Returns whether a function starts there. */
static bool add_at(struct search *search, u64 offset, const char *name)
{
	const struct symbol *symbol = symbol_from(&search->file->symbols, offset);

	if (!symbol || symbol->offset != offset || symbol->stub)
		return false;
	add(search, *symbol, name);
	return true;
}

/* Calls of an IFUNC go to one of the functions whose addresses its resolver loads. */
static bool add_implementations(struct search *search, const struct symbol *resolver)
{
	struct cursor code = {};
	bool found = false;
	u64 address, offset;

	if (elf_file_address(search->file, resolver->offset, &address))
		code = address_cursor(search->file->elf, address);
	for (code.left = min_u64(code.left, resolver->size); code.left; cursor_skip(&code, 1)) {
		if (*code.bytes == OPCODE_LEA && (peek(code, 1, 1) & 0xc7) == 5)
			address = code.address + 6 + (int)peek(code, 2, 4);
		else if ((*code.bytes & ~7) == OPCODE_MOV_IMM)
			address = peek(code, 1, 4);
		else
			continue;
		if (elf_file_offset(search->file, address, &offset))
			found |= add_at(search, offset, resolver->name);
	}
	return found;
}

static bool is_in_source(struct search *search, u64 offset)
{
	struct source source = source_at(search->file, offset);
	const char *path = source.at.file, *tail;

	for (const struct scope *scope = source.scope; scope; scope = scope->outer)
		path = scope->declared.file;
	if (!path || strlen(path) < strlen(search->source))
		return false;
	tail = path + strlen(path) - strlen(search->source);
	return !strcmp(tail, search->source) && (tail == path || tail[-1] == '/');
}

/* Whether the code at @offset is to be added.  What fits less well than it is dropped. */
static bool competes(struct search *search, enum fit fit, u64 offset)
{
	if (!fit || fit < search->result.fit || (search->source && !is_in_source(search, offset)))
		return false;
	if (fit > search->result.fit)
		search->result.found.len = 0;
	search->result.fit = fit;
	return true;
}

/* The parts of a function are named after only one of its aliases. */
static void add_parts_of_aliases(struct search *search)
{
	const struct symbols *symbols = &search->file->symbols;

	for (size_t i = 0, count = search->result.found.len; i < count; i++) {
		struct symbol found = search->result.found.at[i];

		for (const struct symbol *alias = symbol_from(symbols, found.offset);
		     alias < symbols->at + symbols->len && alias->offset == found.offset; alias++) {
			if (!alias->name || !strcmp(alias->name, found.name))
				continue;
			vector_each(part, symbols) {
				const char *rest = part->name && starts(part->name, alias->name) ?
						   part->name + strlen(alias->name) : "";

				if (starts(rest, ".cold") || starts(rest, ".part."))
					add(search, *part, found.name);
			}
		}
	}
}

/* Reports call code with no name FILE+0xOFFSET. */
static void add_unnamed(struct search *search, const char *name)
{
	char *prefix = printable(basename(search->file->name)), extra;
	u64 offset, address;

	if (starts(name, prefix) &&
	    sscanf(name + strlen(prefix), "+0x%llx%c", &offset, &extra) == 1 &&
	    elf_file_address(search->file, offset, &address) && size_from(search->file, offset)) {
		search->result.fit = FIT_WHOLE;
		add(search, (struct symbol){ .offset = offset }, name);
	}
	free(prefix);
}

/* The names in the result last until @file is closed. */
struct lookup lookup_symbols(struct elf_file *file, const char *name)
{
	struct search search = begin(file, name);

	vector_each(symbol, &file->symbols) {
		if (!symbol->name ||
		    !competes(&search, pattern_fit(&search.pattern, symbol->name), symbol->offset))
			continue;
		if (!symbol->resolver || !add_implementations(&search, symbol))
			add(&search, *symbol, symbol->name);
	}
	add_parts_of_aliases(&search);
	if (!search.result.found.len)
		add_unnamed(&search, name);
	return end(&search);
}

static void try_scope(struct scope *scope, void *context)
{
	struct search *search = context;
	enum fit fit = pattern_fit(&search->pattern, scope->symbol);

	/* A function's name in DWARF lacks its namespace and its parameters. */
	if (!fit && !strcmp(scope->name, search->pattern.name))
		fit = FIT_TAIL;
	if (scope->outer && (fit || !strcmp(scope->symbol, search->pattern.word)))
		search->inlined = scope;
	else if (!scope->outer && competes(search, fit, scope->entry))
		add_at(search, scope->entry, scope->symbol);
}

/* For a function whose symbol is not made from its name, as with an asm label.  This is slow. */
struct lookup lookup_in_dwarf(struct elf_file *file, const char *name)
{
	struct search search = begin(file, name);

	source_each_scope(file, try_scope, &search);
	add_parts_of_aliases(&search);
	return end(&search);
}

/* If @file has inlined copies of the function, the end of a message that says so. */
char *lookup_inlined(struct elf_file *file, const char *name)
{
	struct search search = begin(file, name);
	const struct scope *scope;
	char *caller, *text;

	source_each_scope(file, try_scope, &search);
	free(end(&search).found.at);
	if (!search.inlined)
		return NULL;
	for (scope = search.inlined; scope->outer;)
		scope = scope->outer;
	caller = symbol_family(scope->symbol);
	text = format("; it is inlined into '%s', so name that, or build with -fno-inline", caller);
	free(caller);
	return text;
}

/* The last two are from symbol_family(). */
void lookup_is_ambiguous(const char *name, const char *one, const char *another)
{
	die("'%s' is the end of several names, such as '%s' and '%s'; write more of it",
	    printable(name), one, another);
}

static struct symbols unambiguous(struct lookup lookup, const char *name)
{
	for (size_t i = 1; lookup.fit == FIT_TAIL && i < lookup.found.len; i++) {
		char *one = symbol_family(lookup.found.at[0].name);
		char *another = symbol_family(lookup.found.at[i].name);

		if (strcmp(one, another))
			lookup_is_ambiguous(name, one, another);
		free(one);
		free(another);
	}
	return lookup.found;
}

/*
 * All the code that @name stands for, which may be none: static functions, overloads, instances
 * of a template, clones and parts.  The caller frees the vector.
 */
struct symbols lookup_functions(struct elf_file *file, const char *name)
{
	struct lookup lookup = lookup_symbols(file, name);

	return unambiguous(lookup.fit ? lookup : lookup_in_dwarf(file, name), name);
}

static void try_inlined_entry(struct scope *scope, void *context)
{
	struct search *search = context;

	if (scope->outer &&
	    competes(search, pattern_fit(&search->pattern, scope->symbol), scope->entry))
		add(search, (struct symbol){ .offset = scope->entry, .name = scope->symbol },
		    scope->symbol);
}

/* Where gdb would put breakpoints in the inlined copies of @name.  They have no size. */
struct symbols lookup_inlined_entries(struct elf_file *file, const char *name)
{
	struct search search = begin(file, name);

	source_each_scope(file, try_inlined_entry, &search);
	return unambiguous(end(&search), name);
}

/* The end of a last message, after lookup_functions() has found nothing. */
const char *lookup_advice(struct elf_file *file, const char *name)
{
	struct pattern pattern = pattern_of(name);
	struct suggestions suggestions = {};

	vector_each(symbol, &file->symbols)
		if (symbol->name)
			suggest(&suggestions, &pattern, symbol->name);
	free(pattern.word);
	return lookup_inlined(file, name) ?:
	       format("; for one in a library, write %s@FILE%s", printable(name),
		      suggestions_text(&suggestions) ?: "");
}
