// SPDX-License-Identifier: GPL-2.0
/* The layout is that of pcHeader and _func in Go's runtime package, from Go 1.18 on. */
#include <gelf.h>
#include <string.h>

#include "go_table.h"
#include "section.h"

#define MAGIC_1_18	0xfffffff0
#define MAGIC_1_20	0xfffffff1
#define ENTRY_SIZE	8

/* Offsets in a _func. */
#define FUNC_NAME	4
#define FUNC_FILES	20
#define FUNC_LINES	24
#define FUNC_UNIT	32

/* Past the end everything is 0. */
static u64 number_at(const struct go_table *table, u64 offset, u64 size)
{
	u64 value = 0;

	if (offset < table->size && size <= table->size - offset)
		memcpy(&value, table->bytes + offset, size);
	return value;
}

static const char *string_at(const struct go_table *table, u64 offset)
{
	if (offset >= table->size || !memchr(table->bytes + offset, 0, table->size - offset))
		return NULL;
	return table->bytes[offset] ? (const char *)table->bytes + offset : NULL;
}

static bool read_header(struct go_table *table, u64 text)
{
	u64 magic = number_at(table, 0, 4), word = number_at(table, 7, 1), field[8];

	/* Two bytes of padding, then the size of the smallest instruction. */
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || number_at(table, 4, 3) != 1 << 16 ||
	    (word != 4 && word != 8))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(field); i++)
		field[i] = number_at(table, 8 + i * word, word);
	if (field[7] >= table->size || field[0] > (table->size - field[7]) / ENTRY_SIZE)
		return false;
	*table = (struct go_table){
		.bytes = table->bytes,
		.size = table->size,
		.count = field[0],
		.text = field[2] ?: text,
		.names = field[3],
		.units = field[4],
		.files = field[5],
		.values = field[6],
		.functions = field[7],
	};
	return table->count;
}

/* Empty if the file has none. */
struct go_table go_table(Elf *elf)
{
	/* A C linker merges the second into the third. */
	static const char *const homes[] = {
		".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"
	};
	GElf_Shdr header, text;

	if (!section_named(elf, ".go.buildinfo", &header) || !section_named(elf, ".text", &text))
		return (struct go_table){};
	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		Elf_Data *data = elf_rawdata(section_named(elf, homes[i], &header), NULL);

		for (u64 at = 0; data && data->d_buf && at < data->d_size; at += 4) {
			struct go_table table = { .bytes = data->d_buf + at, .size = data->d_size - at };

			if (read_header(&table, text.sh_addr))
				return table;
		}
	}
	return (struct go_table){};
}

/* The entry after the last has the address where that ends. */
static u64 address_of(const struct go_table *table, u64 index)
{
	return table->text + number_at(table, table->functions + index * ENTRY_SIZE, 4);
}

static u64 field_of(const struct go_table *table, u64 index, u64 field)
{
	u64 func = number_at(table, table->functions + index * ENTRY_SIZE + 4, 4);

	return number_at(table, table->functions + func + field, 4);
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

static u32 take_varint(const struct go_table *table, u64 *offset)
{
	u32 value = 0, byte = 0x80;

	for (int shift = 0; (byte & 0x80) && shift < 32; shift += 7) {
		byte = number_at(table, (*offset)++, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

/* Follows a list of changes in value and address up to @address.  Negative if that has none. */
static int value_at(const struct go_table *table, u64 index, u64 field, u64 address, u64 *end)
{
	u64 list = field_of(table, index, field), offset = table->values + list;
	u64 reached = address_of(table, index);
	u32 value = -1;

	for (bool first = true; list; first = false) {
		u32 change = take_varint(table, &offset);

		if (!change && !first)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		reached += take_varint(table, &offset);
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
	slot = table->units + 4 * (field_of(table, low, FUNC_UNIT) + file);
	found.file = string_at(table, table->files + number_at(table, slot, 4));
	found.line = found.file ? line : 0;
	return found;
}
