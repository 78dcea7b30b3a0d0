// SPDX-License-Identifier: GPL-2.0
#include <dwarf.h>
#include <gelf.h>

#include "eh_frame.h"
#include "section.h"

#define TABLE_HEADER_SIZE	12
#define TABLE_ENTRY_SIZE	8
#define TABLE_ENCODING		(DW_EH_PE_datarel | DW_EH_PE_sdata4)

static u64 take_encoded(struct cursor *cursor, u8 encoding)
{
	u64 here = cursor->address, value;

	if (encoding == DW_EH_PE_omit)
		return 0;
	switch (encoding & 0xf) {
	case DW_EH_PE_uleb128:
		value = take_leb128(cursor);
		break;
	case DW_EH_PE_udata4:
		value = take(cursor, 4);
		break;
	case DW_EH_PE_sdata4:
		value = (int)take(cursor, 4);
		break;
	default:
		value = take(cursor, cursor->word_size);
	}
	return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

/* Reads the FDE at @address; its CIE says how.  Returns its function's exception table, or 0. */
static u64 read_description(Elf *elf, u64 address, u64 *function)
{
	u8 table_encoding = DW_EH_PE_omit, code_encoding = DW_EH_PE_absptr, letter;
	struct cursor fde = address_cursor(elf, address + 4), cie, letters;
	u64 cie_address = fde.address;

	/* Skip the CIE's length, ID and version. */
	cie_address -= take(&fde, 4);
	cie = address_cursor(elf, cie_address + 9);
	letters = cie;
	*function = 0;
	if (take(&letters, 1) != 'z')
		return 0;
	while (take(&cie, 1))
		;
	/* Skip two alignments, the return column, and the size of what the letters describe. */
	for (int i = 0; i < 4; i++)
		take_leb128(&cie);
	while ((letter = take(&letters, 1))) {
		if (letter == 'P')
			take_encoded(&cie, take(&cie, 1));
		else if (letter == 'L')
			table_encoding = take(&cie, 1);
		else if (letter == 'R')
			code_encoding = take(&cie, 1);
	}

	*function = take_encoded(&fde, code_encoding);
	/* Skip the code's size, and again the size of what follows. */
	take_encoded(&fde, code_encoding);
	take_leb128(&fde);
	return take_encoded(&fde, table_encoding);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_u64(((const struct eh_frame_entry *)a)->function,
			   ((const struct eh_frame_entry *)b)->function);
}

static void make_table(struct eh_frame_table *table)
{
	GElf_Shdr section;

	if (!section_named(table->elf, ".eh_frame", &section))
		return;
	for (u64 done = 0; done < section.sh_size;) {
		struct eh_frame_entry entry = { .description = section.sh_addr + done };
		struct cursor cursor = address_cursor(table->elf, entry.description);
		u64 length = take(&cursor, 4);

		if (!length)
			break;
		/* A CIE has 0 here. */
		if (take(&cursor, 4))
			read_description(table->elf, entry.description, &entry.function);
		if (entry.function)
			*vector_push(&table->made) = entry;
		done += 4 + length;
	}
	vector_sort(&table->made, compare_entries);
	table->count = table->made.len;
}

/* Empty if the file has no unwind information. */
struct eh_frame_table eh_frame_table(Elf *elf)
{
	struct eh_frame_table table = { .elf = elf };
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		struct cursor header = address_cursor(elf, segment.p_vaddr);

		if (segment.p_type != PT_GNU_EH_FRAME || take(&header, 4) >> 24 != TABLE_ENCODING)
			continue;
		table.address = segment.p_vaddr;
		table.count = take(&header, 8) >> 32;
		table.count = min_u64(table.count, header.left / TABLE_ENTRY_SIZE);
	}
	if (!table.count)
		make_table(&table);
	return table;
}

static u64 table_field(const struct eh_frame_table *table, u64 index, int field)
{
	u64 entry = table->address + TABLE_HEADER_SIZE + index * TABLE_ENTRY_SIZE;
	struct cursor cursor = address_cursor(table->elf, entry + 4 * field);

	return table->address + (int)take(&cursor, 4);
}

u64 eh_frame_function(const struct eh_frame_table *table, u64 index)
{
	return table->made.len ? table->made.at[index].function : table_field(table, index, 0);
}

static u64 exception_table(const struct eh_frame_table *table, u64 index)
{
	u64 function, description = table->made.len ? table->made.at[index].description :
						      table_field(table, index, 1);

	return read_description(table->elf, description, &function);
}

static u64 code_address(Elf *elf, u64 offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return offset - segment.p_offset + segment.p_vaddr;
	return 0;
}

/* How far from a call an exception that comes out of it lands, or 0 if it passes through. */
s64 eh_frame_landing_pad(const struct eh_frame_table *table, u64 call_offset)
{
	u64 call = code_address(table->elf, call_offset), low = 0, high = table->count;
	u64 function, pads, end;
	struct cursor sites;
	u8 encoding;

	while (high - low > 1) {
		u64 middle = (low + high) / 2;

		if (eh_frame_function(table, middle) <= call)
			low = middle;
		else
			high = middle;
	}
	end = table->count ? exception_table(table, low) : 0;
	if (!end)
		return 0;

	function = eh_frame_function(table, low);
	sites = address_cursor(table->elf, end);
	pads = take_encoded(&sites, take(&sites, 1)) ?: function;
	if (take(&sites, 1) != DW_EH_PE_omit)
		take_leb128(&sites);	/* where the types are */
	encoding = take(&sites, 1);
	end = take_leb128(&sites);
	for (end += sites.address; sites.address < end && sites.left; take_leb128(&sites)) {
		u64 start = take_encoded(&sites, encoding), size = take_encoded(&sites, encoding);
		u64 pad = take_encoded(&sites, encoding);

		if (call - function - start < size)
			return pad ? pads + pad - call : 0;
	}
	return 0;
}
