// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "space.h"
#include "util/alloc.h"

#define RECENT_PLACES 4096

static void drop_image(struct space *space)
{
	pt_image_free(space->image);
	pt_iscache_free(space->sections);
	space->image = NULL;
	space->sections = NULL;
}

/* A failure shows later, if the trace goes there. */
static void add_to_image(struct space *space, const struct mapping *mapping)
{
	int id;

	if (!binary_locate(mapping->binary))
		return;
	id = pt_iscache_add_file(space->sections, mapping->binary->path, mapping->offset,
				 mapping->size, mapping->start);
	if (id > 0)
		pt_image_add_cached(space->image, space->sections, id, NULL);
}

void space_map(struct space *space, struct mapping mapping)
{
	static u64 versions;
	u64 end = mapping.start + mapping.size;
	size_t kept = 0;

	vector_each(old, &space->mappings) {
		u64 old_end = old->start + old->size;

		if (old->start < end && mapping.start < old_end && old->binary->path)
			drop_image(space);
		if (old->start < mapping.start || old_end > end)
			space->mappings.at[kept++] = *old;
	}
	space->mappings.len = kept;
	*vector_push(&space->mappings) = mapping;
	space->version = ++versions;
	if (space->image)
		add_to_image(space, &mapping);
}

void space_copy(struct space *space, const struct space *from)
{
	vector_each(mapping, &from->mappings)
		*vector_push(&space->mappings) = *mapping;
	space->version = from->version;
}

void space_release(struct space *space)
{
	drop_image(space);
	free(space->mappings.at);
}

const struct mapping *space_mapping(const struct space *space, u64 address)
{
	for (size_t i = space->mappings.len; i--;) {
		const struct mapping *mapping = &space->mappings.at[i];

		if (address - mapping->start < mapping->size)
			return mapping;
	}
	return NULL;
}

static struct place find_place(const struct space *space, u64 address)
{
	static const char unknown[] = "[unknown]";
	const struct mapping *mapping = space_mapping(space, address);
	const struct part *part;
	u64 offset;

	if (!mapping)
		return (struct place){ address, function_named(unknown, sizeof(unknown)), false };
	offset = address - mapping->start + mapping->offset;
	part = binary_part(mapping->binary, offset);
	return (struct place){ address, part->function, part->entry && part->offset == offset };
}

/* Called for every block. */
struct place space_place(const struct space *space, u64 address)
{
	static struct {
		u64 version;
		struct place place;
	} recent[RECENT_PLACES];
	typeof(*recent) *slot = &recent[address % RECENT_PLACES];

	if (slot->version != space->version || slot->place.address != address ||
	    !slot->place.function) {
		slot->version = space->version;
		slot->place = find_place(space, address);
	}
	return slot->place;
}

/* Whether an exception from the call at @call lands at @landing_pad. */
bool space_catches(const struct space *space, u64 call, u64 landing_pad)
{
	const struct mapping *mapping = space_mapping(space, call);

	return mapping && call != landing_pad &&
	       call + binary_landing_pad(mapping->binary, call - mapping->start + mapping->offset) ==
	       landing_pad;
}

struct pt_image *space_image(struct space *space)
{
	if (!space->image) {
		space->image = must(pt_image_alloc(NULL));
		space->sections = must(pt_iscache_alloc(NULL));
		/* Evicting a section would throw away the blocks decoded from it. */
		pt_iscache_set_limit(space->sections, ~0ULL);
		vector_each(mapping, &space->mappings)
			add_to_image(space, mapping);
	}
	return space->image;
}

/* libipt does not say.  Compilers put at most a BND prefix on a direct jump. */
bool space_jump_is_direct(struct space *space, const struct pt_block *block)
{
	u8 code[2] = {}, opcode;

	pt_iscache_read(space->sections, code, sizeof(code), block->isid, block->end_ip);
	opcode = code[code[0] == 0xf2];
	return opcode == 0xe9 || opcode == 0xeb;
}
