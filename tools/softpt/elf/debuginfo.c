// SPDX-License-Identifier: GPL-2.0
/*
 * libdwfl does the search: by build ID and by debuglink, beside the file and under
 * /usr/lib/debug, and then at the servers in $DEBUGINFOD_URLS, if that is set.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "debuginfo.h"

/* libdwfl's own list of directories, with those that the user has added. */
static char *search_path;

static bool is_regular(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

static int find_debuginfo(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			  const char *path, const char *link, GElf_Word crc, char **found)
{
	struct elf_file *file = *context;
	const char *debug = NULL;

	/* Once there is a debug file, the question is for the part that it shares with others. */
	dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, &debug);
	if (!debug && file->debug_path && is_regular(file->debug_path)) {
		*found = must(strdup(file->debug_path));
		return open(*found, O_RDONLY | O_CLOEXEC);
	}
	/* The link is the file's word, and opening a device or a FIFO has effects. */
	if (link && strchr(link, '/') && (*link != '/' || !is_regular(link)))
		link = strrchr(link, '/') + 1;
	return dwfl_standard_find_debuginfo(module, context, name, base, path, link, crc, found);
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
	fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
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

/* The separate file that holds the symbols or the DWARF of @file, or NULL if there is none. */
const char *debuginfo_path(struct elf_file *file)
{
	Dwfl_Module *module = debuginfo_module(file);
	const char *path = NULL;
	Dwarf_Addr bias;

	if (!module)
		return NULL;
	/* Reading the DWARF inflates all of it, so first see if the symbols lead there. */
	dwfl_module_getsymtab(module);
	dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, &path);
	if (!path && dwfl_module_getdwarf(module, &bias))
		dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, &path);
	return path && strcmp(path, file->name) ? path : NULL;
}
