/* SPDX-License-Identifier: GPL-2.0 */
/* The code in a traced process's address space. */
#ifndef SOFTPT_SPACE_H
#define SOFTPT_SPACE_H

#include <intel-pt.h>

#include "binary.h"
#include "decode/block.h"
#include "util/alloc.h"

struct mapping {
	u64 start, size, offset;
	struct binary *binary;
};

struct space {
	DECLARE_VECTOR(struct mapping, mappings);	/* later ones hide earlier ones */
	u64 version;				/* no other set of mappings has the same */
	struct pt_image *image;			/* libipt's view, built when first needed */
	struct pt_image_section_cache *sections;
};

struct place {
	u64 address;
	struct function *function;
	bool entry;
};

void space_map(struct space *space, struct mapping mapping);
void space_copy(struct space *space, const struct space *from);
void space_release(struct space *space);
const struct mapping *space_mapping(const struct space *space, u64 address);
struct place space_place(const struct space *space, u64 address);
bool space_catches(const struct space *space, u64 call, u64 landing_pad);
struct pt_image *space_image(struct space *space);
struct block *space_block(struct space *space, u64 address, u64 last, int bits);

#endif
