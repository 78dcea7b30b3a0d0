/* SPDX-License-Identifier: GPL-2.0 */
/* An address space: ranges that do not overlap, each of which maps a part of some file. */
#ifndef SOFTPT_MAPPINGS_H
#define SOFTPT_MAPPINGS_H

#include "types.h"

struct mapping {
	u64 start, size, offset;
	union {				/* whichever the owner of the address space uses */
		struct binary *binary;
		struct code_file *file;
	};
};

/* A zeroed one is empty. */
struct mappings {
	void *root;
};

struct mapping *mappings_find(const struct mappings *mappings, u64 start, u64 end);
void mappings_insert(struct mappings *mappings, const struct mapping *mapping, u64 start, u64 end);
void mappings_erase(struct mappings *mappings, u64 start, u64 end);
void mappings_copy(struct mappings *to, const struct mappings *from);
void mappings_free(struct mappings *mappings);

#endif
