// SPDX-License-Identifier: GPL-2.0
/* The layouts are those of pcHeader, _func and moduledata in Go's runtime package. */
#include <gelf.h>

#include "go_table.h"
#include "section.h"

#define MAGIC_1_2	0xfffffffb
#define MAGIC_1_16	0xfffffffa
#define MAGIC_1_18	0xfffffff0
#define MAGIC_1_20	0xfffffff1

/* Offsets in a _func, after its address. */
#define FUNC_NAME	0
#define FUNC_FILES	16
#define FUNC_LINES	20
#define FUNC_UNIT	28

/* Which words of a moduledata have the first function's address, and that of the text. */
#define MODULE_MIN_PC	20
#define MODULE_TEXT	22

static u64 number_at(const struct go_table *table, u64 offset, u64 size)
{
	return peek(table->all, offset, size);
}

static const char *string_at(const struct go_table *table, u64 offset)
{
	struct cursor cursor = cursor_after(table->all, offset);
	const char *text = take_string(&cursor);

	return text && *text ? text : NULL;
}

/* Word @index of @data, which in a PIE some linkers leave to a relocation. */
static u64 pointer_at(Elf *elf, struct cursor data, u64 index)
{
	struct cursor list = section_cursor(elf, ".rela.dyn");
	u64 offset = index * data.word_size, value = peek(data, offset, data.word_size);

	for (; !value && data.left && list.left; cursor_skip(&list, sizeof(Elf64_Rela)))
		if (peek(list, offsetof(Elf64_Rela, r_offset), 8) == data.address + offset)
			value = peek(list, offsetof(Elf64_Rela, r_addend), 8);
	return value;
}

/* It is not the start of .text if a C linker was used.  From Go 1.26 on, the header has 0. */
static u64 find_text(Elf *elf, const struct go_table *table)
{
	struct cursor module = section_cursor(elf, ".go.module");
	u64 text = pointer_at(elf, cursor_after(table->all, 8), 2);

	if (text)
		return text;
	text = pointer_at(elf, module, MODULE_TEXT);
	return pointer_at(elf, module, MODULE_MIN_PC) == text + number_at(table, table->index, 4) ?
	       text : 0;
}

static bool read_header(Elf *elf, struct go_table *table)
{
	u64 magic = number_at(table, 0, 4), word = table->all.word_size;
	bool relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;
	struct cursor fields = cursor_after(table->all, 8);

	/* Two bytes of padding, the size of the smallest instruction, and that of a word. */
	if ((!relative && magic != MAGIC_1_16 && magic != MAGIC_1_2) ||
	    number_at(table, 4, 4) != (word << 24 | 1 << 16))
		return false;
	table->field_size = relative ? 4 : word;
	table->count = take(&fields, word);
	if (magic == MAGIC_1_2) {
		table->index = 8 + word;
		table->units = number_at(table, table->index + (2 * table->count + 1) * word, 4);
	} else {
		cursor_skip(&fields, (1 + relative) * word);
		table->names = take(&fields, word);
		table->units = take(&fields, word);
		table->files = take(&fields, word);
		table->values = take(&fields, word);
		table->functions = take(&fields, word);
		table->index = table->functions;
	}
	table->text = relative ? find_text(elf, table) : 0;
	return table->count && (table->text || !relative) &&
	       table->count <= cursor_after(table->all, table->index).left / 2 / table->field_size;
}

/* Empty if the file has none. */
struct go_table go_table(Elf *elf)
{
	/* A C linker merges the second into the third. */
	static const char *const homes[] = {
		".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"
	};
	GElf_Shdr header;
	bool is_go = section_named(elf, ".go.buildinfo", &header) ||
		     section_named(elf, homes[0], &header);

	for (size_t i = 0; is_go && i < ARRAY_SIZE(homes); i++) {
		struct cursor at = section_cursor(elf, homes[i]);

		for (; at.left; cursor_skip(&at, 4)) {
			struct go_table table = { .all = at };

			if (read_header(elf, &table))
				return table;
		}
	}
	return (struct go_table){};
}

static u64 index_field(const struct go_table *table, u64 place)
{
	return number_at(table, table->index + place * table->field_size, table->field_size);
}

/* The entry after the last has the address where that ends. */
static u64 address_of(const struct go_table *table, u64 index)
{
	return table->text + index_field(table, 2 * index);
}

static u64 field_of(const struct go_table *table, u64 index, u64 field)
{
	u64 func = table->functions + index_field(table, 2 * index + 1);

	return number_at(table, func + table->field_size + field, 4);
}

struct go_function go_function(const struct go_table *table, u64 index)
{
	u64 start = address_of(table, index);

	return (struct go_function){
		.address = start,
		.size = max_u64(address_of(table, index + 1), start) - start,
		.name = string_at(table, table->names + field_of(table, index, FUNC_NAME)),
	};
}

/* Follows a list of changes in value and address up to @address.  Negative if that has none. */
static int value_at(const struct go_table *table, u64 index, u64 field, u64 address, u64 *end)
{
	u64 list = field_of(table, index, field), reached = address_of(table, index);
	struct cursor changes = cursor_after(table->all, table->values + list);
	u32 value = -1;

	for (bool first = true; list; first = false) {
		u32 change = take_leb128(&changes);

		if (!change && !first)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		reached += take_leb128(&changes);
		if (address < reached) {
			*end = min_u64(*end, reached);
			return value;
		}
	}
	return -1;
}

struct go_line go_line(const struct go_table *table, u64 address)
{
	struct go_line found = { .end = ~0ULL };
	u64 low = 0, high = table->count, slot;
	int file, line;

	if (address >= address_of(table, table->count))
		return found;
	if (address < address_of(table, 0))
		return (struct go_line){ .end = address_of(table, 0) };
	while (high - low > 1) {
		u64 middle = (low + high) / 2;

		if (address_of(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	found.end = address_of(table, high);
	file = value_at(table, low, FUNC_FILES, address, &found.end);
	line = value_at(table, low, FUNC_LINES, address, &found.end);
	if (file < 0 || line <= 0)
		return found;
	/* Before Go 1.16 all functions share one list of files. */
	slot = table->units + 4 * ((table->files ? field_of(table, low, FUNC_UNIT) : 0) + file);
	found.file = string_at(table, table->files + number_at(table, slot, 4));
	found.line = found.file ? line : 0;
	return found;
}
