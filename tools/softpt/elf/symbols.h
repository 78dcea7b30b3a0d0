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
};

struct elf_file {
	int fd;
	Elf *elf;
	struct elf_file *debug;		/* separate symbols, if any are installed */
	struct build_id build_id;
	DECLARE_VECTOR(struct symbol, symbols);
};

struct elf_file *elf_file_open(const char *path);
void elf_file_close(struct elf_file *file);
void elf_file_read_symbols(struct elf_file *file);
bool build_id_read(const char *path, struct build_id *id);
char *build_id_path(const char *dir, const struct build_id *id, const char *suffix);

#endif
