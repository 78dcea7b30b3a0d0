// SPDX-License-Identifier: GPL-2.0
#include <Zydis/Zydis.h>

#include "census.h"

#define IS(event) (1U << (event))

static unsigned int branch_events(const ZydisDecodedInstruction *insn,
				  const ZydisDecodedOperand *target, bool fell_through)
{
	unsigned int events = IS(BRANCHES) | IS(BRANCHES_TAKEN);

	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return IS(CONDITIONAL_BRANCHES) | (fell_through ? IS(BRANCHES) : events);
	case ZYDIS_CATEGORY_RET:	/* IRET is in this category too */
		return events | (insn->mnemonic == ZYDIS_MNEMONIC_RET ? IS(RETURNS) : 0);
	case ZYDIS_CATEGORY_CALL:
		events |= IS(CALLS);
		break;
	case ZYDIS_CATEGORY_UNCOND_BR:
		break;
	default:
		return 0;
	}
	if (target->type != ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    insn->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR)
		events |= IS(INDIRECT_BRANCHES);
	return events;
}

static unsigned int memory_events(const ZydisDecodedInstruction *insn,
				  const ZydisDecodedOperand *operands)
{
	unsigned int events = 0;

	if (insn->mnemonic == ZYDIS_MNEMONIC_NOP || insn->meta.category == ZYDIS_CATEGORY_PREFETCH)
		return 0;
	for (const ZydisDecodedOperand *op = operands; op < operands + insn->operand_count; op++) {
		if (op->type != ZYDIS_OPERAND_TYPE_MEMORY || op->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
			continue;
		if (op->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			events |= IS(LOADS);
		if (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			events |= IS(STORES);
	}
	return events;
}

/* A path cannot show whether a conditional branch to the next instruction was taken. */
static unsigned int events_at(const struct path *path, size_t i)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;
	bool fell_through;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, (void *)path->at[i],
					       ZYDIS_MAX_INSTRUCTION_LENGTH, &insn, operands)))
		die("Zydis cannot decode the instruction at %#llx", path->at[i]);
	fell_through = i + 1 < path->count && path->at[i + 1] == path->at[i] + insn.length;
	return IS(INSTRUCTIONS) | branch_events(&insn, operands, fell_through) |
	       memory_events(&insn, operands);
}

struct counts census(const struct path *path)
{
	struct counts counts = {};

	for (size_t i = 0; i < path->count; i++) {
		unsigned int events = events_at(path, i);

		for (int event = 0; event < NR_COUNTED; event++)
			counts.of[event] += !!(events & IS(event));
	}
	return counts;
}

void census_sample(struct path *picked, const struct path *path, enum counted event, __u64 period)
{
	__u64 seen = 0;

	*picked = (struct path) {};
	for (size_t i = 0; i < path->count; i++) {
		if ((events_at(path, i) & IS(event)) && ++seen % period == 0)
			APPEND(picked, path->at[i]);
	}
}
