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

static size_t read_code(struct space *space, u8 *code, size_t size, u64 address)
{
	const struct mapping *mapping = space_mapping(space, address);
	int id, got;

	if (!mapping || !mapping->binary->path)
		return 0;
	id = pt_iscache_add_file(space->sections, mapping->binary->path, mapping->offset,
				 mapping->size, mapping->start);
	got = pt_iscache_read(space->sections, code, size, id, address);
	return got < 0 ? 0 : got;
}

/* The block at @address, up to the instruction at @last at most. */
struct block *space_block(struct space *space, u64 address, u64 last, int bits)
{
	static struct {
		u64 version, address, last;
		struct block *block;
	} recent[16 * RECENT_PLACES];
	typeof(*recent) *slot = &recent[address % ARRAY_SIZE(recent)];
	u8 code[BLOCK_MAX_INSTRUCTIONS * 15];
	const struct mapping *mapping;
	union draft draft = {};
	struct block *block = &draft.block;
	size_t size;

	if (slot->version == space->version && slot->address == address && slot->last == last)
		return slot->block;
	size = read_code(space, code, sizeof(code), address);
	if (!size)
		return NULL;
	size += read_code(space, code + size, sizeof(code) - size, address + size);
	mapping = space_mapping(space, address);
	block->binary = mapping->binary;
	block->function = space_place(space, address).function;
	block->offset = address - mapping->start + mapping->offset;
	block->bits = bits;
	while (block_append(block, code + block->size, size - block->size) && !block->end &&
	       block->instructions < BLOCK_MAX_INSTRUCTIONS && address + block->size <= last)
		;
	*slot = (typeof(*slot)){ space->version, address, last,
				 block->instructions ? block_keep(block) : NULL };
	return slot->block;
}
