// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "elf/symbols.h"
#include "filter.h"
#include "util/alloc.h"
#include "util/message.h"

static void add_range(struct filter *filter, const char *action, u64 offset, u64 size,
		      const char *path)
{
	char *old = filter->text;

	filter->text = format("%s%s%s 0x%llx/0x%llx@%s", old ?: "", old ? "," : "", action, offset,
			      size, path);
	filter->ranges++;
	free(old);
}

/* Static functions can share a name; each gets a range. */
static void add_function(struct filter *filter, const char *action, const char *name,
			 const char *path)
{
	struct elf_file *file = elf_file_open(path);
	u64 added = 0;

	if (!file)
		die("cannot read symbols from %s: %s", path,
		    errno == ENOEXEC ? "not an ELF file; use FUNCTION@FILE" : strerror(errno));
	elf_file_read_symbols(file);
	vector_each(symbol, &file->symbols) {
		if (!symbol->name || strcmp(symbol->name, name) || symbol->offset == added)
			continue;
		if (!symbol->size)
			die("'%s' has no size in %s; filter by OFFSET/SIZE", name, path);
		add_range(filter, action, symbol->offset, symbol->size, path);
		added = symbol->offset;
	}
	if (!added)
		die("%s has no function '%s'; for one in a library, write %s@FILE", path, name,
		    name);
	elf_file_close(file);
}

static char *trim(char *text)
{
	size_t len;

	text += strspn(text, " ");
	for (len = strlen(text); len && text[len - 1] == ' '; len--)
		text[len - 1] = '\0';
	return text;
}

/* Takes perf's optional first word off @spec. */
static const char *parse_action(char **spec)
{
	static const char *const words[] = { "filter ", "stop ", "tracestop " };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strncmp(*spec, words[i], strlen(words[i]))) {
			*spec += strlen(words[i]);
			return i ? "stop" : "filter";
		}
	}
	return "filter";
}

static void add_spec(struct filter *filter, char *spec, const char *program)
{
	const char *action = parse_action(&spec);
	char *what = trim(strsep(&spec, "@"));
	const char *file = spec ? trim(spec) : program;
	char *path = realpath(file, NULL);
	struct stat status;
	s64 offset, size;
	char extra;

	if (!path || stat(path, &status))
		die("cannot filter by '%s': %m", file);
	if (strpbrk(path, " ,\n"))
		die("cannot filter by '%s': the kernel takes no space or comma in the path", path);

	if (!strcmp(what, "*"))
		add_range(filter, action, 0, status.st_size, path);
	else if (*what && !strpbrk(what, "/ "))
		add_function(filter, action, what, path);
	else if (sscanf(what, "%lli /%lli%c", &offset, &size, &extra) == 2 && offset >= 0 &&
		 size > 0)
		add_range(filter, action, offset, size, path);
	else
		die_usage("a filter is FUNCTION, OFFSET/SIZE or *, not '%s'", what);
	free(path);
}

/* @specs is a comma-separated list; @program is the file of those that name none. */
void filter_add(struct filter *filter, const char *specs, const char *program)
{
	char *copy = must(strdup(specs)), *rest = copy;

	while (rest)
		add_spec(filter, trim(strsep(&rest, ",")), program);
	free(copy);
}
