// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/names.h"
#include "elf/symbols.h"
#include "filter.h"
#include "overlay.h"
#include "target.h"
#include "util/alloc.h"
#include "util/message.h"

/* They differ only for a file that we cannot reach by its name. */
struct file {
	char *name;	/* as the process's mappings have it */
	char *path;
	bool on_overlay;
	char *layer;	/* its file in a layer of that, if we find it */
};

static void append_range(char **list, const char *action, u64 offset, u64 size, const char *path)
{
	char *old = *list;

	*list = format("%s%s%s 0x%llx/0x%llx@%s", old ?: "", old ? "," : "", action, offset, size,
		       path);
	free(old);
}

static void add_range(struct filter *filter, const char *action, u64 offset, u64 size,
		      const struct file *file)
{
	append_range(&filter->text, action, offset, size, file->path);
	append_range(&filter->label, action, offset, size, file->name);
	filter->ranges++;
	if (file->layer) {
		append_range(&filter->layer_text, action, offset, size, file->layer);
		filter->layer_ranges++;
	}
	filter->may_miss |= file->on_overlay && !file->layer;
}

/* Each function of that name gets a range. */
static void add_function(struct filter *filter, const char *action, const char *name,
			 const struct file *where)
{
	struct elf_file *file = elf_file_open(where->path);
	const char *path = where->name;
	struct symbol symbol = {};
	int before = filter->ranges;

	if (!file)
		die("cannot read symbols from %s: %s", path,
		    errno == ENOEXEC ? "not an ELF file; use FUNCTION@FILE" : strerror(errno));
	file->name = where->name;
	while (elf_file_next_function(file, name, &symbol)) {
		if (!symbol.size)
			die("'%s' has no size in %s; filter by OFFSET/SIZE", name, path);
		add_range(filter, action, symbol.offset, symbol.size, where);
	}
	if (filter->ranges == before)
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

	file.on_overlay = is_on_overlay(fd);
	if (file.on_overlay)
		file.layer = overlay_layer_file(fd, file.name, filter->pid);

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
	struct stat status;
	struct file file = find_file(filter, spec ? trim(spec) : program, &status);
	s64 offset, size;
	char extra;

	if (!strcmp(what, "*"))
		add_range(filter, action, 0, status.st_size, &file);
	else if (*what && !(isdigit((u8)*what) && strpbrk(what, "/ ")))
		add_function(filter, action, what, &file);
	else if (sscanf(what, "%lli /%lli%c", &offset, &size, &extra) == 2 && offset >= 0 &&
		 size > 0)
		add_range(filter, action, offset, size, &file);
	else
		die_usage("a filter is FUNCTION, OFFSET/SIZE or *, not '%s'", what);
	free(file.name);
	free(file.path);
	free(file.layer);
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

/* After the last filter_add().  A range that the kernel never matches does no harm. */
void filter_finish(struct filter *filter, int max_ranges)
{
	char *text = filter->text;

	if (filter->ranges > max_ranges)
		die("the filters need %d address ranges, and there are %d", filter->ranges,
		    max_ranges);
	if (filter->ranges + filter->layer_ranges > max_ranges) {
		filter->may_miss = true;
	} else if (filter->layer_ranges) {
		filter->text = format("%s,%s", text, filter->layer_text);
		free(text);
	}
	free(filter->layer_text);
}
