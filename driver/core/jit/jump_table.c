// SPDX-License-Identifier: GPL-2.0
/*
 * The quick half of a lookup, for hot targets. The target's low 14 bits pick a slot of the table,
 * which leads to a short chain of entries. Each compares the target with the address of a block.
 * The chain ends in the routine of lookup.c.
 *
 * A packet string can have a near TIP only if it knows that the branch came from its own region.
 * So each of some regions has a view of the table, with the slots in another order, and an entry
 * serves one view. View 0 is for all other branches.
 */
#include "format.h"
#include "lookup.h"

#define SLOTS		(2 * SPT_CHUNK_SIZE / sizeof(u64))
#define VIEW_DISTANCE	1021
#define MAX_CHAIN	3

static struct spt_lookup_entry *entry_at(const struct spt_cache *cache, u32 index)
{
	return (struct spt_lookup_entry *)cache->lookup.entries.items + index;
}

static u32 slot_of(u64 ip, u8 view)
{
	return (ip + view * VIEW_DISTANCE) % SLOTS;
}

static u16 *chain_head(const struct spt_cache *cache, u32 slot)
{
	return (u16 *)cache->lookup.heads.items + slot;
}

/* The offset of the code of entry @index, or with 0, of what ends a chain. */
static u32 chain_code(const struct spt_cache *cache, u32 index)
{
	return index ? entry_at(cache, index)->code : cache->lookup.search;
}

static void set_head(struct spt_cache *cache, u32 slot, u32 index)
{
	u64 *table = spt_area(cache, cache->lookup.jump_table);

	*chain_head(cache, slot) = index;
	/* The entry's code is complete before a lookup can jump there. */
	smp_store_release(&table[slot], cache->base + chain_code(cache, index));
}

/* The table's address and the target's low bits meet in RCX, with no arithmetic on flags. */
void spt_jump_table_emit_jump(struct spt_asm *a, u8 view)
{
	ASM(a, X86_REX_W, X86_MOV_LOAD, 0x0d);			/* mov x(%rip), %rcx */
	asm_relative(a, SPT_JUMP_TABLE_HALF);
	ASM(a, 0x66, X86_LEA, 0x0c, 0x95);			/* lea x(,%rdx,4), %cx */
	asm_u32(a, view * VIEW_DISTANCE * 4);
	ASM(a, 0xff, 0x24, 0x09);				/* jmp *(%rcx,%rcx) */
}

/* Most processes never have hot code, and are spared the table. It needs a reset next. */
bool spt_jump_table_create(struct spt_cache *cache)
{
	if (!cache->lookup.jump_table) {
		int chunk = spt_chunk_take_pair(cache, SPT_CHUNK_JUMP_TABLE);

		if (chunk < 0)
			return false;
		cache->lookup.jump_table = chunk * SPT_CHUNK_SIZE;
	}
	return spt_table_resize(cache, &cache->lookup.heads, SLOTS);
}

/* Empty the table, while readers are stopped. With no profile, the routine jumps over its use. */
void spt_jump_table_reset(struct spt_cache *cache)
{
	struct spt_lookup *lookup = &cache->lookup;
	u8 *routine = spt_area(cache, lookup->routine);
	bool in_use = cache->profile.biases.nr;
	u32 slot;

	lookup->entries.nr = 1;
	lookup->nr_regions = 0;
	routine[0] = in_use ? X86_REX_W : X86_JMP_SHORT;
	routine[1] = in_use ? X86_MOV_LOAD : lookup->search - lookup->routine - 2;
	*(u64 *)spt_area(cache, SPT_JUMP_TABLE_HALF) = (cache->base + lookup->jump_table) / 2;
	for (slot = 0; in_use && slot < SLOTS; slot++)
		set_head(cache, slot, 0);
}

/* The view for the lookup at the end of a block. */
u8 spt_jump_table_view(const struct spt_cache *cache, const struct spt_block *from)
{
	u32 i;

	for (i = 0; from->tier == SPT_HOT && i < cache->lookup.nr_regions; i++)
		if (cache->lookup.regions[i] == spt_region(from->ip))
			return i + 1;
	return 0;
}

/* Give the region of a new hot block its view, if one is left. */
void spt_jump_table_add_region(struct spt_cache *cache, const struct spt_block *block)
{
	struct spt_lookup *lookup = &cache->lookup;

	if (cache->format.has_tips && lookup->nr_regions < SPT_MAX_REGIONS &&
	    !spt_jump_table_view(cache, block))
		lookup->regions[lookup->nr_regions++] = spt_region(block->ip);
}

/* The TIP that a branch to @ip through @view leaves to the next entry of the log. */
enum spt_tip spt_jump_table_tip(const struct spt_cache *cache, u64 ip, u8 view)
{
	if (!cache->format.has_tips)
		return SPT_TIP_NONE;
	return view && cache->lookup.regions[view - 1] == spt_region(ip) ? SPT_TIP_NEAR :
									    SPT_TIP_FAR;
}

/* Could an entry for @ip be added, if it has none? There has to be a profile. */
enum spt_jump_slot spt_jump_table_find(const struct spt_cache *cache, u64 ip, u8 view)
{
	const struct spt_lookup_entry *entry;
	unsigned int index, length = 0;

	for (index = *chain_head(cache, slot_of(ip, view)); index; index = entry->next, length++) {
		entry = entry_at(cache, index);
		if (spt_block(&cache->tiers[SPT_HOT], entry->block)->ip == ip)
			return SPT_JUMP_PRESENT;
	}
	return length < MAX_CHAIN && cache->lookup.entries.nr <= 0xffff &&
	       !(ip >> SPT_FAR_TIP_BITS) ? SPT_JUMP_FREE : SPT_JUMP_FULL;
}

/* Write an entry for a hot @block. If @adjacent, that has no code yet and gets it next. */
bool spt_jump_table_emit_entry(struct spt_cache *cache, struct spt_block *block, u8 view,
			       bool adjacent)
{
	struct spt_lookup_entry *entry = entry_at(cache, cache->lookup.entries.nr++);
	struct spt_asm a;

	spt_asm_start(&a, cache, block);
	*entry = (struct spt_lookup_entry){
		.code = asm_offset(&a),
		.block = spt_block_index(cache, block),
		.next = *chain_head(cache, slot_of(block->ip, view)),
		.view = view,
	};
	a.borrowed = SPT_LOOKUP_REGS;
	asm_progress(&a, SPT_IN_LOOKUP, 0);
	if (fits_s32(-block->ip)) {
		asm_lea(&a, X86_REX_W, SPT_RCX, SPT_TARGET_REG, -block->ip);
	} else {
		ASM(&a, X86_REX_W, 0xb8 | SPT_RCX);		/* movabs $x, %rcx */
		asm_u64(&a, -block->ip);
		asm_add(&a, SPT_RCX, SPT_TARGET_REG);
	}
	ASM(&a, X86_JRCXZ, X86_JMP_SIZE);
	asm_jump(&a, chain_code(cache, entry->next));
	entry->jump = asm_offset(&a);

	asm_progress(&a, SPT_AT_INSN, 0);
	if (!(block->entry & SPT_ENTRY_LOOKUP))
		asm_give_back_some(&a, ~cache->format.borrowed);
	if (spt_jump_table_tip(cache, block->ip, view) == SPT_TIP_FAR)
		spt_strings_emit_far_tip(&a);
	if (!adjacent)
		asm_jump(&a, block->code);
	return spt_asm_finish(&a);
}

/* Put the newest entry at the head of its chain. */
void spt_jump_table_publish(struct spt_cache *cache)
{
	u32 index = cache->lookup.entries.nr - 1;
	const struct spt_lookup_entry *entry = entry_at(cache, index);
	const struct spt_block *block = spt_block(&cache->tiers[SPT_HOT], entry->block);

	set_head(cache, slot_of(block->ip, entry->view), index);
}

static void remove_from_chain(struct spt_cache *cache, u32 slot, u32 block)
{
	struct spt_lookup_entry *entry, *before = NULL;
	unsigned int index;
	s32 distance;

	for (index = *chain_head(cache, slot); index; before = entry, index = entry->next) {
		entry = entry_at(cache, index);
		if (entry->block == block)
			break;
	}
	if (!index)
		return;
	if (!before) {
		set_head(cache, slot, entry->next);
		return;
	}
	before->next = entry->next;
	distance = chain_code(cache, entry->next) - before->jump;
	memcpy(spt_area(cache, before->jump - sizeof(distance)), &distance, sizeof(distance));
}

/* Take out the entries of a hot @block. Readers are stopped. */
void spt_jump_table_remove(struct spt_cache *cache, const struct spt_block *block)
{
	u32 view;

	for (view = 0; view <= cache->lookup.nr_regions; view++)
		remove_from_chain(cache, slot_of(block->ip, view), spt_block_index(cache, block));
}
