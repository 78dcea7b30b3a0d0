// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "contents.h"
#include "jit_names.h"
#include "kernel.h"
#include "replay/ranges.h"
#include "space.h"

/* Those that overlap are equal. */
static int compare_mappings(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;

	return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static struct mapping *find(void *const *tree, u64 start, u64 end)
{
	struct mapping key = { .start = start, .size = end - start }, **found;

	found = start < end ? tfind(&key, tree, compare_mappings) : NULL;
	return found ? *found : NULL;
}

const struct mapping *space_mapping(const struct space *space, u64 address)
{
	if (is_kernel_address(address) && kernel_is_known())
		return kernel_mapping(address);
	return find(&space->copied, address, address + 1) ?:
	       find(&space->mappings, address, address + 1) ?:
	       find(&space->saved, address, address + 1);
}

/* Adds what lies from @start up to @end of @mapping. */
static void insert(void **tree, const struct mapping *mapping, u64 start, u64 end)
{
	struct mapping *part;

	if (start >= end)
		return;
	part = zalloc(sizeof(*part));
	*part = (struct mapping){ start, end - start, mapping->offset + start - mapping->start,
				  mapping->binary };
	must(tsearch(part, tree, compare_mappings));
}

/* With @covered, what is erased of files that have an ID moves there. */
static void erase(void **tree, u64 start, u64 end, void **covered)
{
	for (struct mapping *old; (old = find(tree, start, end)); free(old)) {
		u64 old_end = old->start + old->size;
		u64 from = max_u64(start, old->start), to = min_u64(end, old_end);

		tdelete(old, tree, compare_mappings);
		insert(tree, old, old->start, start);
		insert(tree, old, end, old_end);
		if (covered && old->binary->build_id.size) {
			erase(covered, from, to, NULL);
			insert(covered, old, from, to);
		}
	}
}

static struct jit_names *own_names(struct space *space)
{
	return space->names = space->names ?: jit_names_new(space->pid, space->parent_names);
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
	u64 offset = address - mapping->start + mapping->offset;

	if (offset >= file.size)
		return (struct contents){};
	size = min_u64(size, mapping->start + mapping->size - address);
	return (struct contents){ file.bytes + offset, min_u64(size, file.size - offset) };
}

/* To get huge pages, a program maps other memory over its text and copies the text back. */
static void find_copied_text(struct space *space, const struct mapping *code)
{
	u64 start = code->start, end = start + code->size;
	const struct mapping *old = find(&space->covered, start, start + 1);
	const struct mapping *now = find(&space->mappings, start, start + 1);
	struct contents was, is;

	if (!old || !now || is_elf(now->binary))
		return;
	was = mapped_bytes(old, start, code->size);
	is = mapped_bytes(code, start, code->size);
	if (was.size && was.size <= is.size && !memcmp(was.bytes, is.bytes, was.size))
		insert(&space->copied, old, start, end);
}

void space_map(struct space *space, struct mapping mapping)
{
	u64 start = mapping.start, end = start + mapping.size;

	if (end <= start)
		return;
	erase(&space->saved, start, end, NULL);
	erase(&space->copied, start, end, NULL);
	if (mapping.binary->generated) {
		insert(&space->saved, &mapping, start, end);
		find_copied_text(space, &mapping);
	} else {
		erase(&space->mappings, start, end, &space->covered);
		insert(&space->mappings, &mapping, start, end);
	}
	graph_forget(&space->graph, start, end);
	if (is_jitdump(mapping.binary))
		jit_names_use_dump(own_names(space), mapping.binary);
}

static void copy_mapping(const void *node, VISIT visit, void *tree)
{
	const struct mapping *mapping = *(struct mapping *const *)node;

	if (visit == postorder || visit == leaf)
		insert(tree, mapping, mapping->start, mapping->start + mapping->size);
}

void space_copy(struct space *space, const struct space *from)
{
	twalk_r(from->mappings, copy_mapping, &space->mappings);
	twalk_r(from->saved, copy_mapping, &space->saved);
	twalk_r(from->covered, copy_mapping, &space->covered);
	twalk_r(from->copied, copy_mapping, &space->copied);
	space->parent_names = from->names ?: from->parent_names;
}

void space_release(struct space *space)
{
	graph_release(&space->graph);
	tdestroy(space->mappings, free);
	tdestroy(space->saved, free);
	tdestroy(space->covered, free);
	tdestroy(space->copied, free);
}

/* The bytes from @address on that lie together in one file, as far as a block can reach. */
struct contents space_code(const struct space *space, u64 address)
{
	const struct mapping *mapping = find(&space->saved, address, address + 1), *next;
	u64 size = BLOCK_MAX_SIZE;

	if (is_kernel_address(address) && kernel_is_known())
		return kernel_code(address);
	if (!mapping) {
		mapping = space_mapping(space, address);
		while ((next = find(&space->saved, address, address + size)))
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
static struct place find_place(struct space *space, const struct mapping *mapping, u64 address,
			       u64 *reach)
{
	static const char unnamed[] = GENERATED_NAME;
	struct binary *binary = mapping->binary;
	u64 offset = address - mapping->start + mapping->offset;
	struct place place = { .address = address };
	const struct part *part;

	*reach = ~0ULL;
	if (!is_elf(binary)) {
		if (jit_names_find(own_names(space), &place, space_code(space, address), reach))
			return place;
		if (find(&space->saved, address, address + 1) && !is_named_file(binary))
			return (struct place){ .address = address,
					       .function = function_named(unnamed, sizeof(unnamed)) };
	}
	part = binary_part(binary, offset);
	if (part + 1 < binary->parts.at + binary->parts.len)
		*reach = min_u64(*reach, part[1].offset - offset);
	place.function = part->function;
	place.entry = part->entry && part->offset == offset;
	return place;
}

/* Its function is NULL if nothing is mapped there. */
struct place space_place(struct space *space, u64 address)
{
	const struct mapping *mapping = space_mapping(space, address);
	struct place place;
	u64 reach;

	if (!mapping)
		return (struct place){};
	place = find_place(space, mapping, address, &reach);
	place.generated = !is_elf(mapping->binary) || find(&space->copied, address, address + 1);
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
	struct space *space = (void *)graph - offsetof(struct space, graph);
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
	block->offset = address - mapping->start + mapping->offset;
	block->bits = bits;
	while (block_append(block, code.bytes + block->size, code.size - block->size))
		if (block->end != BLOCK_FALLS || block->instructions == BLOCK_MAX_INSTRUCTIONS ||
		    block->size >= reach)
			break;
	if (!block->instructions && !append_straddling(space, block, address))
		return NULL;
	block->leaves_filters = ranges_are_left_by(block, address);
	return block_keep(block);
}

void space_init(struct space *space, int pid)
{
	*space = (struct space){ .pid = pid };
	graph_init(&space->graph, read_block);
}

/* Whether an exception from the call at @call lands at @landing_pad. */
bool space_catches(const struct space *space, u64 call, u64 landing_pad)
{
	const struct mapping *mapping = space_mapping(space, call);

	return mapping && call != landing_pad &&
	       call + binary_landing_pad(mapping->binary, call - mapping->start + mapping->offset) ==
	       landing_pad;
}
