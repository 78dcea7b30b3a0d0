/* SPDX-License-Identifier: GPL-2.0 */
/* The table of functions and lines that Go's runtime needs, so that no stripping removes it. */
#ifndef SOFTPT_GO_TABLE_H
#define SOFTPT_GO_TABLE_H

#include <libelf.h>

#include "cursor.h"

struct go_table {
	struct cursor all;
	u64 count;
	u64 text;		/* the address that those of functions count from */
	u64 field_size;		/* of a function's address, and of its offset in @index */
	u64 index, names, units, files, values, functions;	/* offsets in @all */
};

struct go_function {
	u64 address, size;
	const char *name;
};

struct go_line {
	const char *file;	/* NULL if unknown */
	u32 line;
	u64 end;		/* the address where this stops being true */
};

struct go_table go_table(Elf *elf);
struct go_function go_function(const struct go_table *table, u64 index);
struct go_line go_line(const struct go_table *table, u64 address);

#endif
