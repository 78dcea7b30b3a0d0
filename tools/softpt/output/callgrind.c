// SPDX-License-Identifier: GPL-2.0
/* The counts of each instruction and call, in the format of Valgrind's Callgrind. */
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/edges.h"
#include "analysis/executed.h"
#include "image/locate.h"
#include "output.h"
#include "util/text.h"

#define UNKNOWN "???"

/* Code of one function that lies together.  Static functions can share a name. */
struct routine {
	const struct executed *first;
	struct source_line home;	/* of its first instruction, inlining aside */
	struct routine *same_function;
};

/* A name is written once, and then goes by its number. */
struct name {
	const void *key;
	size_t number;
};

static FILE *out;
static void *names;
static struct edges *edges;

static int compare_names(const void *a, const void *b)
{
	return compare_u64((uintptr_t)((const struct name *)a)->key,
			   (uintptr_t)((const struct name *)b)->key);
}

/* @key stands for @text. */
static void put_name(const char *field, const void *key, const char *text)
{
	static size_t count;
	struct name *name = zalloc(sizeof(*name)), **found;

	name->key = key;
	found = must(tsearch(name, &names, compare_names));
	if (*found == name) {
		char *shown = printable(text);

		name->number = ++count;
		fprintf(out, "%s=(%zu) %s\n", field, name->number, shown);
		free(shown);
	} else {
		fprintf(out, "%s=(%zu)\n", field, (*found)->number);
		free(name);
	}
}

/* Viewers open the file.  Few paths are new, so only then is it looked for. */
static void put_file(const char *field, struct binary *binary, const char *path)
{
	bool known = tfind(&(struct name){ .key = path }, &names, compare_names);

	put_name(field, path, !path ? UNKNOWN : known ? path : locate_source(binary, path) ?: path);
}

static void put_routine(const char *const fields[3], const struct routine *routine)
{
	const struct executed *first = routine->first;

	put_name(fields[0], first->binary, first->binary->name);
	put_file(fields[1], first->binary, routine->home.file);
	put_name(fields[2], first->function, function_label(first->function));
}

/* As objdump shows it, which is where viewers get their assembly from. */
static u64 address_of(const struct executed *instruction)
{
	struct elf_file *file = instruction->binary->file;
	u64 address;

	return file && elf_file_address(file, instruction->offset, &address) ? address :
	       instruction->offset;
}

static bool starts_routine(const struct executed_file *file, const struct executed *instruction)
{
	return instruction == file->at || instruction->function != instruction[-1].function;
}

static void add_routine(const struct executed *first)
{
	struct source source = binary_source(first->binary, first->offset);
	struct routine *routine = zalloc(sizeof(*routine));

	*routine = (struct routine){ first, source.at, first->function->data };
	for (const struct scope *scope = source.scope; scope && scope->outer; scope = scope->outer)
		routine->home = scope->called_at;
	first->function->data = routine;
}

static const struct routine *routine_at(const struct executed *first)
{
	const struct routine *routine = first->function->data;

	while (routine->first != first)
		routine = routine->same_function;
	return routine;
}

/* How well @routine fits as the target of @site, since an edge knows only the callee's name. */
static int likelihood(const struct block *site, const struct routine *routine)
{
	const struct executed *first = routine->first;
	const struct part *part = binary_part(first->binary, first->offset);
	bool entry = part->entry && part->offset == first->offset;

	if (!site || (site->end != BLOCK_CALL && site->end != BLOCK_JUMP))
		return entry;
	/* A direct branch that goes elsewhere goes through the PLT. */
	if (first->binary != site->binary)
		return 2 * entry;
	return first->offset == site->offset + site->size + site->displacement ? 3 : entry;
}

static void put_call(const struct edge *edge, u64 address, u32 line)
{
	static const char *const fields[] = { "cob", "cfi", "cfn" };
	const struct routine *best = edge->callee->data;

	if (!edge->calls || !best)
		return;
	for (const struct routine *other = best; other; other = other->same_function)
		if (likelihood(edge->site, other) > likelihood(edge->site, best))
			best = other;
	put_routine(fields, best);
	fprintf(out, "calls=%llu 0x%llx %u\n0x%llx %u %llu\n", edge->calls, address_of(best->first),
		best->home.line, address, line, edge->instructions);
}

static int compare_site(const struct edge *edge, const struct binary *binary, u64 offset)
{
	const struct block *site = edge->site;

	return compare_u64((uintptr_t)(site ? site->binary : NULL), (uintptr_t)binary) ?:
	       compare_u64(site ? site->offset + block_last(site) : 0, offset);
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = *(struct edge **)left, *b = *(struct edge **)right;

	return compare_site(a, b->site ? b->site->binary : NULL,
			    b->site ? b->site->offset + block_last(b->site) : 0) ?:
	       strcmp(a->callee->symbol, b->callee->symbol);
}

/* Blocks overlap, so one call instruction can have several edges to a callee. */
static void put_calls(const struct executed *from, u64 address, u32 line)
{
	size_t low = 0, high = edges->len;
	struct edge sum = {};

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_site(edges->at[middle], from->binary, from->offset) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < edges->len && !compare_site(edges->at[low], from->binary, from->offset); low++) {
		const struct edge *edge = edges->at[low];

		if (edge->site && edge->site->function != from->function)
			continue;
		if (sum.callee && sum.callee != edge->callee)
			put_call(&sum, address, line);
		if (sum.callee != edge->callee)
			sum = (struct edge){ .site = edge->site, .callee = edge->callee };
		sum.calls += edge->calls;
		sum.instructions += edge->instructions;
	}
	if (sum.callee)
		put_call(&sum, address, line);
}

static void put_instructions(const struct executed_file *file)
{
	static const char *const fields[] = { "ob", "fl", "fn" };
	const char *home = NULL, *current = NULL;
	struct source source = {};

	vector_each(next, file) {
		u64 address = address_of(next);

		if (starts_routine(file, next)) {
			fputc('\n', out);
			put_routine(fields, routine_at(next));
			home = routine_at(next)->home.file;
			current = home;
		}
		if (next->offset >= source.end)
			source = binary_source(file->binary, next->offset);
		if ((source.at.file ?: home) != current) {
			current = source.at.file ?: home;
			put_file(current == home ? "fe" : "fi", file->binary, current);
		}
		fprintf(out, "0x%llx %u %llu\n", address, source.at.line, next->runs);
		put_calls(next, address, source.at.line);
	}
}

/* The kernel starts programs and signal handlers, and filters hide other callers. */
static void put_untraced_callers(void)
{
	static const char caller[] = "[untraced]", object[] = UNKNOWN;

	fputc('\n', out);
	put_name("ob", object, object);
	put_file("fl", NULL, NULL);
	put_name("fn", caller, caller);
	put_calls(&(struct executed){}, 0, 0);
}

void callgrind_begin(const struct view *view)
{
	/* Viewers would add up functions whose short names are the same. */
	view->profile->functions.full_names = true;
	edges = edges_observe(view->recording);
}

void print_callgrind(const struct view *view)
{
	struct executed_files files = executed_files(&view->recording->image);

	out = view->out;
	vector_sort(edges, compare_edges);
	vector_each(file, &files)
		vector_each(next, file)
			if (starts_routine(file, next))
				add_routine(next);

	fprintf(out, "# callgrind format\nversion: 1\ncreator: softpt\ncmd: %s\n",
		function_label(view->profile->tree.root->children->function));
	print_missing(view, "desc: Incomplete: ", "");
	fprintf(out, "positions: instr line\nevents: Ir\nsummary: %llu\n", files.runs);
	put_untraced_callers();
	vector_each(file, &files)
		put_instructions(file);
	fprintf(out, "\ntotals: %llu\n", files.runs);
	say_what_has_no_lines(&files);
}
