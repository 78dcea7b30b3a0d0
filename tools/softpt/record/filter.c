// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/lookup.h"
#include "elf/names.h"
#include "filter.h"
#include "target.h"
#include "util/alloc.h"
#include "util/message.h"

/* The name and the path differ only for a file that we cannot reach by its name. */
struct file {
	char *name;	/* as the process's mappings have it */
	char *path;
};

/* With no @path, @offset is an address in the kernel. */
static void append_range(char **list, const char *action, u64 offset, u64 size, const char *path)
{
	char *old = *list;

	*list = format("%s%s%s 0x%llx/0x%llx%s%s", old ?: "", old ? "," : "", action, offset, size,
		       path ? "@" : "", path ?: "");
	free(old);
}

static void add_range(struct filter *filter, const char *action, u64 offset, u64 size,
		      const struct file *file)
{
	append_range(&filter->text, action, offset, size, file->path);
	append_range(&filter->label, action, offset, size, file->name);
	filter->ranges++;
}

/* Adds what @owner, or else any part of the kernel, has of that name.  Returns whether any has. */
static bool add_kernel_code(struct filter *filter, const char *action, const char *name,
			    const char *owner)
{
	static const struct file none;
	int before = filter->ranges;

	vector_each(text, &filter->kernel->texts) {
		if (owner && strcmp(owner, text->owner))
			continue;
		if (!strcmp(name, "*"))
			add_range(filter, action, text->start, text->end - text->start, &none);
		for (const struct kernel_symbol *symbol = text->symbols;
		     symbol < text->symbols + text->count; symbol++)
			if (!strcmp(symbol->name, name))
				add_range(filter, action, symbol->address,
					  kernel_symbol_size(text, symbol), &none);
	}
	return filter->ranges > before;
}

static void add_kernel_spec(struct filter *filter, const char *action, const char *name,
			    const char *owner)
{
	if (!filter->kernel)
		die_usage("a filter on the kernel's code needs --kernel");
	if (!add_kernel_code(filter, action, name, owner))
		die("/proc/kallsyms has no function '%s' in %s; %s", name, owner ?: "the kernel",
		    "it may be inlined, or its module not loaded");
}

/* Each function of that name gets a range.  Unless the file was @named, the kernel's will do. */
static void add_function(struct filter *filter, const char *action, const char *name,
			 const struct file *where, bool named)
{
	bool try_kernel = filter->kernel && !named;
	struct elf_file *file = elf_file_open(where->path);
	const char *path = where->name;
	struct symbols found;
	int before = filter->ranges;

	if (!file && try_kernel && add_kernel_code(filter, action, name, NULL))
		return;
	if (!file)
		die("cannot read symbols from %s: %s", path,
		    errno == ENOEXEC ? "not an ELF file; use FUNCTION@FILE" : strerror(errno));
	file->name = where->name;
	found = lookup_functions(file, name);
	vector_each(symbol, &found) {
		if (!symbol->size)
			die("'%s' has no size in %s; filter by OFFSET/SIZE", name, path);
		add_range(filter, action, symbol->offset, symbol->size, where);
	}
	if (filter->ranges == before && !(try_kernel && add_kernel_code(filter, action, name, NULL)))
		die("%s has no function '%s'%s%s", path, name,
		    try_kernel ? ", nor has the kernel" : "", lookup_advice(file, name));
	free(found.at);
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

/* An absolute path is the running process's, if that has such a file, and else ours. */
static struct file find_file(const struct filter *filter, const char *given, struct stat *status)
{
	int fd = filter->pid && *given == '/' ? target_open(filter->pid, given) : -1;
	struct file file = { .name = zalloc(PATH_MAX) };
	struct stat ours;

	if (fd < 0)
		fd = open(given, O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, status))
		die("cannot filter by '%s': %m", given);
	file.path = target_fd_path(fd);
	if (readlink(file.path, file.name, PATH_MAX - 1) < 0)
		die("cannot filter by '%s': %m; mount /proc", given);
	if (strpbrk(file.name, " ,\n"))
		die("cannot filter by '%s': the kernel takes no space or comma in the path",
		    file.name);

	/* Otherwise the descriptor stays open, for the kernel to follow. */
	if (!stat(file.name, &ours) && ours.st_dev == status->st_dev &&
	    ours.st_ino == status->st_ino) {
		close(fd);
		free(file.path);
		file.path = must(strdup(file.name));
	}
	return file;
}

static void add_spec(struct filter *filter, char *spec, const char *program)
{
	const char *action = parse_action(&spec);
	char *what = trim(strsep(&spec, "@"));
	const char *where = spec ? trim(spec) : NULL;
	size_t len = kernel_name_length(what);
	struct stat status;
	struct file file;
	s64 offset, size;
	char extra;

	if (len || (where && !fnmatch("\\[*]", where, FNM_PATHNAME))) {
		what[len ?: strlen(what)] = '\0';
		add_kernel_spec(filter, action, what, where);
		return;
	}
	file = find_file(filter, where ?: program, &status);
	if (!strcmp(what, "*"))
		add_range(filter, action, 0, status.st_size, &file);
	else if (*what && !(isdigit((u8)*what) && strpbrk(what, "/ ")))
		add_function(filter, action, what, &file, where);
	else if (sscanf(what, "%lli /%lli%c", &offset, &size, &extra) == 2 && offset >= 0 &&
		 size > 0)
		add_range(filter, action, offset, size, &file);
	else
		die_usage("a filter is FUNCTION, OFFSET/SIZE or *, not '%s'", what);
	free(file.name);
	free(file.path);
}

/* @specs is a comma-separated list; @program is the file of those that name none. */
void filter_add(struct filter *filter, const char *specs, const char *program)
{
	char *copy = must(strdup(specs)), *spec = copy;

	for (bool more = true; more;) {
		/* A function's full name has commas of its own; a path has no brackets to match. */
		char *end = strchrnul(spec + name_span(spec, ",@"), ',');

		more = *end;
		*end = '\0';
		add_spec(filter, trim(spec), program);
		spec = end + 1;
	}
	free(copy);
}

/* After the last filter_add(). */
void filter_finish(const struct filter *filter, int max_ranges)
{
	if (filter->ranges > max_ranges)
		die("the filters need %d address ranges, and there are %d", filter->ranges,
		    max_ranges);
}
