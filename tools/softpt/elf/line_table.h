/* SPDX-License-Identifier: GPL-2.0 */
/* A unit's rows in .debug_line, in the order that the compiler wrote them. */
#ifndef SOFTPT_LINE_TABLE_H
#define SOFTPT_LINE_TABLE_H

#include "cursor.h"

struct line_row {
	u64 address;
	u32 file, line;
	u16 column;
	bool statement;
	bool last;	/* it ends a sequence, and has only an address */
};

struct line_rows {
	struct line_row *at;
	size_t len, room;
};

struct line_rows line_table_read(struct cursor table);

#endif
