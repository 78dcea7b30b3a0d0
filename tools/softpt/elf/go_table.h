/* SPDX-License-Identifier: GPL-2.0 */
/* The table of functions and lines that Go's runtime needs, so that no stripping removes it. */
#ifndef SOFTPT_GO_TABLE_H
#define SOFTPT_GO_TABLE_H

#include <libelf.h>

#include "util/types.h"

/* The positions are offsets from @bytes. */
struct go_table {
	const u8 *bytes;
	u64 size, count;
	u64 text;		/* the address that those of functions count from */
	u64 names, units, files, values, functions;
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
