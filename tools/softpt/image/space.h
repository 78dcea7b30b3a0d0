/* SPDX-License-Identifier: GPL-2.0 */
/* The code in a traced process's address space. */
#ifndef SOFTPT_SPACE_H
#define SOFTPT_SPACE_H

#include "decode/graph.h"
#include "image.h"

#define GENERATED_NAME "[generated]"

struct space {
	struct graph graph;
	struct image *image;
	struct mappings mappings;	/* the process's own, which give code its names */
	struct mappings saved;		/* of generated code, whose bytes take precedence */
	struct mappings covered;	/* of files that others were mapped over */
	struct mappings copied;		/* the parts of those whose bytes are there again */
	int pid;
	struct jit_names *names, *parent_names;
};

struct place {
	u64 address;
	struct function *function;
	bool entry;
	bool generated;		/* so new bytes there can make it another function */
};

static inline u64 mapping_offset(const struct mapping *mapping, u64 address)
{
	return address - mapping->start + mapping->offset;
}

void space_init(struct space *space, struct image *image, int pid);
void space_map(struct space *space, struct mapping mapping);
void space_copy(struct space *space, const struct space *from);
void space_release(struct space *space);
const struct mapping *space_mapping(const struct space *space, u64 address);
struct contents space_code(const struct space *space, u64 address);
struct place space_place(struct space *space, u64 address);
bool space_catches(const struct space *space, u64 call, u64 landing_pad);

#endif
