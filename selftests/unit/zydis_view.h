/* SPDX-License-Identifier: GPL-2.0 */
/* What Zydis says of an instruction, in the classifier's terms. */
#ifndef SOFTPT_ZYDIS_VIEW_H
#define SOFTPT_ZYDIS_VIEW_H

#include <Zydis/Zydis.h>

#include "x86/insn.h"

struct zydis_view {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	enum spt_mode mode;
};

/* False if the bytes are no valid instruction. */
bool zydis_decode(struct zydis_view *view, const u8 *bytes, size_t size, enum spt_mode mode);

enum spt_class zydis_class(const struct zydis_view *view);
bool zydis_riprel(const struct zydis_view *view);
u16 zydis_named_regs(const struct zydis_view *view);

/* Named or not: the registers that it uses at all, and those whose old value can matter. */
u16 zydis_used_regs(const struct zydis_view *view, u16 *needed);

/* The first operand that loads, or that stores; NULL if there is none. */
const ZydisDecodedOperand *zydis_access(const struct zydis_view *view, bool store);

u64 zydis_address(const struct zydis_view *view, const ZydisDecodedOperand *operand,
		  const struct spt_regs *state);

#endif /* SOFTPT_ZYDIS_VIEW_H */
