// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "jit_names.h"
#include "space.h"

static const struct mapping *mappings_at(const struct mappings *mappings, u64 address)
{
	return mappings_find(mappings, address, address + 1);
}

const struct mapping *space_mapping(const struct space *space, u64 address)
{
	if (is_kernel_address(address) && kernel_is_known(space->image))
		return kernel_mapping(space->image, address);
	return mappings_at(&space->copied, address) ?:
	       mappings_at(&space->mappings, address) ?:
	       mappings_at(&space->saved, address);
}

/* Remembers the files with an ID that a new mapping is about to replace. */
static void cover(struct space *space, u64 start, u64 end)
{
	for (const struct mapping *old; (old = mappings_find(&space->mappings, start, end));) {
		u64 from = max_u64(start, old->start), to = min_u64(end, old->start + old->size);

		if (old->binary->build_id.size) {
			mappings_erase(&space->covered, from, to);
			mappings_insert(&space->covered, old, from, to);
		}
		mappings_erase(&space->mappings, from, to);
	}
}

static struct jit_names *own_names(struct space *space)
{
	if (!space->names)
		space->names = jit_names_new(space->image, space->pid, space->parent_names);
	return space->names;
}

static bool is_elf(struct binary *binary)
{
	struct contents file;

	if (binary->kernel)
		return true;
	file = binary_contents(binary);
	return file.size >= SELFMAG && !memcmp(file.bytes, ELFMAG, SELFMAG);
}

static struct contents mapped_bytes(const struct mapping *mapping, u64 address, u64 size)
{
	struct contents file = binary_contents(mapping->binary);
	u64 offset = mapping_offset(mapping, address);

	if (offset >= file.size)
		return (struct contents){};
	size = min_u64(size, mapping->start + mapping->size - address);
	return (struct contents){ file.bytes + offset, min_u64(size, file.size - offset) };
}

/* To get huge pages, a program maps other memory over its text and copies the text back. */
static void find_copied_text(struct space *space, const struct mapping *code)
{
	u64 start = code->start, end = start + code->size;
	const struct mapping *old = mappings_at(&space->covered, start);
	const struct mapping *now = mappings_at(&space->mappings, start);
	struct contents was, is;

	if (!old || !now || is_elf(now->binary))
		return;
	was = mapped_bytes(old, start, code->size);
	is = mapped_bytes(code, start, code->size);
	if (was.size && was.size <= is.size && !memcmp(was.bytes, is.bytes, was.size))
		mappings_insert(&space->copied, old, start, end);
}

void space_map(struct space *space, struct mapping mapping)
{
	u64 start = mapping.start, end = start + mapping.size;

	if (end <= start)
		return;
	mappings_erase(&space->saved, start, end);
	mappings_erase(&space->copied, start, end);
	if (mapping.binary->generated) {
		mappings_insert(&space->saved, &mapping, start, end);
		find_copied_text(space, &mapping);
	} else {
		cover(space, start, end);
		mappings_insert(&space->mappings, &mapping, start, end);
	}
	graph_forget(&space->graph, start, end);
	if (is_jitdump(mapping.binary))
		jit_names_use_dump(own_names(space), mapping.binary);
}

void space_copy(struct space *space, const struct space *from)
{
	mappings_copy(&space->mappings, &from->mappings);
	mappings_copy(&space->saved, &from->saved);
	mappings_copy(&space->covered, &from->covered);
	mappings_copy(&space->copied, &from->copied);
	space->parent_names = jit_names_get(from->names ?: from->parent_names);
}

void space_release(struct space *space)
{
	graph_release(&space->graph);
	jit_names_put(space->names);
	jit_names_put(space->parent_names);
	mappings_free(&space->mappings);
	mappings_free(&space->saved);
	mappings_free(&space->covered);
	mappings_free(&space->copied);
}

/* The bytes from @address on that lie together in one file, as far as a block can reach. */
struct contents space_code(const struct space *space, u64 address)
{
	const struct mapping *mapping = mappings_at(&space->saved, address), *next;
	u64 size = BLOCK_MAX_SIZE;

	if (is_kernel_address(address) && kernel_is_known(space->image))
		return kernel_code(space->image, address);
	if (!mapping) {
		mapping = space_mapping(space, address);
		while ((next = mappings_find(&space->saved, address, address + size)))
			size = next->start - address;
	}
	return mapping ? mapped_bytes(mapping, address, size) : (struct contents){};
}

/* The kernel calls shared memory a deleted file. */
static bool is_named_file(const struct binary *binary)
{
	return binary->name[0] == '/' && binary->name[1] != '/' && !binary->generated &&
	       !strstr(binary->name, " (deleted)");
}

/* @reach gets how many bytes from @address on are sure to be of the same function. */
static struct place name_place(struct space *space, const struct mapping *mapping, u64 address,
			       u64 *reach)
{
	struct binary *binary = mapping->binary;
	u64 offset = mapping_offset(mapping, address);
	struct place place = { .address = address };
	const struct part *part;

	*reach = ~0ULL;
	if (!is_elf(binary)) {
		if (jit_names_find(own_names(space), &place, space_code(space, address), reach))
			return place;
		if (mappings_at(&space->saved, address) && !is_named_file(binary)) {
			place.function = function_named(space->image->functions, GENERATED_NAME,
							SIZE_MAX);
			return place;
		}
	}
	part = binary_part(binary, offset);
	if (part + 1 < binary->parts.at + binary->parts.len)
		*reach = min_u64(*reach, part[1].offset - offset);
	place.function = part->function;
	place.entry = part->entry && part->offset == offset;
	return place;
}

/* Observers hear of a call before its first block is read, and may need function_is_library(). */
static struct place find_place(struct space *space, const struct mapping *mapping, u64 address,
			       u64 *reach)
{
	struct place place = name_place(space, mapping, address, reach);

	if (!place.function->binary) {
		place.function->binary = mapping->binary;
		place.function->offset = mapping_offset(mapping, address);
		place.function->object = mapping->binary->name;
		place.function->build = binary_build(mapping->binary);
	}
	return place;
}

/* Its function is NULL if nothing is mapped there. */
struct place space_place(struct space *space, u64 address)
{
	const struct mapping *mapping = space_mapping(space, address);
	struct place place;
	u64 reach;

	if (!mapping)
		return (struct place){ .address = address };
	place = find_place(space, mapping, address, &reach);
	place.generated = !is_elf(mapping->binary) || mappings_at(&space->copied, address);
	return place;
}

/* An instruction that reaches into the next mapping makes a block by itself. */
static bool append_straddling(struct space *space, struct block *block, u64 address)
{
	u8 bytes[INSTRUCTION_MAX_SIZE];
	size_t size = 0;

	while (size < sizeof(bytes)) {
		struct contents code = space_code(space, address + size);
		size_t more = min_u64(code.size, sizeof(bytes) - size);

		if (!more)
			break;
		memcpy(bytes + size, code.bytes, more);
		size += more;
	}
	return block_append(block, bytes, size);
}

static struct block *read_block(struct graph *graph, u64 address, u8 bits, bool *entry)
{
	struct space *space = container_of(graph, struct space, graph);
	const struct mapping *mapping = space_mapping(space, address);
	struct contents code = space_code(space, address);
	union draft draft = {};
	struct block *block = &draft.block;
	struct place place;
	u64 reach;

	if (!code.size)
		return NULL;
	place = find_place(space, mapping, address, &reach);
	*entry = place.entry;
	block->binary = mapping->binary;
	block->function = place.function;
	block->offset = mapping_offset(mapping, address);
	block->bits = bits;
	while (block_append(block, code.bytes + block->size, code.size - block->size))
		if (block->end != BLOCK_FALLS || block->instructions == BLOCK_MAX_INSTRUCTIONS ||
		    block->size >= reach)
			break;
	if (!block->instructions && !append_straddling(space, block, address))
		return NULL;
	block->leaves_filters = ranges_are_left_by(&space->image->filters, block, address);
	return block_keep(graph->blocks, block);
}

void space_init(struct space *space, struct image *image, int pid)
{
	*space = (struct space){ .image = image, .pid = pid };
	graph_init(&space->graph, &image->blocks, read_block);
}

/* Whether an exception from the call at @call lands at @landing_pad. */
bool space_catches(const struct space *space, u64 call, u64 landing_pad)
{
	const struct mapping *mapping = space_mapping(space, call);

	return mapping && call != landing_pad &&
	       call + binary_landing_pad(mapping->binary, mapping_offset(mapping, call)) ==
	       landing_pad;
}
