// SPDX-License-Identifier: GPL-2.0
/*
 * libdwfl does the search: by build ID and by debuglink, beside the file and under
 * /usr/lib/debug, and then, if the user asks for it, at the servers in $DEBUGINFOD_URLS.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "debuginfo.h"
#include "section.h"
#include "util/message.h"

#define SERVERS "DEBUGINFOD_URLS"

/* libdwfl's own list of directories, with those that the user has added. */
static char *search_path;
/* softpt diff replays on two threads, and one must not restore the servers for the other. */
static pthread_mutex_t environment_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_regular(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/*
 * Whether there are servers that are not to be asked.  Distributions name theirs for every user,
 * and a build ID tells a server what that user runs.
 */
bool debuginfo_servers_unused(void)
{
	return strlen(getenv(SERVERS) ?: "") && strcmp(getenv("SOFTPT_DEBUGINFOD") ?: "", "1");
}

static int find_debuginfo(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			  const char *path, const char *link, GElf_Word crc, char **found)
{
	struct elf_file *file = *context;
	/* Only the link to what dwz has made several files share has no checksum. */
	char **result = link && !crc ? &file->found_shared : &file->found_debug;
	const char *servers;
	char *opened;
	int fd;

	if (result == &file->found_debug && file->debug_path && is_regular(file->debug_path)) {
		*found = must(strdup(file->debug_path));
		fd = open(*found, O_RDONLY | O_CLOEXEC);
	} else {
		/* The link is untrusted, and opening a device or a FIFO has side effects. */
		if (link && strchr(link, '/') && (*link != '/' || !is_regular(link)))
			link = strrchr(link, '/') + 1;
		pthread_mutex_lock(&environment_lock);
		servers = debuginfo_servers_unused() ? getenv(SERVERS) : NULL;
		/* libdwfl has no other switch, and a recorded command is to get the variable. */
		if (servers && setenv(SERVERS, "", true))
			die("out of memory");
		fd = dwfl_standard_find_debuginfo(module, context, name, base, path, link, crc,
						  found);
		if (servers)
			setenv(SERVERS, servers, true);
		pthread_mutex_unlock(&environment_lock);
	}
	if (fd < 0)
		return fd;
	/* A download comes with no name. */
	opened = format("/proc/self/fd/%d", fd);
	free(*result);
	*result = *found ? must(strdup(*found)) : realpath(opened, NULL);
	free(opened);
	return fd;
}

/* NULL if libdwfl cannot read the file.  Addresses are those that it was linked for. */
struct Dwfl_Module *debuginfo_module(struct elf_file *file)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = find_debuginfo,
		.section_address = dwfl_offline_section_address,
		.debuginfo_path = &search_path,
	};
	const char *extra = getenv("SOFTPT_DEBUG_DIRS");
	void **context;
	int fd;

	if (file->dwfl)
		return file->module;
	if (!search_path && extra && *extra)
		search_path = format(":.debug:/usr/lib/debug:%s", extra);
	file->dwfl = must(dwfl_begin(&callbacks));
	fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd >= 0)
		file->module = dwfl_report_elf(file->dwfl, file->name, file->name, fd, 0, true);
	dwfl_report_end(file->dwfl, NULL, NULL);
	if (file->module) {
		dwfl_module_info(file->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
		*context = file;
	} else if (fd >= 0) {
		close(fd);
	}
	return file->module;
}

/* libdwfl keeps descriptors open.  The names of symbols are all that needs it to stay. */
static void end_search(struct elf_file *file)
{
	if (file->symbols.len)
		return;
	dwfl_end(file->dwfl);
	file->dwfl = NULL;
	file->module = NULL;
}

bool debuginfo_is_inside(const struct elf_file *file)
{
	GElf_Shdr header;

	return (section_named(file->elf, ".debug_info", &header) ||
		section_named(file->elf, ".zdebug_info", &header)) && header.sh_type != SHT_NOBITS;
}

/* The separate file that holds the symbols or the DWARF of @file, or NULL if there is none. */
const char *debuginfo_path(struct elf_file *file)
{
	Dwfl_Module *module = debuginfo_module(file);
	Dwarf_Addr bias;

	/* Reading the DWARF inflates all of it, so first see if the symbols lead there. */
	dwfl_module_getsymtab(module);
	if (!file->found_debug && !debuginfo_is_inside(file))
		dwfl_module_getdwarf(module, &bias);
	end_search(file);
	return file->found_debug;
}

/* The file that its .gnu_debugaltlink names, or NULL. */
const char *debuginfo_shared_path(struct elf_file *file)
{
	Dwarf_Addr bias;

	dwfl_module_getdwarf(debuginfo_module(file), &bias);
	end_search(file);
	return file->found_shared;
}
