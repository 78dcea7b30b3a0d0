/* SPDX-License-Identifier: GPL-2.0 */
/* What the unwinder's tables, which even a stripped file has, say about its functions. */
#ifndef SOFTPT_EH_FRAME_H
#define SOFTPT_EH_FRAME_H

#include <libelf.h>

#include "util/alloc.h"

struct eh_frame_entry {
	u64 function, description;
};

/* The search table of .eh_frame_hdr.  Addresses are those that the file was linked for. */
struct eh_frame_table {
	Elf *elf;
	u64 address;
	u64 count;
	/* GCC links a static program without one, and then this takes its place.  Free it. */
	DECLARE_VECTOR(struct eh_frame_entry, made);
};

struct eh_frame_table eh_frame_table(Elf *elf);
u64 eh_frame_function(const struct eh_frame_table *table, u64 index);
s64 eh_frame_landing_pad(const struct eh_frame_table *table, u64 call_offset);

#endif
