/* SPDX-License-Identifier: GPL-2.0 */
/* What the unwinder's tables, which even a stripped file has, say about its functions. */
#ifndef SOFTPT_UNWIND_H
#define SOFTPT_UNWIND_H

#include <libelf.h>

#include "util.h"

/* The search table of .eh_frame_hdr.  Addresses are those that the file was linked for. */
struct unwind_table {
	Elf *elf;
	u64 address;
	u64 count;
};

struct unwind_table unwind_table(Elf *elf);
u64 unwind_function(const struct unwind_table *table, u64 index);
s64 unwind_landing_pad(const struct unwind_table *table, u64 call_offset);

#endif
