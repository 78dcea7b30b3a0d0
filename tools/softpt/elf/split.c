// SPDX-License-Identifier: GPL-2.0
/*
 * libdw joins a unit to its skeleton only if it finds the file by itself, which rules out a
 * bundle, and before 0.191 it reads no package.  So here it reads the unit alone, and we look up
 * the addresses, which are in the skeleton's file.
 */
#include <dwarf.h>
#include <stdlib.h>

#include "section.h"
#include "split.h"

#define INDEX_HEADER_SIZE 16

/* By their numbers in a package's index.  Before DWARF 5 the last is that of macros. */
static const char *const columns[PACKAGE_COLUMNS] = {
	[DW_SECT_INFO] = ".debug_info.dwo",
	[DW_SECT_ABBREV] = ".debug_abbrev.dwo",
	[DW_SECT_STR_OFFSETS] = ".debug_str_offsets.dwo",
	[DW_SECT_RNGLISTS] = ".debug_rnglists.dwo",
};

static Dwarf_Attribute *either(Dwarf_Die *die, int name, int old_name, Dwarf_Attribute *found)
{
	return dwarf_attr(die, name, found) ?: dwarf_attr(die, old_name, found);
}

/* From now on libdw sees only @part as that section. */
static void narrow(Elf *elf, const char *name, struct cursor part)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(section_named(elf, name, &header), NULL);

	if (data) {
		data->d_buf = (void *)part.bytes;
		data->d_size = part.left;
	}
}

static bool hide(Elf *elf, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = section_named(elf, name, &header);

	header.sh_name = 0;
	return section && gelf_update_shdr(section, &header);
}

/* @first is the ID of the first skeleton. */
static void find_package(struct skeletons *skeletons, u64 first)
{
	struct elf_file *owner = skeletons->owner;
	char *saved_name = format("//dwarf/%llx.dwp", first);
	char *paths[4] = {
		dwarf_file_saved(owner, saved_name),
		format("%s.dwp", owner->name),
		format("%s.dwp", skeletons->file->path),
		format("/usr/lib/debug%s.dwp", owner->name),
	};
	struct dwarf_file *package = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		package = package ?: dwarf_file_open(owner, paths[i]);
		free(paths[i]);
	}
	if (!package || !dwarf_file_inflate(package)) {
		free(saved_name);
		return;
	}
	package->saved_name = saved_name;
	skeletons->package = package;
	skeletons->index = section_cursor(package->elf, ".debug_cu_index");
	/* Without these, libdw takes it for a .dwo file. */
	hide(package->elf, ".debug_cu_index");
	hide(package->elf, ".debug_tu_index");
	for (int i = 0; i < PACKAGE_COLUMNS; i++)
		if (columns[i])
			skeletons->sections[i] = section_cursor(package->elf, columns[i]);
}

/* Narrows the package's sections to those of one unit.  The index is a hash table. */
static bool choose_from_package(const struct skeletons *skeletons, u64 id)
{
	struct cursor index = skeletons->index, table = cursor_after(index, INDEX_HEADER_SIZE);
	u64 count = peek(index, 4, 4), units = peek(index, 8, 4), slots = peek(index, 12, 4);
	u64 row = 0, slot = id;

	for (u64 tries = 0; tries < min_u64(slots, table.left); tries++, slot += id >> 32 | 1) {
		slot &= slots - 1;
		row = peek(table, 8 * slots + 4 * slot, 4);
		if (!row || peek(table, 8 * slot, 8) == id)
			break;
	}
	cursor_skip(&table, 12 * slots);
	for (u64 i = 0; row && i < min_u64(count, PACKAGE_COLUMNS); i++) {
		u64 column = peek(table, 4 * i, 4), cell = 4 * (row * count + i);
		struct cursor part;

		if (column >= PACKAGE_COLUMNS || !columns[column])
			continue;
		part = cursor_after(skeletons->sections[column], peek(table, cell, 4));
		part.left = min_u64(part.left, peek(table, cell + 4 * units * count, 4));
		narrow(skeletons->package->elf, columns[column], part);
	}
	return row;
}

/* GCC can put each type in a section of that name, and libdw reads only the first. */
static void hide_type_units(Elf *elf)
{
	for (;;) {
		struct cursor info = section_cursor(elf, columns[DW_SECT_INFO]);

		if (peek(info, 0, 4) + 4 != info.left || peek(info, 4, 2) != 5 ||
		    peek(info, 6, 1) != DW_UT_split_type || !hide(elf, columns[DW_SECT_INFO]))
			return;
	}
}

static bool read_unit(struct dwarf_file *file, u64 id, struct split_unit *unit)
{
	Dwarf_CU *next = NULL;
	uint64_t found;

	if (!file || !dwarf_file_inflate(file))
		return false;
	hide_type_units(file->elf);
	unit->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	unit->info = section_cursor(file->elf, columns[DW_SECT_INFO]);
	unit->ranges = section_cursor(file->elf, columns[DW_SECT_RNGLISTS]);
	while (!dwarf_get_units(unit->dwarf, next, &next, NULL, NULL, &unit->die, NULL))
		if (!dwarf_cu_info(next, NULL, NULL, NULL, NULL, &found, NULL, NULL) && found == id)
			return true;
	split_end(unit);
	return false;
}

static bool read_own_file(struct elf_file *owner, const char *directory, const char *name, u64 id,
			  struct split_unit *unit)
{
	char *saved_name = format("//dwarf/%llx.dwo", id);
	char *paths[5] = {
		dwarf_file_saved(owner, saved_name),
		*name == '/' || !directory ? NULL : format("%s/%s", directory, name),
		path_beside(owner->name, name),
		path_beside(owner->name, basename(name)),
		must(strdup(name)),
	};
	struct dwarf_file *file = NULL;
	bool found = false;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (!found) {
			file = dwarf_file_open(owner, paths[i]);
			found = read_unit(file, id, unit);
		}
		free(paths[i]);
	}
	if (found)
		file->saved_name = saved_name;
	else
		free(saved_name);
	return found;
}

static u64 first_id(Dwarf *dwarf)
{
	Dwarf_CU *next = NULL;
	uint64_t id = 0;

	while (!id && !dwarf_get_units(dwarf, next, &next, NULL, NULL, NULL, NULL))
		dwarf_cu_info(next, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

/* dwarf_formudata() would want the section that an offset counts in. */
static u64 raw_offset(const struct split_unit *unit, const Dwarf_Attribute *attribute,
		      struct cursor info)
{
	return attribute ? peek(info, attribute->valp - info.bytes, unit->offset_size) : 0;
}

/* Returns false if @skeleton is an ordinary unit, or if its other half is missing. */
bool split_begin(struct skeletons *skeletons, Dwarf_Die *skeleton, struct split_unit *unit)
{
	Dwarf_Attribute found;
	const char *name = dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name,
						   &found));
	const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &found));
	Elf *elf = skeletons->file->elf;
	struct cursor info;
	Dwarf_Addr base = 0;
	uint64_t id;
	u64 skip;

	if (!name || dwarf_cu_info(skeleton->cu, &unit->version, NULL, NULL, NULL, &id,
				   &unit->address_size, &unit->offset_size))
		return false;
	if (!skeletons->searched)
		find_package(skeletons, first_id(skeletons->file->dwarf));
	skeletons->searched = true;
	if (!(choose_from_package(skeletons, id) && read_unit(skeletons->package, id, unit)) &&
	    !read_own_file(skeletons->owner, directory, name, id, unit)) {
		if (!skeletons->complained)
			dwarf_file_missing(skeletons->owner, name);
		skeletons->complained = true;
		return false;
	}

	info = section_cursor(elf, ".debug_info");
	skip = raw_offset(unit, either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &found),
			  info);
	unit->addresses = cursor_after(section_cursor(elf, ".debug_addr"), skip);
	skip = raw_offset(unit, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &found), info);
	if (unit->version < 5)
		unit->ranges = cursor_after(section_cursor(elf, ".debug_ranges"), skip);
	dwarf_lowpc(skeleton, &base);
	unit->base = base;
	return true;
}

void split_end(struct split_unit *unit)
{
	dwarf_end(unit->dwarf);
}

static u64 indexed_address(const struct split_unit *unit, u64 index)
{
	return peek(unit->addresses, index * unit->address_size, unit->address_size);
}

/* Returns false unless @die has that attribute, and it is an address. */
bool split_address(const struct split_unit *unit, Dwarf_Die *die, int name, u64 *address)
{
	Dwarf_Attribute found;
	struct cursor value;

	if (!dwarf_attr(die, name, &found))
		return false;
	value = cursor_after(unit->info, found.valp - unit->info.bytes);
	if (found.form == DW_FORM_addrx || found.form == DW_FORM_GNU_addr_index)
		*address = indexed_address(unit, take_leb128(&value));
	else if (found.form >= DW_FORM_addrx1 && found.form <= DW_FORM_addrx4)
		*address = indexed_address(unit, take(&value, found.form - DW_FORM_addrx1 + 1));
	else
		return false;
	return true;
}

static void each_old_range(const struct split_unit *unit, struct cursor list, range_visitor *visit,
			   void *context)
{
	for (u64 base = unit->base; list.left;) {
		u64 start = take(&list, unit->address_size), end = take(&list, unit->address_size);

		if (!start && !end)
			return;
		if (start == (unit->address_size == 4 ? ~0U : ~0ULL))
			base = end;
		else
			visit(base + start, base + end, context);
	}
}

/* Nothing relocates a split unit, so its lists have no plain addresses. */
static void each_new_range(const struct split_unit *unit, struct cursor list, range_visitor *visit,
			   void *context)
{
	for (u64 base = unit->base;;) {
		u64 kind = take(&list, 1), first = take_leb128(&list);
		u64 start = indexed_address(unit, first);

		if (kind == DW_RLE_base_addressx)
			base = start;
		else if (kind == DW_RLE_startx_endx)
			visit(start, indexed_address(unit, take_leb128(&list)), context);
		else if (kind == DW_RLE_startx_length)
			visit(start, start + take_leb128(&list), context);
		else if (kind == DW_RLE_offset_pair)
			visit(base + first, base + take_leb128(&list), context);
		else
			return;
	}
}

/* As dwarf_ranges(). */
void split_each_range(const struct split_unit *unit, Dwarf_Die *die, range_visitor *visit,
		      void *context)
{
	u64 start, end, offset, header = unit->offset_size == 4 ? 12 : 20;
	Dwarf_Attribute found;
	Dwarf_Word size;

	if (split_address(unit, die, DW_AT_low_pc, &start)) {
		if (split_address(unit, die, DW_AT_high_pc, &end))
			visit(start, end, context);
		else if (!dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &found), &size))
			visit(start, start + size, context);
	}
	if (!dwarf_attr(die, DW_AT_ranges, &found))
		return;
	offset = raw_offset(unit, &found, unit->info);
	if (found.form == DW_FORM_rnglistx) {
		struct cursor value = cursor_after(unit->info, found.valp - unit->info.bytes);

		offset = header + take_leb128(&value) * unit->offset_size;
		offset = header + peek(unit->ranges, offset, unit->offset_size);
	}
	if (unit->version < 5)
		each_old_range(unit, cursor_after(unit->ranges, offset), visit, context);
	else
		each_new_range(unit, cursor_after(unit->ranges, offset), visit, context);
}
