/* SPDX-License-Identifier: GPL-2.0 */
/* From the name that a user gives a function to its code in a file. */
#ifndef SOFTPT_LOOKUP_H
#define SOFTPT_LOOKUP_H

#include "match.h"
#include "symbols.h"

struct lookup {
	struct symbols found;	/* one for each piece of code, under the name that was asked for */
	enum fit fit;
	bool by_source;		/* the name was SOURCE:FUNCTION */
};

struct lookup lookup_symbols(struct elf_file *file, const char *name);
struct lookup lookup_in_dwarf(struct elf_file *file, const char *name);
char *lookup_inlined(struct elf_file *file, const char *name);
__noreturn void lookup_is_ambiguous(const char *name, const char *one, const char *another);

struct symbols lookup_functions(struct elf_file *file, const char *name);
struct symbols lookup_inlined_entries(struct elf_file *file, const char *name);
const char *lookup_advice(struct elf_file *file, const char *name);

#endif
