// SPDX-License-Identifier: GPL-2.0
#include <gelf.h>
#include <stdlib.h>

#include "joins.h"

/* The binary must have an ELF file. */
void joins_begin(struct joins *joins, const struct executed_file *file)
{
	Elf *elf = binary_file(file->binary)->elf;
	GElf_Ehdr header;

	*joins = (struct joins){ .file = file };
	joins->code = (const u8 *)elf_rawfile(elf, &joins->size);
	joins->bits = gelf_getehdr(elf, &header) && header.e_machine == EM_386 ? 32 : 64;
}

/* Makes a block of the one instruction at @offset.  Returns false if there is none. */
bool joins_decode(const struct joins *joins, u64 offset, union draft *draft)
{
	draft->block = (struct block){ .bits = joins->bits };
	return offset < joins->size &&
	       block_append(&draft->block, joins->code + offset, joins->size - offset);
}

static bool is_nop(const u8 *code, size_t size)
{
	size_t at = 0;

	while (at + 1 < size && (code[at] == 0x66 || code[at] == 0x2e))
		at++;
	return code[at] == 0x90 || (at + 1 < size && code[at] == 0x0f && code[at + 1] == 0x1f);
}

static bool can_fall(const struct block *one)
{
	return one->end != BLOCK_JUMP && one->end != BLOCK_INDIRECT_JUMP &&
	       one->end != BLOCK_RETURN;
}

/* Notes the arcs within @symbol and out of it. */
void joins_add(struct joins *joins, const struct part *symbol)
{
	const struct binary *binary = joins->file->binary;
	bool last = symbol + 1 == binary->parts.at + binary->parts.len;
	u64 end = last ? joins->size : symbol[1].offset;
	bool falls = false, fell = false;
	union draft draft;
	const struct block *one = &draft.block;

	if (joins->last_symbol == symbol->offset)
		return;
	joins->last_symbol = symbol->offset;
	for (u64 at = symbol->offset; at < end && joins_decode(joins, at, &draft);
	     at += one->size) {
		struct executed ran = executed_at(joins->file, at);

		if (falls && !fell && ran.runs)
			*vector_push(&joins->arcs) = (struct arc){ at, true, false };
		if (one->end == BLOCK_JUMP || one->end == BLOCK_CONDITIONAL)
			*vector_push(&joins->arcs) = (struct arc){
				.to = at + one->size + one->displacement,
				.taken = one->end == BLOCK_JUMP ? ran.runs : ran.taken,
			};
		/* Nothing leads into the padding after a jump. */
		falls = can_fall(one) && (falls || !is_nop(joins->code + at, one->size));
		fell = ran.runs > ran.taken;
	}
}

static int compare_arcs(const void *left, const void *right)
{
	const struct arc *a = left, *b = right;

	return compare_u64(a->to, b->to) ?: a->falls - b->falls;
}

static bool has_arc(const struct joins *joins, u64 to, bool falls)
{
	return joins->arcs.len && bsearch(&(struct arc){ .to = to, .falls = falls }, joins->arcs.at,
					  joins->arcs.len, sizeof(struct arc), compare_arcs);
}

/* Where the basic block at @start ends, or 0 if it ends in a conditional branch. */
static u64 plain_end(const struct joins *joins, u64 start)
{
	union draft draft;

	for (u64 at = start; joins_decode(joins, at, &draft);) {
		at += draft.block.size;
		if (draft.block.end == BLOCK_CONDITIONAL)
			return 0;
		if (!can_fall(&draft.block) || has_arc(joins, at, false))
			return at;
	}
	return 0;
}

/* After the last joins_add(). */
void joins_finish(struct joins *joins)
{
	vector_sort(&joins->arcs, compare_arcs);
	vector_each(arc, &joins->arcs) {
		/* A jump to the start of a symbol is a tail call. */
		if (!arc->taken && executed_at(joins->file, arc->to).runs &&
		    binary_part(joins->file->binary, arc->to)->offset != arc->to)
			spans_add(&joins->common_ends, arc->to, plain_end(joins, arc->to), joins);
	}
	spans_index(&joins->common_ends);
}

/* Whether the instruction before @offset could have led there, and only jumps did. */
bool joins_never_fell_to(const struct joins *joins, u64 offset)
{
	return has_arc(joins, offset, true);
}

/* Whether @offset is in a block that decides nothing, and to which some arc was never taken. */
bool joins_in_common_end(const struct joins *joins, u64 offset)
{
	u64 end = 0;

	return spans_owner(&joins->common_ends, offset, &end);
}

void joins_release(struct joins *joins)
{
	free(joins->arcs.at);
	free(joins->common_ends.at);
}
