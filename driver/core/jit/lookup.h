/* SPDX-License-Identifier: GPL-2.0 */
/* How an indirect branch finds the code for its target. */
#ifndef SOFTPT_JIT_LOOKUP_H
#define SOFTPT_JIT_LOOKUP_H

#include "../pt/strings.h"
#include "asm.h"

/**
 * struct spt_lookup_entry - the comparison that leads from the jump table to a hot block
 * @code: its offset
 * @jump: offset of the end of its jump to the next in the chain
 * @block: index of the block
 * @next: index of the next in the chain, or 0
 * @view: of the lookups that it is for
 */
struct spt_lookup_entry {
	u32 code;
	u32 jump;
	u32 block;
	u16 next;
	u8 view;
};

enum spt_jump_slot { SPT_JUMP_FREE, SPT_JUMP_PRESENT, SPT_JUMP_FULL };

/* Where the area's header has the address of the jump table, halved. */
#define SPT_JUMP_TABLE_HALF	(SPT_LOOKUP_HEADER + 0x808)

/* lookup.c */
void spt_lookup_emit(struct spt_asm *a);
bool spt_lookup_emit_routine(struct spt_cache *cache);
bool spt_targets_init(struct spt_cache *cache);
bool spt_targets_reserve(struct spt_cache *cache, u64 ip);
void spt_targets_add(struct spt_cache *cache, struct spt_block *block);
void spt_targets_remove(struct spt_cache *cache, const struct spt_block *block);
void spt_targets_rebuild(struct spt_cache *cache);

/* jump_table.c */
bool spt_jump_table_create(struct spt_cache *cache);
void spt_jump_table_reset(struct spt_cache *cache);
void spt_jump_table_add_region(struct spt_cache *cache, const struct spt_block *block);
u8 spt_jump_table_view(const struct spt_cache *cache, const struct spt_block *from);
enum spt_tip spt_jump_table_tip(const struct spt_cache *cache, u64 ip, u8 view);
enum spt_jump_slot spt_jump_table_find(const struct spt_cache *cache, u64 ip, u8 view);
void spt_jump_table_emit_jump(struct spt_asm *a, u8 view);
bool spt_jump_table_emit_entry(struct spt_cache *cache, struct spt_block *block, u8 view,
			       bool adjacent);
void spt_jump_table_publish(struct spt_cache *cache);
void spt_jump_table_remove(struct spt_cache *cache, const struct spt_block *block);

#endif /* SOFTPT_JIT_LOOKUP_H */
