/* SPDX-License-Identifier: GPL-2.0 */
/* The code in a traced process's address space. */
#ifndef SOFTPT_SPACE_H
#define SOFTPT_SPACE_H

#include "contents.h"
#include "decode/graph.h"

#define GENERATED_NAME "[generated]"

struct mapping {
	u64 start, size, offset;
	struct binary *binary;
};

struct space {
	struct graph graph;
	/* Search trees, in each of which mappings do not overlap. */
	void *mappings;		/* the process's own, which give code its names */
	void *saved;		/* of generated code, whose bytes count wherever there are any */
	void *covered;		/* of files that others were mapped over */
	void *copied;		/* the parts of those whose bytes are there again */
	int pid;
	struct jit_names *names, *parent_names;
};

struct place {
	u64 address;
	struct function *function;
	bool entry;
	bool generated;		/* so new bytes there can make it another function */
};

void space_init(struct space *space, int pid);
void space_map(struct space *space, struct mapping mapping);
void space_copy(struct space *space, const struct space *from);
void space_release(struct space *space);
const struct mapping *space_mapping(const struct space *space, u64 address);
struct contents space_code(const struct space *space, u64 address);
struct place space_place(struct space *space, u64 address);
bool space_catches(const struct space *space, u64 call, u64 landing_pad);

#endif
