// SPDX-License-Identifier: GPL-2.0
/* Writes the code that leaves a block: the exit at its end, and stubs for those off its path. */
#include "countdown.h"
#include "emit.h"
#include "lookup.h"
#include "scratch.h"

static bool needs_time(const struct spt_cache_config *config, const struct spt_block *block,
		       const struct spt_edge *edge)
{
	if (!config->time)
		return false;
	if (block->traced && (config->time == SPT_TIME_FINE || edge->kind == SPT_EDGE_SYSCALL))
		return true;
	/* The trace must agree with each clock reading that the program takes. */
	return edge->after_clock;
}

/* Give @edge its exit, and say in @record what the code for that has to record. */
void spt_exit_create(struct spt_asm *a, struct spt_edge *edge, struct spt_record *record)
{
	struct spt_cache *cache = a->cache;

	*record = (struct spt_record){
		.name = spt_exit_add(a->tier, a->block, edge - spt_edge(a->tier, a->block->edges)),
		.timed = needs_time(&cache->config, a->block, edge),
	};
	if (edge->kind == SPT_EDGE_INDIRECT)
		record->name |= SPT_NAME_INDIRECT;
	cache->format.ops->add_exit(cache, a->block, edge, record);
	edge->exit = record->name;
}

/* Store the TSC in an entry that has a time. Nothing of ours is in RAX or RDX yet. */
void spt_emit_time(struct spt_asm *a, const struct spt_record *record)
{
	unsigned int at = record->advance - (1 + record->has_target) * sizeof(u64);

	if (likely(!record->timed))
		return;
	asm_need_log_reg(a, SPT_LOG_REG_OURS);
	asm_borrow(a, SPT_RAX);
	asm_borrow(a, SPT_RDX);
	ASM(a, 0x0f, 0x31);					/* rdtsc */
	asm_log_store(a, X86_REX, SPT_RAX, at);
	asm_log_store(a, X86_REX, SPT_RDX, at + sizeof(u32));
	asm_give_back(a, SPT_RDX);
	asm_give_back(a, SPT_RAX);
}

static void set_log_reg(struct spt_asm *a, enum spt_log_reg use)
{
	a->log_reg = use;
	a->need = SPT_MARK_NEEDED;
}

/*
 * Seccomp and the like look at the IP, so the SYSCALL runs in place, with native registers. Once
 * GS is the program's, R11 leads to the slots.
 */
static void emit_syscall(struct spt_asm *a, const struct spt_edge *edge)
{
	spt_asm_slot(a, X86_MOV_STORE, SPT_RSP, SPT_SLOT(sp));
	asm_set_slot(a, SPT_SLOT(syscall), edge->exit);
	asm_borrow(a, SPT_RCX);
	spt_asm_slot(a, X86_MOV_STORE, SPT_LOG_REG, SPT_SLOT(log));
	set_log_reg(a, SPT_LOG_REG_SCRATCH);
	spt_asm_slot(a, X86_MOV_LOAD, SPT_LOG_REG, SPT_SLOT(self));
	spt_asm_slot(a, X86_MOV_LOAD, SPT_RCX, SPT_SLOT(gs_base));
	ASM(a, 0xf3, 0x48, 0x0f, 0xae, 0xd9);			/* wrgsbase %rcx */
	ASM(a, 0x49, X86_MOV_LOAD, 0x4b, SPT_REG_SLOT(SPT_RCX));	/* mov x(%r11), %rcx */
	ASM(a, 0x4d, X86_MOV_LOAD, 0x5b, SPT_REG_SLOT(SPT_R11));	/* mov x(%r11), %r11 */
	spt_asm_use_constant(a, 0xff, 4, spt_edge_target(a->block, edge));	/* jmp *x(%rip) */
}

/* Record @edge, and leave by it. An indirect one has its time stored and its target loaded. */
void spt_emit_exit(struct spt_asm *a, struct spt_edge *edge, const struct spt_record *record)
{
	unsigned int index = edge - spt_edge(a->tier, a->block->edges);
	struct spt_cache *cache = a->cache;

	asm_progress(a, SPT_AT_EXIT, index);
	if (cache->config.countdown)
		spt_countdown_emit_exit(a, edge);
	if (edge->kind != SPT_EDGE_INDIRECT) {
		if (a->borrowed)
			asm_give_back_some(a, ~cache->format.borrowed);
		spt_emit_time(a, record);
	}
	asm_need_log_reg(a, SPT_LOG_REG_OURS);
	cache->format.ops->emit(a, record);
	if (edge->kind == SPT_EDGE_INDIRECT) {
		spt_lookup_emit(a);
		return;
	}

	asm_progress(a, SPT_PAST_EXIT, index);
	if (edge->kind == SPT_EDGE_SYSCALL) {
		emit_syscall(a, edge);
		return;
	}
	cache->scratch->last_jump = asm_offset(a);
	spt_asm_align_patch(a, 0, X86_JMP_SIZE);
	ASM_BYTES(a, X86_INT3, X86_INT3, X86_INT3, X86_INT3, X86_INT3);
	edge->jump = asm_offset(a);
}

/* Write an exit for an @edge off the path. The caller points the branch there. */
bool spt_emit_stub(struct spt_cache *cache, struct spt_edge *edge)
{
	struct spt_mark mark = spt_edge_mark(cache, edge);
	struct spt_record record;
	struct spt_asm a;

	spt_asm_start(&a, cache, spt_edge_block(cache, edge));
	a.borrowed = spt_mark_borrowed(mark);
	a.log_reg = mark.log_reg;
	spt_exit_create(&a, edge, &record);
	spt_emit_exit(&a, edge, &record);
	return spt_asm_finish(&a);
}
