/* SPDX-License-Identifier: GPL-2.0 */
/* The files that hold the DWARF of an ELF file.  They stay open as long as that does. */
#ifndef SOFTPT_DWARF_FILE_H
#define SOFTPT_DWARF_FILE_H

#include <elfutils/libdw.h>

#include "symbols.h"

struct dwarf_file {
	char *path;
	char *saved_name;	/* what a bundle calls it, if it is a .dwo, .dwp or dwz file */
	Elf *elf;
	Dwarf *dwarf;
	bool inflated, damaged, only_lines;
	DECLARE_VECTOR(void *, buffers);
};

struct dwarf_file *dwarf_file_open(struct elf_file *owner, const char *path);
bool dwarf_file_inflate(struct dwarf_file *file);
struct dwarf_file *dwarf_file_main(struct elf_file *owner);
struct dwarf_file *dwarf_file_shared(struct elf_file *owner, struct dwarf_file *file);
Dwarf *dwarf_file_read(struct elf_file *owner, struct dwarf_file *file);
char *dwarf_file_saved(const struct elf_file *owner, const char *saved_name);
void dwarf_file_missing(const struct elf_file *owner, const char *name);
char *path_beside(const char *path, const char *name);
void dwarf_files_release(struct elf_file *owner);

#endif
