/* SPDX-License-Identifier: GPL-2.0 */
/* ELF files: their build IDs and functions.  Addresses are offsets in the file. */
#ifndef SOFTPT_SYMBOLS_H
#define SOFTPT_SYMBOLS_H

#include <libelf.h>

#include "perfdata/format.h"
#include "util/alloc.h"

struct symbol {
	u64 offset;
	u64 size;		/* 0 if unknown */
	const char *name;	/* NULL for a function that only the unwind table knows */
	bool global;
	bool stub;		/* a whole PLT section */
	bool resolver;		/* an IFUNC: this code returns the address of the function */
	bool cold;		/* set by a lookup: the function jumps here, and nothing calls it */
};

struct symbols {
	struct symbol *at;
	size_t len, room;
};

struct elf_file {
	Elf *elf;
	struct build_id build_id;
	struct symbols symbols;

	/* The caller may point these at strings of its own before it asks for symbols or lines. */
	const char *name;		/* where the file belongs, and so a debuglink leads from */
	const char *debug_path;		/* a file to take them from, rather than search */
	char *(*saved_path)(void *saved, const char *name);	/* of a saved dwarf_file, or NULL */
	void *saved;

	char *path;
	struct Dwfl *dwfl;
	struct Dwfl_Module *module;
	char *found_debug, *found_shared;	/* what libdwfl's searches have led to */
	DECLARE_VECTOR(struct dwarf_file *, dwarf_files);
	struct lines *lines;
};

struct elf_file *elf_file_open(const char *path);
void elf_file_close(struct elf_file *file);
void elf_file_read_symbols(struct elf_file *file);
bool elf_file_offset(const struct elf_file *file, u64 address, u64 *offset);
bool elf_file_address(const struct elf_file *file, u64 offset, u64 *address);
bool build_id_read(const char *path, struct build_id *id);
char *build_id_text(const struct build_id *id);
char *build_id_path(const char *dir, const struct build_id *id, const char *suffix);

#endif
