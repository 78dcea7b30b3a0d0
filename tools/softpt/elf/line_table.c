// SPDX-License-Identifier: GPL-2.0
/*
 * libdw sorts all the rows of a unit by address.  That mixes sequences which overlap: those of
 * folded functions, and those of dropped ones, which the linker leaves at address 0 and up.
 */
#include <dwarf.h>

#include "line_table.h"
#include "util/alloc.h"

struct machine {
	struct cursor program, operand_counts;
	u8 step, line_range, first_special;
	signed char line_base;
	struct line_row initial, row;
	struct line_rows rows;
};

static bool read_header(struct machine *machine, struct cursor table)
{
	u64 size = take(&table, 4), offset_size = size == ~0U ? 8 : 4, version;

	size = offset_size == 8 ? take(&table, 8) : size;
	table.left = min_u64(table.left, size);
	version = take(&table, 2);
	if (version >= 5)
		cursor_skip(&table, 2);		/* the sizes of an address and of a segment */
	size = take(&table, offset_size);
	machine->program = cursor_after(table, size);
	machine->step = take(&table, 1);
	if (version >= 4)
		cursor_skip(&table, 1);		/* the operations in an instruction */
	machine->initial = (struct line_row){ .file = 1, .line = 1, .statement = take(&table, 1) };
	machine->row = machine->initial;
	machine->line_base = take(&table, 1);
	machine->line_range = take(&table, 1);
	machine->first_special = take(&table, 1);
	machine->operand_counts = table;
	return version >= 2 && version <= 5 && machine->line_range;
}

static void run_extended(struct machine *machine)
{
	u64 size = take_leb128(&machine->program), opcode = peek(machine->program, 0, 1);

	if (opcode == DW_LNE_set_address) {
		machine->row.address = peek(machine->program, 1, size - 1);
	} else if (opcode == DW_LNE_end_sequence) {
		*vector_push(&machine->rows) =
			(struct line_row){ .address = machine->row.address, .last = true };
		machine->row = machine->initial;
	}
	cursor_skip(&machine->program, size);
}

static void run_standard(struct machine *machine, u8 opcode)
{
	struct cursor *program = &machine->program;
	struct line_row *row = &machine->row;

	switch (opcode) {
	case DW_LNS_copy:
		*vector_push(&machine->rows) = *row;
		break;
	case DW_LNS_advance_pc:
		row->address += take_leb128(program) * machine->step;
		break;
	case DW_LNS_advance_line:
		row->line += take_signed_leb128(program);
		break;
	case DW_LNS_set_file:
		row->file = take_leb128(program);
		break;
	case DW_LNS_set_column:
		row->column = take_leb128(program);
		break;
	case DW_LNS_negate_stmt:
		row->statement = !row->statement;
		break;
	case DW_LNS_const_add_pc:
		row->address += machine->step *
				((255 - machine->first_special) / machine->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += take(program, 2);
		break;
	default:
		for (u64 count = peek(machine->operand_counts, opcode - 1, 1); count; count--)
			take_leb128(program);
	}
}

/* Reads the unit that @table starts with.  The caller frees the vector. */
struct line_rows line_table_read(struct cursor table)
{
	struct machine machine = {};

	if (!read_header(&machine, table))
		return machine.rows;
	while (machine.program.left) {
		u8 opcode = take(&machine.program, 1), special = opcode - machine.first_special;

		if (!opcode) {
			run_extended(&machine);
		} else if (opcode < machine.first_special) {
			run_standard(&machine, opcode);
		} else {
			machine.row.address += special / machine.line_range * machine.step;
			machine.row.line += machine.line_base + special % machine.line_range;
			*vector_push(&machine.rows) = machine.row;
		}
	}
	return machine.rows;
}
