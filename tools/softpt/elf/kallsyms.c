// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kallsyms.h"

/* The list has no sizes, and the last function of a module may have no symbol behind it. */
#define LAST_FUNCTION_SIZE	(64 * KIB)
#define FIRST_ROOM		(16 * MIB)

/* The file in /proc does not tell its size. */
static bool read_whole(struct kallsyms *kallsyms, const char *path)
{
	size_t room = 0;
	struct stat status;
	ssize_t size;
	int fd;

	if (stat(path, &status))
		return false;
	errno = EINVAL;
	fd = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return false;
	do {
		if (kallsyms->size == room) {
			room = 2 * room ?: FIRST_ROOM;
			kallsyms->file = must(realloc(kallsyms->file, room));
		}
		size = read(fd, kallsyms->file + kallsyms->size, room - kallsyms->size);
		kallsyms->size += size > 0 ? size : 0;
	} while (size > 0);
	close(fd);
	return !size;
}

/* A line is "ADDRESS TYPE NAME", and for a module's symbol a tab and "[MODULE]". */
static void parse_line(struct kallsyms *kallsyms, char *line)
{
	u64 address = strtoull(line, &line, 16);
	char *owner;

	if (!is_kernel_address(address) || line[0] != ' ' || !line[1] || line[2] != ' ' || !line[3])
		return;
	/* The boot code's alias for a function would hide its real name. */
	if (!strncmp(line + 3, "__pi_", strlen("__pi_")))
		return;
	owner = strchr(line + 3, '\t');
	if (owner)
		*owner++ = '\0';
	*vector_push(&kallsyms->symbols) = (struct kernel_symbol){
		address, line + 3, owner ?: KERNEL_NAME, strchr("tTwW", line[1]) };
}

/* The names lie in the order of the file. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return compare_u64(a->address, b->address) ?: (a->name > b->name) - (a->name < b->name);
}

/* The image's symbols, which are nearly all, come first and in order. */
static void sort_symbols(struct kernel_symbol *symbols, size_t count)
{
	size_t sorted = 1;

	while (sorted < count && symbols[sorted - 1].address <= symbols[sorted].address)
		sorted++;
	for (size_t i = sorted; i < count; i++)
		while (sorted && symbols[sorted - 1].address > symbols[i].address)
			sorted--;
	sort(symbols + sorted, count - sorted, sizeof(*symbols), compare_symbols);
}

static bool is_image(const struct kernel_symbol *symbol)
{
	return !strcmp(symbol->owner, KERNEL_NAME);
}

/* What lies behind _etext is data, or the code for booting, which has been freed. */
static void add_image(struct kallsyms *kallsyms)
{
	const struct kernel_symbol *first = NULL;

	vector_each(symbol, &kallsyms->symbols) {
		if (!first && symbol->is_code && is_image(symbol))
			first = symbol;
		if (first && symbol->address > first->address && !strcmp(symbol->name, "_etext")) {
			*vector_push(&kallsyms->texts) = (struct kernel_text){
				KERNEL_NAME, first->address, symbol->address, first, symbol - first };
			return;
		}
	}
}

/* BPF programs and the trampolines of ftrace and kprobes are listed as if they were modules. */
static bool is_module_code(const struct kernel_symbol *symbol)
{
	static const char builtin[] = "[__builtin__";

	return symbol->is_code && !is_image(symbol) && strcmp(symbol->owner, "[bpf]") &&
	       strncmp(symbol->owner, builtin, strlen(builtin));
}

static void add_modules(struct kallsyms *kallsyms)
{
	const struct kernel_symbol *first = kallsyms->symbols.at, *next;
	const struct kernel_symbol *end = first + kallsyms->symbols.len;

	for (; first < end; first = next) {
		u64 last, size = LAST_FUNCTION_SIZE;

		next = first + 1;
		if (!is_module_code(first))
			continue;
		while (next < end && next->is_code && !strcmp(next->owner, first->owner) &&
		       next->address - next[-1].address < MIB)
			next++;
		last = next[-1].address;
		size = min_u64(size, (next < end ? next->address : ~0ULL) - last);
		*vector_push(&kallsyms->texts) = (struct kernel_text){
			first->owner, first->address, last + size, first, next - first };
	}
}

/* Returns false, with errno set, if @path cannot be read.  What it gives is never freed. */
bool kallsyms_read(struct kallsyms *kallsyms, const char *path)
{
	*kallsyms = (struct kallsyms){};
	if (!read_whole(kallsyms, path))
		return false;
	for (char *rest = must(strndup(kallsyms->file, kallsyms->size)); rest;)
		parse_line(kallsyms, strsep(&rest, "\n"));
	if (!kallsyms->symbols.len)
		return true;
	sort_symbols(kallsyms->symbols.at, kallsyms->symbols.len);
	add_image(kallsyms);
	add_modules(kallsyms);
	return true;
}

/* Up to the next symbol of @text that is no alias. */
u64 kernel_symbol_size(const struct kernel_text *text, const struct kernel_symbol *symbol)
{
	for (const struct kernel_symbol *next = symbol; next < text->symbols + text->count; next++)
		if (next->address > symbol->address)
			return next->address - symbol->address;
	return text->end - symbol->address;
}

/* The length of @name without its KERNEL_MARK, or 0 if it has none. */
size_t kernel_name_length(const char *name)
{
	size_t len = strlen(name), mark = strlen(KERNEL_MARK);

	return len > mark && !strcmp(name + len - mark, KERNEL_MARK) ? len - mark : 0;
}
