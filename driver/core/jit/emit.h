/* SPDX-License-Identifier: GPL-2.0 */
/* The parts that write code. All run under spt_cache_translate(), with room reserved. */
#ifndef SOFTPT_JIT_EMIT_H
#define SOFTPT_JIT_EMIT_H

#include "format.h"
#include "path.h"

/* emit.c */
bool spt_emit_block(struct spt_cache *cache, struct spt_block *block, const struct spt_path *path);

/* operands.c */
bool spt_can_emit_gs_operand(const struct spt_insn *insn);
void spt_emit_plain(struct spt_asm *a, const struct spt_path_insn *orig);
void spt_emit_load_target(struct spt_asm *a, const struct spt_path_insn *orig, enum spt_reg reg);

/* exits.c */
void spt_exit_create(struct spt_asm *a, struct spt_edge *edge, struct spt_record *record);
void spt_emit_time(struct spt_asm *a, const struct spt_record *record);
void spt_emit_exit(struct spt_asm *a, struct spt_edge *edge, const struct spt_record *record);
bool spt_emit_stub(struct spt_cache *cache, struct spt_edge *edge);

/* Does @insn address memory through the program's GS base? */
static inline bool spt_uses_gs(const struct spt_insn *insn)
{
	bool lea = insn->encoding == SPT_LEGACY && !insn->map && insn->opcode == X86_LEA;

	return insn->seg == SPT_GS && insn->flags & SPT_INSN_MEM && !lea;
}

static inline void asm_copy_insn(struct spt_asm *a, const struct spt_path_insn *orig)
{
	u8 *copy;

	asm_begin(a);
	copy = a->pos;
	a->pos += orig->insn.len;
	__builtin_memcpy(copy, orig->bytes, SPT_INSN_BUFFER);
}

#endif /* SOFTPT_JIT_EMIT_H */
